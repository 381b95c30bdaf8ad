// A run's processes as a tree, with each denial under the process that drew it.
import { h } from "./dom.js";
import { counted, shortened } from "./format.js";
import { badge, code, dim, empty, operation, section, times, verdictBadge } from "./parts.js";
import { commandLine } from "./text.js";

/** @typedef {import("./answers").Report} Report */
/** @typedef {import("./answers").Process} Process */

const LONGEST_COMMAND = 160;
const DEEPEST = 8;

/** @param {string[]} args */
export function command(args) {
	const line = commandLine(args);
	return line.length <= LONGEST_COMMAND ? code(line)
		: h("details", { class: "long" }, h("summary", {}, code(line, LONGEST_COMMAND)), code(line));
}

/**
 * A pid runs one program after another, so it takes a time to name one.
 * @param {Report} run
 * @param {number} pid
 * @param {string | null} time
 */
export function processAt(run, pid, time) {
	const all = run.processes.filter((process) => process.pid === pid).sort((a, b) => a.id - b.id);
	return all.filter((process) => !time || process.time <= time).pop() || all[0];
}

/**
 * @param {Report} run
 * @param {number | undefined} id
 */
export function processLink(run, id) {
	const process = run.processes.find((each) => each.id === id);
	return process && h("a", { href: `#process-${id}`, class: "process", title: process.exe },
		shortened((process.exe || "").split("/").pop() || "process", 24), " ", dim(process.pid));
}

/**
 * The program is what the kernel ran. Its first argument is only what the workload called it.
 * @param {Process} process
 */
function program({ kind, exe, args }) {
	if (kind === "unseen") {
		return dim("known only as a parent");
	}
	if (!exe || !args || args.length === 0) {
		return [code(exe), kind === "fork" && dim(" forked")];
	}
	const [name = "", ...rest] = args;
	const renamed = name.split("/").pop() !== exe.split("/").pop();
	return [code(exe), renamed && dim(" as ", code(name, 60)), rest.length > 0 && [code(" "), command(rest)]];
}

/**
 * @param {Report} run
 * @param {Process} process
 */
function processItem(run, process) {
	const drawn = (process.denials || []).map(({ denial: index, count }) => {
		const denial = run.denials[index];
		return denial && h("li", { "data-key": index },
			verdictBadge(denial.verdict), " ", operation(denial, 200), times(count));
	});
	return h("li", { id: `process-${process.id}`, tabindex: -1, "aria-level": process.depth + 1 },
		Array.from({ length: Math.min(process.depth, DEEPEST) }, () => h("i")),
		h("div", {},
			h("span", { class: "pid" }, process.pid), " ",
			process.depth > DEEPEST && dim(`depth ${process.depth} `),
			process.follows !== undefined && dim("then "),
			program(process), process.args_truncated && dim(" and more arguments"), times(process.count),
			process.tool && [" ", badge("info", `tool ${process.tool}`)],
			process.orphan && dim(" orphaned"),
			drawn.length > 0 && h("ul", {}, drawn),
			Boolean(process.left_out) && h("p", { class: "warn" },
				`Not listed: ${counted(process.left_out || 0, "process", "processes")} beneath it.`)));
}

/** @param {Report} run */
export function processTree(run) {
	const unlisted = run.left_out.processes;
	return section("processes", "Processes",
		unlisted ? dim(`${counted(unlisted, "more is", "more are")} not listed`) : null,
		run.processes.length === 0 ? empty("No process is on record.")
			: h("ol", { class: "tree" }, run.processes.map((process) => processItem(run, process))));
}
