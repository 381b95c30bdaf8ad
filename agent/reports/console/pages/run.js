// One run. It is read again while it is live, or has records that are not yet signed.
import { query } from "./address.js";
import { load, Refusal, RETRY_MS, sleep, untilVisible } from "./api.js";
import { h } from "./dom.js";
import { empty, setTitle } from "./parts.js";
import { connections, denials, files, grants, requests } from "./run_lists.js";
import { processAt, processTree } from "./run_processes.js";
import { about, heading, record, warnings } from "./run_summary.js";
import { timeline } from "./run_timeline.js";
import { update } from "./steady.js";

/** @typedef {import("./answers").Report} Report */

// A long run takes the server a while to read, so it is asked for less often.
const REST_PER_WORK = 5;

/**
 * @param {HTMLElement} page
 * @param {Report} run
 */
function draw(page, run) {
	setTitle(run.sandbox);
	update(page, [
		heading(run),
		warnings(run),
		h("div", { class: "columns" },
			h("div", {}, denials(run), timeline(run), processTree(run), files(run), connections(run), requests(run)),
			h("div", {}, about(run), record(run), grants(run))),
	]);
}

/**
 * Goes to the part that the address names, which was not there when the page loaded.
 * @param {Report} run
 * @returns {boolean} False if that part is still missing.
 */
function arrive(run) {
	const process = processAt(run, Number(query.get("pid")), query.get("at"));
	const part = location.hash || (process ? `#process-${process.id}` : "");
	if (part) {
		location.replace(part);
	}
	return Boolean(part) || !query.has("pid");
}

/**
 * @param {HTMLElement} page
 * @param {Refusal} refusal
 */
function drawMissing(page, refusal) {
	setTitle("No such run");
	update(page, [
		h("h1", {}, "No such run"),
		empty(refusal.message, " If it is only starting, it will appear here. Retention may have dropped it, or ",
			"this console may not read its host's log. ", h("a", { href: "/runs" }, "Search all runs")),
	]);
}

/**
 * @param {HTMLElement} page
 * @param {string} id
 */
export async function showRun(page, id) {
	const path = `/api/runs/${encodeURIComponent(query.get("host") || "-")}/${encodeURIComponent(id)}`;
	let arrived = false;
	setTitle("Run");
	for (;;) {
		const asked = performance.now();
		try {
			/** @type {Report} */
			const run = await load(path);
			draw(page, run);
			arrived = arrived || arrive(run);
			if (run.ended && run.verification.state !== "pending") {
				return;
			}
		} catch (error) {
			if (!(error instanceof Refusal)) {
				throw error;
			}
			drawMissing(page, error);
		}
		await sleep(Math.min(RETRY_MS / 2 + REST_PER_WORK * (performance.now() - asked), 10 * RETRY_MS));
		await untilVisible();
	}
}
