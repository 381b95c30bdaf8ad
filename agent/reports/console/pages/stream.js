// Reads the live stream. EventSource would, but it cannot send the token in a header.
import { heard, request } from "./api.js";

// The server speaks every two seconds.
const SILENCE_MS = 7000;

/**
 * Passes on each event after the one named. It returns once the tab is hidden, and otherwise ends
 * only by failing.
 * @param {string} after
 * @param {(kind: string, data: any) => void} take
 */
export async function readStream(after, take) {
	const control = new AbortController();
	const stop = () => control.abort();
	let timer = setTimeout(stop, SILENCE_MS);
	try {
		const response = await request(`/api/stream?after=${encodeURIComponent(after)}`, control.signal);
		const body = /** @type {ReadableStream<Uint8Array>} */ (response.body);
		const reader = body.pipeThrough(new TextDecoderStream()).getReader();
		let unfinished = "";
		while (!document.hidden) {
			const { value, done } = await reader.read();
			if (done) {
				throw new Error("the stream has ended");
			}
			heard();
			clearTimeout(timer);
			timer = setTimeout(stop, SILENCE_MS);
			const events = (unfinished + value).split("\n\n");
			unfinished = events.pop() || "";
			for (const event of events) {
				// Only a line feed ends a line here, so none of a workload's text can.
				const [, kind, data] = /(?:^|\n)event: (\w+)\ndata: ([^\n]*)/.exec(event) || [];
				if (kind && data) {
					take(kind, JSON.parse(data));
				}
			}
		}
	} finally {
		clearTimeout(timer);
		stop();
	}
}
