// What a run was denied, changed and reached, and which of its grants it used.
import { h } from "./dom.js";
import { counted, number, size } from "./format.js";
import { badge, code, dim, empty, operation, section, times, verdictBadge } from "./parts.js";
import { processLink } from "./run_processes.js";
import { foldedTable } from "./table.js";

/** @typedef {import("./answers").Report} Report */
/** @typedef {import("./answers").Denial} Denial */
/** @template Row @typedef {import("./table.js").Column<Row>} Column */

/**
 * An empty list means "none" only for a whole record that verifies.
 * @param {Report} run
 */
function none(run) {
	const { state } = run.verification;
	if (run.problems.some((problem) => problem.kind !== "live")) {
		return "None on record, but the record has problems.";
	}
	if (state !== "verified" && state !== "pending") {
		return "None on record, but the record is not verified.";
	}
	return run.ended && state === "verified" ? "None." : "None so far.";
}

/**
 * @template Row
 * @param {Report} run
 * @param {{id: string, title: string, aside?: import("./dom.js").Content, key: (row: Row) => string}} list
 *     `id` is also its key in `left_out`.
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 */
function listSection(run, { id, title, aside, key }, columns, rows) {
	const unlisted = run.left_out[id];
	return section(id, title, aside,
		rows.length > 0 ? foldedTable(title, columns, rows, { key }) : !unlisted && empty(none(run)),
		unlisted ? h("p", { class: "note warn" }, `${number(unlisted)} more are not listed. `,
			code(`bailiff events --sandbox ${run.sandbox_id}`), " has them all.") : null);
}

/**
 * @param {Report} run
 * @returns {Column<{process?: number}>}
 */
function processColumn(run) {
	return { title: "Process", kind: "actor", cell: (row) => processLink(run, row.process) };
}

/** @param {Denial} denial */
function rules({ rule, ruled_by: tool, allow_with: allowing }) {
	return h("dl", { class: "rules" },
		h("div", {}, h("dt", {}, "Decided by"),
			h("dd", {}, rule === "default" ? "default: no rule allows it" : code(rule),
				tool && `, in the tool ${tool}`)),
		h("div", {}, h("dt", {}, "To allow it"), h("dd", {}, code(allowing) || dim("no rule to suggest"))));
}

/** @param {Report} run */
export function denials(run) {
	const aside = run.quiet > 0 && dim(`${counted(run.quiet, "expected denial is", "expected denials are")} left out`);
	/** @type {Column<Denial>[]} */
	const columns = [
		{ title: "Verdict", kind: "verdict", cell: (denial) => verdictBadge(denial.verdict) },
		{
			title: "Operation and rules",
			kind: "wide",
			cell: (denial) => [operation(denial), times(denial.count), rules(denial)],
		},
		{
			title: "Process",
			kind: "actor",
			cell: (denial) => denial.processes.map((by) => h("div", {}, processLink(run, by.process) || dim(by.pid),
				by.mixed_pids && h("small", {}, "and others"))),
		},
	];
	return listSection(run, { id: "denials", title: "Denials", aside, key: (denial) => String(denial.seq) },
		columns, run.denials);
}

/** @param {Report} run */
export function files(run) {
	if (!run.files_recorded) {
		return section("files", "Files changed", null,
			empty("Not recorded: the policy has ", code("audit.files: none"), "."));
	}
	return listSection(run, { id: "files", title: "Files changed", key: (file) => file.path }, [
		{
			title: "Change",
			kind: "verdict",
			cell: (file) => badge("plain", file.state_unsure ? "changed" : file.change),
		},
		{
			title: "Path",
			kind: "wide",
			cell: (file) => [code(file.path),
				file.state_unsure && h("small", {}, "It was both made and removed, and may have ended either way.")],
		},
		processColumn(run),
	], [...run.changed_files, ...run.maybe_changed_files]);
}

/** @param {Report} run */
export function connections(run) {
	return listSection(run, { id: "connections", title: "Connections", key: (row) => `${row.action} ${row.target}` }, [
		{
			title: "Operation",
			kind: "wide",
			cell: (row) => [operation({ type: "net", ...row }), times(row.count),
				dim(" ", row.protocol, " ", row.address !== row.target && row.address)],
		},
		{ title: "Allowed by", kind: "titled", cell: (row) => code(row.rule) },
		processColumn(run),
	], [...run.connections.filter((row) => !row.local), ...run.connections.filter((row) => row.local)]);
}

/** @param {Report} run */
export function requests(run) {
	const aside = run.secrets.map((secret) =>
		dim("secret ", code(secret.name), " went to ", code(secret.host), times(secret.count)));
	return listSection(run, { id: "requests", title: "Requests", aside, key: (row) => `${row.target} ${row.status}` }, [
		{
			title: "Request",
			kind: "wide",
			cell: (row) => [row.verdict !== "allowed" && [verdictBadge(row.verdict), " "],
				code(row.target), times(row.count)],
		},
		{ title: "Status", kind: "number titled", cell: (row) => row.status || dim("none") },
		{ title: "Sent", kind: "number titled", cell: (row) => size(row.bytes_sent) },
		{ title: "Received", kind: "number titled", cell: (row) => size(row.bytes_received) },
		{ title: "Secret", kind: "word titled", cell: (row) => code(row.secret) },
		processColumn(run),
	], run.requests);
}

/** @param {Report} run */
export function grants(run) {
	const unused = run.grants.filter((grant) => grant.uses === 0).length;
	const rank = (/** @type {number | null} */ uses) => (uses === null ? -1 : uses);
	const aside = unused > 0 && dim(`${number(unused)} of ${number(run.grants.length)} have no use on record`);
	return listSection(run, { id: "grants", title: "Grants", aside, key: (grant) => grant.rule }, [
		{ title: "Rule", cell: (grant) => code(grant.rule) },
		{
			title: "Uses",
			kind: "number titled",
			cell: ({ uses }) => (uses === null ? dim("not recorded") : number(uses)),
		},
	], [...run.grants].sort((a, b) => rank(b.uses) - rank(a.uses)));
}
