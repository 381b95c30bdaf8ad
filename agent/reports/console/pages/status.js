// Says how the page stands with the server: a word in the header, and a banner when that is bad.
import { byId, h } from "./dom.js";
import { update } from "./steady.js";

/**
 * @param {"" | "live" | "paused" | "indexing" | "disconnected" | "failing"} state
 * @param {string} why
 */
export function setStatus(state, why = "") {
	document.body.dataset.status = state;
	update(byId("status"), [state ? h("span", {}, state) : null]);
	update(byId("trouble"), [why ? h("p", {}, why) : null]);
}

export const BEHIND = "The index is catching up with the log, so the latest runs and counts may be missing.";

/** @param {import("./answers").Indexing} indexing */
export function reportIndexing({ percent, error }) {
	if (error) {
		setStatus("failing", `Runs cannot be listed, since the log cannot be indexed: ${error}`);
	} else {
		setStatus("indexing", `The console is indexing the log (${percent}%). Runs will appear when that is done.`);
	}
}
