// The columns from which lists of runs choose.
import { h } from "./dom.js";
import { duration, number } from "./format.js";
import { runBadges } from "./outcome.js";
import { code, dim, labelLinks, operation, runLink, tally, when } from "./parts.js";
import { commandLine } from "./text.js";

/** @typedef {import("./answers").Run} Run */
/** @typedef {import("./table.js").Column<Run>} Column */

/** @param {Run} run */
export function runKey(run) {
	return `${run.host} ${run.sandbox_id}`;
}

/** @param {Run} run */
function denials(run) {
	if (run.flaws.length === 0) {
		return tally("bad", run.denied);
	}
	return h("strong", { class: "bad", title: "Its record is incomplete" },
		run.denied ? `${number(run.denied)} or more` : "unknown");
}

/** @type {Column} */
export const NAME = { title: "Run", sort: "name", kind: "run", cell: runLink };
/** @type {Column} */
export const OUTCOME = {
	title: "Outcome", sort: "outcome", kind: "verdict", cell: (run) => h("span", { class: "badges" }, runBadges(run)),
};
/** @type {Column} */
export const DENIED = { title: "Denied", sort: "denied", kind: "number titled", cell: denials };
/** @type {Column} */
export const STARTED = { title: "Started (UTC)", sort: "started", kind: "time", cell: (run) => when(run.time) };
/** @type {Column} */
export const ENDED = { title: "Ended (UTC)", kind: "time", cell: (run) => run.end_time && when(run.end_time) };
/** @type {Column} */
export const TOOK = {
	title: "Took", sort: "duration", kind: "number", cell: (run) => run.wall_ms !== null && duration(run.wall_ms),
};
/** @type {Column} */
export const HOST = { title: "Host", sort: "host", kind: "word titled", cell: (run) => run.host };
/** @type {Column} */
export const POLICY = {
	title: "Policy", sort: "policy", kind: "word titled", cell: (run) => code(run.policy_name, 30),
};
/** @type {Column} */
export const LABELS = { title: "Labels", kind: "wide", cell: (run) => labelLinks(run.labels) };
/** @type {Column} */
export const GIST = {
	title: "Denial or command",
	kind: "wide",
	cell: (run) => (run.denial ? operation(run.denial, 70) : dim(code(commandLine(run.command || []), 44))),
};
