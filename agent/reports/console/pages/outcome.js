// How a run ended, and what is wrong with its record. No outcome is green: that a command
// succeeded says nothing of what it tried.
import { badge } from "./parts.js";

/** @type {Map<string, [import("./parts.js").Tone, string]>} */
export const OUTCOMES = new Map([
	["live", ["info", "live"]],
	["succeeded", ["plain", "succeeded"]],
	["failed", ["warn", "failed"]],
	["tripped", ["bad", "tripped"]],
	["timeout", ["warn", "timed out"]],
	["memory", ["warn", "out of memory"]],
	["killed", ["warn", "killed"]],
	["abandoned", ["warn", "abandoned"]],
	["ended", ["plain", "ended"]],
	["detached", ["plain", "detached"]],
	["unknown", ["warn", "unknown"]],
]);

const FLAWS = new Map([
	["lost", "events lost"],
	["gap", "gap"],
	["dropped", "records dropped"],
	["damaged", "log damaged"],
	["no-end", "no end"],
	["crowded", "partly indexed"],
	["probe", "failed its probe"],
]);

/**
 * @param {string} outcome
 * @param {number | null} status
 */
export function outcomeBadge(outcome, status) {
	const [tone, words] = OUTCOMES.get(outcome) || ["warn", outcome];
	return badge(tone, outcome === "failed" && status !== null ? `${words} (${status})` : words);
}

/** @param {import("./answers").Run} run */
export function runBadges(run) {
	const tripped = Boolean(run.totals.trips) && run.outcome !== "tripped";
	return [
		outcomeBadge(run.outcome, run.status),
		tripped && badge("bad", "trip", "A tripwire went off"),
		run.mode === "audit" && badge("warn", "audit", "Its policy was not enforced"),
		...run.flaws.map((flaw) => badge("bad", FLAWS.get(flaw) || flaw,
			flaw === "probe" ? "The sandbox may not have held" : "Its record is incomplete")),
	];
}
