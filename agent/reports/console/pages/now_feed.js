// The latest denials and trips.
import { runAddress } from "./address.js";
import { h } from "./dom.js";
import { counted, shortened } from "./format.js";
import { badge, code, dim, empty, operation, runLink, times, verdictBadge, when } from "./parts.js";
import { foldedTable } from "./table.js";

/** @typedef {import("./answers").Entry} Entry */
/** @typedef {{key: string, entry: Entry, count: number, more: boolean}} Line The latest of some like records. */

const MOST_RECORDS = 500;
const MOST_LINES = 50;
// So that a run which floods pushes out no other's denials. Its trips always show.
const RECORDS_OF_A_RUN = 100;
const LINES_OF_A_RUN = 4;
const FIRST_LINES = 8;
const SKIP_NOTE_MS = 60000;

export class Feed {
	constructor() {
		/** @type {Map<string, Entry>} In order of arrival. */
		this.records = new Map();
		/** @type {Map<string, import("./answers").Skipped & {at: number}>} */
		this.skipped = new Map();
	}

	/** @param {Entry} entry */
	add(entry) {
		this.records.set(`${entry.log_id} ${entry.seq}`, entry);
		const own = [...this.records].filter(([, other]) => other.sandbox_id === entry.sandbox_id && !other.trip);
		own.slice(0, -RECORDS_OF_A_RUN).forEach(([key]) => this.records.delete(key));
		if (this.records.size > MOST_RECORDS) {
			this.records.delete(this.records.keys().next().value);
		}
	}

	/** @param {import("./answers").Skipped} flood */
	skip(flood) {
		const before = this.skipped.get(flood.sandbox_id);
		const count = flood.count + (before ? before.count : 0);
		this.skipped.set(flood.sandbox_id, { ...flood, count, at: performance.now() });
	}

	/** Newest first, with repeats on one line. */
	lines() {
		/** @type {Map<string, Line>} */
		const lines = new Map();
		const newest = [...this.records.values()].sort((a, b) => b.time.localeCompare(a.time) || b.seq - a.seq);
		for (const entry of newest) {
			const { sandbox_id: run, verdict, action, target, target_base64: bytes, destination, exe } = entry;
			const key = JSON.stringify([run, verdict, action, bytes || target, destination, exe]);
			const line = lines.get(key) || { key, entry, count: 0, more: false };
			const own = [...lines.values()].filter((other) => other.entry.sandbox_id === run && !other.entry.trip);
			const last = own[LINES_OF_A_RUN - 1];
			if (last && !lines.has(key) && !entry.trip) {
				last.more = true;
			} else {
				line.count += entry.count || 1;
				lines.set(key, line);
			}
		}
		return [...lines.values()].slice(0, MOST_LINES);
	}

	skippedNote() {
		for (const [id, flood] of this.skipped) {
			if (performance.now() - flood.at > SKIP_NOTE_MS) {
				this.skipped.delete(id);
			}
		}
		return [...this.skipped.values()].map((flood) => h("p", { class: "note warn" },
			runLink(flood), ` drew ${counted(flood.count, "more denial")}, too fast to list here.`));
	}
}

/** @param {Entry} entry */
export function tripBadge({ trip }) {
	return trip && (trip.enforced ? badge("bad", `trip: ${trip.then}`) : badge("warn", `would trip: ${trip.then}`));
}

/** @param {Entry} entry */
function processLink(entry) {
	const program = shortened((entry.exe || "").split("/").pop() || "process", 24);
	const href = runAddress(entry, { pid: String(entry.pid), at: entry.time });
	return Boolean(entry.pid) && h("a", { href, class: "process", title: entry.exe }, program, " ", dim(entry.pid));
}

/** @type {import("./table.js").Column<Line>[]} */
const COLUMNS = [
	{ title: "Time (UTC)", kind: "time", cell: ({ entry }) => when(entry.time) },
	{ title: "Run", kind: "run", cell: ({ entry }) => runLink(entry) },
	{ title: "Verdict", kind: "verdict", cell: ({ entry }) => tripBadge(entry) || verdictBadge(entry.verdict) },
	{
		title: "Operation",
		kind: "wide",
		cell: ({ entry, count, more }) => [operation({ ...entry, ...entry.trip }, 120), times(count),
			entry.rule !== "default" && h("small", {}, code(entry.rule, 70)),
			more && h("small", {}, h("a", { href: runAddress(entry) }, "Earlier denials of this run"))],
	},
	{ title: "Process", kind: "actor", cell: ({ entry }) => processLink(entry) },
];

/** @type {import("./table.js").Column<Line>} */
const HOST = { title: "Host", kind: "word titled", cell: ({ entry }) => entry.host };

/**
 * @param {Line[]} lines
 * @param {import("./answers").Host[]} hosts
 */
export function feedTable(lines, hosts) {
	if (lines.length === 0) {
		return empty("The latest records have no denial. New ones appear here as they happen. ",
			h("a", { href: "/runs?denied=1" }, "Earlier runs with denials"));
	}
	return foldedTable("Denials and trips", hosts.length > 1 ? [...COLUMNS, HOST] : COLUMNS, lines,
		{ key: (line) => line.key, first: FIRST_LINES });
}
