// The top of the first page: everything that someone on call should look at, worst first.
import { h } from "./dom.js";
import { counted, sentence, sum } from "./format.js";
import { badge, runLink, section } from "./parts.js";

/** @typedef {import("./answers").Now} Now */
/** @typedef {import("./answers").Run} Run */

const HOUR_MS = 3600 * 1000;
const MOST_NAMED = 5;
const FIRST = 6;

/**
 * @param {"bad" | "warn"} tone
 * @param {string} subject
 * @param {import("./dom.js").Content[]} content
 */
function item(tone, subject, ...content) {
	return h("li", { class: tone, "data-key": subject }, badge(tone, tone === "bad" ? "problem" : "warning"),
		h("span", {}, h("strong", {}, `${subject}:`), " ", ...content));
}

/** @param {Run[]} runs */
function named(runs) {
	return runs.slice(0, MOST_NAMED).map((run, index) => [index ? ", " : " ", runLink(run)]);
}

/** @param {Now} now */
function runItems(now) {
	const recent = [...now.live || [], ...now.ended || []].filter((run) =>
		!run.end_time || Date.parse(now.time) - Date.parse(run.end_time) < HOUR_MS);
	const trips = sum((now.chart || []).map((minute) => minute.trips));
	const tripped = recent.filter((run) => run.totals.trips);
	const breached = recent.filter((run) => run.flaws.includes("probe"));
	const flawed = recent.filter((run) => run.flaws.some((flaw) => flaw !== "probe"));
	return [
		breached.length > 0 && item("bad", "Failed probes", named(breached), " may not have been confined."),
		trips > 0 && item("bad", "Tripwires", `${counted(trips, "trip")} in the last hour`,
			tripped.length > 0 && [", by", named(tripped)], ". ",
			h("a", { href: "/runs?outcome=tripped&since=1h" }, "All such runs")),
		flawed.length > 0 && item("bad", "Incomplete records", named(flawed),
			" may have done more than the log shows. ", h("a", { href: "/runs?incomplete=1" }, "All such runs")),
	];
}

/** @param {Now} now */
export function attention(now) {
	const items = [
		...now.hosts.flatMap((host) => host.problems.map((text) => item("bad", host.host, sentence(text)))),
		...(now.problems || []).map(({ host, state_dir: directory, error }) =>
			item("bad", host || directory, "Runs may be missing. ", sentence(error))),
		...runItems(now),
		...now.hosts.flatMap((host) => host.warnings.map((text) => item("warn", host.host, sentence(text)))),
	].filter(Boolean);
	if (items.length === 0) {
		const unread = now.indexing || now.behind || now.hosts.some((host) => host.reading);
		return h("p", { id: "calm", class: unread ? "notice info" : "notice good" }, unread
			? "The log is still being read, so there may be problems that do not show yet."
			: "No host reports a problem, and no tripwire has gone off in the last hour.");
	}
	return section("attention", "Needs attention", null, h("ul", {}, items.slice(0, FIRST)),
		items.length > FIRST && h("details", {}, h("summary", {}, `${items.length - FIRST} more`),
			h("ul", {}, items.slice(FIRST))));
}
