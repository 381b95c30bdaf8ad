// A run from its start to its end.
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { counted, duration, number } from "./format.js";
import { badge, dim, operation, section, times, verdictBadge } from "./parts.js";
import { processLink } from "./run_processes.js";
import { table } from "./table.js";

/** @typedef {import("./answers").Moment} Moment */

/** @param {Moment} moment */
function kind(moment) {
	if (moment.type === "loss" || moment.action === "trip") {
		return badge("bad", moment.type === "loss" ? "loss" : "trip");
	}
	return verdictBadge(moment.verdict) || badge("info", moment.type);
}

/** @param {import("./answers").Report} run */
export function timeline(run) {
	const { from, step_ms: step, allowed, denied, lost, moments } = run.timeline;
	const steps = allowed.map((count, index) => ({
		name: `+${duration(index * step)}`,
		allowed: count,
		denied: denied[index] || 0,
		incomplete: Boolean(lost[index]),
	}));
	/** @type {import("./table.js").Column<Moment>[]} */
	const columns = [
		{ title: "After", kind: "number", cell: ({ time }) => duration(Date.parse(time) - Date.parse(from)) },
		{ title: "Kind", kind: "verdict", cell: kind },
		{
			title: "What happened",
			kind: "wide",
			cell: (moment) => [operation(moment, 200), times(moment.count), moment.detail && dim(` ${moment.detail}`)],
		},
		{ title: "Process", kind: "actor", cell: (moment) => processLink(run, moment.process) },
	];
	const span = step * steps.length;
	const unlisted = run.left_out.moments;
	return section("timeline", "Timeline", null,
		steps.length > 0 && chart(steps, ["start", `+${duration(span / 2)}`, `+${duration(span)}`]),
		h("details", {},
			h("summary", {}, `${counted(moments.length, "event")}, in order`,
				unlisted ? ` (${number(unlisted)} more are not listed)` : ""),
			table("Timeline", columns, moments, { key: (moment) => String(moment.seq) })));
}
