// Asks the server, and asks again for as long as it is away or indexing.
import { clock, sentence } from "./format.js";
import { reportIndexing, setStatus } from "./status.js";

// The sign-in page keeps the token under the same name.
const TOKEN = "bailiff-token";
const PATIENCE_MS = 30000;
export const RETRY_MS = 1000;

/** @type {string | undefined} */
let lastHeard;

/** An answer that says no. */
export class Refusal extends Error {
	/**
	 * @param {number} status
	 * @param {{error: string, indexing?: import("./answers").Indexing}} body
	 */
	constructor(status, body) {
		super(sentence(body.error));
		this.status = status;
		this.indexing = body.indexing;
	}
}

/** Moves a token out of the address, which may then be shared. */
export function takeToken() {
	const [, token] = location.hash.split(/^#token=/);
	if (token) {
		localStorage.setItem(TOKEN, token);
		history.replaceState(null, "", location.pathname + location.search);
	}
}

/** @param {number} ms */
export function sleep(ms) {
	return new Promise((resolve) => {
		setTimeout(resolve, ms);
	});
}

/** A hidden tab asks for nothing: a browser has only six connections to a server. */
export async function untilVisible() {
	while (document.hidden) {
		await new Promise((resolve) => {
			document.addEventListener("visibilitychange", resolve, { once: true });
		});
	}
}

export function heard() {
	lastHeard = new Date().toISOString();
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 */
export async function request(path, signal) {
	const headers = { Authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
	const response = await fetch(path, { headers, signal });
	if (response.status === 401) {
		// That answer has signed this browser out, so the same address now asks for the token.
		location.reload();
	}
	if (!response.ok) {
		throw new Refusal(response.status, await response.json());
	}
	return response;
}

/**
 * @param {string} path
 * @returns {Promise<any>}
 */
export async function ask(path) {
	const control = new AbortController();
	const timer = setTimeout(() => control.abort(), PATIENCE_MS);
	try {
		const answer = await (await request(path, control.signal)).json();
		heard();
		return answer;
	} finally {
		clearTimeout(timer);
	}
}

/**
 * Says why there is no answer, and how old the page is.
 * @param {unknown} error
 */
export function reportFailure(error) {
	const age = lastHeard ? ` This page is as it was at ${clock(lastHeard)} UTC.` : "";
	if (!(error instanceof Refusal)) {
		setStatus("disconnected", `The console is not answering. Trying again.${age}`);
	} else if (error.indexing) {
		reportIndexing(error.indexing);
	} else {
		setStatus("failing", `${error.message} Trying again.${age}`);
	}
}

/**
 * Waits for an answer. It fails only where the question is at fault.
 * @param {string} path
 * @returns {Promise<any>}
 */
export async function load(path) {
	for (;;) {
		try {
			const answer = await ask(path);
			setStatus("");
			return answer;
		} catch (error) {
			if (error instanceof Refusal && [400, 404].includes(error.status)) {
				setStatus("");
				throw error;
			}
			reportFailure(error);
		}
		await sleep(RETRY_MS);
		await untilVisible();
	}
}
