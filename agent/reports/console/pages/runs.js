// Every run, or the runs grouped by a label.
import { here, query } from "./address.js";
import { h } from "./dom.js";
import { filterForm, labelNameField } from "./filters.js";
import { counted, number, shortened } from "./format.js";
import { isFiltered, showListing } from "./listing.js";
import { dim, empty, notice, section, tally, when } from "./parts.js";
import { DENIED, GIST, HOST, LABELS, NAME, OUTCOME, POLICY, STARTED, TOOK } from "./run_columns.js";
import { table } from "./table.js";

/** @typedef {import("./answers").Group} Group */

const UNVERIFIED = "Only a run's own page checks signatures.";

/** @param {import("./answers").Runs} answer */
function runsTable({ runs, total, uncertain }) {
	const none = isFiltered() ? "No run matches these filters." : "The log has no runs yet.";
	return [
		Boolean(uncertain) && notice("warn",
			`${counted(uncertain || 0, "other run")} may match too, but the records are incomplete. `,
			h("a", { href: here({ q: "", denied: "", target: "", incomplete: "1" }) }, "Show incomplete runs")),
		section("results", counted(total, "run"), total > 0 && dim(UNVERIFIED), total === 0 ? empty(none)
			: table("Runs", [NAME, OUTCOME, DENIED, STARTED, TOOK, HOST, POLICY, LABELS, GIST], runs,
				{ sort: "started" })),
	];
}

/** @param {import("./answers").Groups} answer */
function groupsTable({ by, groups, total }) {
	const most = Math.max(1, ...groups.map((group) => group.denied));
	const runsOf = (/** @type {Group} */ group) => !group.value_base64 &&
		here({ by: "", sort: "", order: "", label: [...query.getAll("label"), `${by}=${group.value}`] });
	const kind = "number titled";
	/** @type {import("./table.js").Column<Group>[]} */
	const columns = [
		{
			title: "Value",
			sort: "name",
			kind: "wide",
			cell: (group) => h("a", { class: "name", href: runsOf(group) }, shortened(group.value, 80) || "(empty)"),
		},
		{
			title: "Denials",
			sort: "denied",
			kind,
			cell: (group) => [tally("bad", group.denied), group.incomplete > 0 && " or more"],
		},
		{
			title: "Share",
			kind: "wide",
			cell: (group) => h("meter", { max: most, value: group.denied, "aria-label": "Denials" }),
		},
		{ title: "Runs", sort: "runs", kind, cell: (group) => number(group.runs) },
		{ title: "Denied runs", kind, cell: (group) => tally("bad", group.denied_runs) },
		{ title: "Failed", sort: "failed", kind, cell: (group) => tally("warn", group.failed) },
		{ title: "Tripped", kind, cell: (group) => tally("bad", group.tripped) },
		{ title: "Incomplete", kind, cell: (group) => tally("bad", group.incomplete) },
		{ title: "Live", kind, cell: (group) => tally("info", group.live) },
		{ title: "Latest (UTC)", kind: "time titled", cell: (group) => when(group.latest) },
	];
	return section("results", `${counted(total, "value")} of ${by}`, total > 0 && dim(UNVERIFIED), total === 0
		? empty(isFiltered() ? "No run that matches these filters has that label." : "No run has that label.")
		: table("Groups", columns, groups, { sort: "denied" }));
}

/** @param {HTMLElement} page */
export function showRuns(page) {
	const list = {
		title: "Runs",
		about: "Live and ended, on every host.",
		form: filterForm(labelNameField("Group by label", "no grouping")),
	};
	return query.get("by")
		? showListing(page, { ...list, path: "/api/groups" }, groupsTable)
		: showListing(page, { ...list, path: "/api/runs" }, runsTable);
}
