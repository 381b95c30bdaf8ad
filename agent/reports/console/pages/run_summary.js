// What a run was, how it ended, and how far its record can be trusted.
import { address } from "./address.js";
import { h } from "./dom.js";
import { counted, duration, sentence, size } from "./format.js";
import { tripBadge } from "./now_feed.js";
import { outcomeBadge } from "./outcome.js";
import { badge, code, facts, labelLinks, notice, operation, section, when } from "./parts.js";
import { command, processLink } from "./run_processes.js";

/** @typedef {import("./answers").Report} Report */

/** @type {Map<string, [import("./parts.js").Tone, string]>} */
const VERIFICATION = new Map([
	["verified", ["good", "records verify"]],
	["pending", ["info", "not all signed yet"]],
	["unchecked", ["warn", "not verified"]],
]);

// With these problems the records may all be there. Any other means that some are missing.
const DOUBTS = new Map([
	["unsigned", "The record is in doubt."],
	["altered", "The record is in doubt."],
	["probe", "The sandbox may not have held."],
]);

/** @param {Report} run */
function flaws(run) {
	return run.problems.filter((problem) => problem.kind !== "live");
}

/** @param {Report} run */
function outcome(run) {
	if (!run.cause) {
		return run.problems.some((problem) => problem.kind === "live") ? "live" : "unknown";
	}
	if (run.cause === "exited") {
		return run.workload_status === 0 ? "succeeded" : "failed";
	}
	return run.cause === "rule" ? "tripped" : run.cause;
}

/** @param {Report} run */
function verificationBadge(run) {
	const [tone, words] = VERIFICATION.get(run.verification.state) || ["bad", "records do not verify"];
	if (tone === "info" && run.problems.some((problem) => problem.kind === "unsigned")) {
		return badge("bad", "signature overdue");
	}
	// Good signatures do not make up for what is missing.
	return badge(tone === "good" && flaws(run).length > 0 ? "plain" : tone, words);
}

/** @param {Report} run */
export function heading(run) {
	return h("header", { id: "heading" },
		h("h1", {}, run.sandbox || run.sandbox_id),
		h("span", { class: "badges" },
			outcomeBadge(outcome(run), run.workload_status),
			run.denied > 0 && badge("bad", counted(run.denied, "denial")),
			run.mode === "audit" && badge("warn", "audit"),
			flaws(run).some((problem) => !DOUBTS.has(problem.kind)) && badge("bad", "incomplete"),
			flaws(run).some((problem) => problem.kind === "probe") && badge("bad", "failed its probe"),
			verificationBadge(run)),
		run.command && h("div", { class: "command" }, command(run.command)));
}

/** @param {Report} run */
export function warnings(run) {
	const { state, text } = run.verification;
	const unverified = state !== "verified" && state !== "pending";
	return h("div", { id: "warnings" },
		unverified && notice(state === "unchecked" ? "warn" : "bad",
			h("strong", {}, `These records ${state === "unchecked" ? "are not verified" : "do not verify"}. `),
			sentence(text)),
		flaws(run).filter((problem) => !unverified || problem.text !== text).map((problem) =>
			notice("bad", h("strong", {}, DOUBTS.get(problem.kind) || "The record is incomplete.", " "),
				sentence(problem.text))),
		(run.trips || []).map((entry) => notice("bad", tripBadge(entry), " ", when(entry.time), " ",
			operation({ ...entry, ...entry.trip }), " set off ", code(entry.rule), " ",
			processLink(run, entry.process))),
		run.mode === "audit" && notice("warn", h("strong", {}, "Audit mode. "),
			"What the policy would deny was recorded, and went ahead."));
}

/** @param {import("./answers").Person | null | undefined} by */
function person(by) {
	// The job's address is the caller's own word, so it is no link.
	return by && by.uid !== undefined && [
		by.user || `user ${by.uid}`,
		by.login && by.login !== by.user && `, logged in as ${by.login}`,
		by.job && h("div", {}, "job ", code(by.job)),
		by.pod && h("div", {}, "pod ", code(by.pod)),
	];
}

/** @param {Report} run */
export function about(run) {
	const { wall_ms: wall, cpu_ms: cpu, memory_peak_bytes: memory } = run.resources || {};
	const runsWith = (/** @type {string} */ key, /** @type {string | undefined} */ value) =>
		value && h("a", { href: address("/runs", { [key]: value }) }, value);
	return section("about", "About", null, facts([
		["Started by", person(run.by)],
		["Ended by", person(run.ended_by)],
		["Host", runsWith("host", run.host)],
		["Policy", runsWith("policy", run.policy_name)],
		["Labels", labelLinks(run.labels || {}, true)],
		["Started", run.started && [when(run.started), " UTC"]],
		["Ended", run.ended && [when(run.ended), " UTC"]],
		["Took", typeof wall === "number" && duration(wall)],
		["CPU", typeof cpu === "number" && duration(cpu)],
		["Memory", typeof memory === "number" && `${size(memory)} at most`],
		["Workspace", run.workspace !== "direct" && run.workspace],
		["Id", code(run.sandbox_id)],
	]));
}

/** @param {Report} run */
export function record(run) {
	return section("record", "Record", verificationBadge(run),
		h("p", { class: "note" }, sentence(run.verification.text)),
		facts([["Key", code(run.verification.key)], ["Policy digest", code(run.policy_digest)]]));
}
