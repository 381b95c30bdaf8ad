// What runs did that no earlier run of their kind had done.
import { here } from "./address.js";
import { h } from "./dom.js";
import { choiceField, filterForm, labelNameField } from "./filters.js";
import { counted, number } from "./format.js";
import { isFiltered, showListing } from "./listing.js";
import { runBadges } from "./outcome.js";
import {
	badge, code, dim, empty, labelLinks, notice, operation, runLink, section, verdictBadge, when,
} from "./parts.js";
import { foldedTable } from "./table.js";

/** @type {import("./table.js").Column<import("./answers").Novelty>[]} */
const COLUMNS = [
	{
		title: "Kind",
		kind: "verdict",
		cell: (item) => h("span", { class: "badges" }, item.kind !== "denial" && badge("info", item.kind),
			item.verdict !== "allowed" && verdictBadge(item.verdict)),
	},
	{
		title: "What was new",
		kind: "wide",
		cell: (item) => operation({ type: item.kind, action: item.action, target: item.value }, 200),
	},
	{
		title: "Not in",
		kind: "titled",
		cell: (item) => [counted(item.earlier_runs, "earlier run"), item.label && [" with ", code(item.label, 40)]],
	},
	{
		title: "Also in",
		kind: "titled",
		cell: (item) => (item.runs > 1 ? counted(item.runs - 1, "later run") : dim("no later run")),
	},
];

/** @param {import("./answers").OddRun} run */
function oddRun(run) {
	const unlisted = run.new_total - run.new.length;
	return h("article", { class: "odd" },
		h("header", {}, h("h3", {}, runLink(run)), h("span", { class: "badges" }, runBadges(run)),
			dim(when(run.time), ` on ${run.host}, under `, code(run.policy_name, 30)), labelLinks(run.labels)),
		foldedTable(`New in ${run.sandbox}`, COLUMNS, run.new, { first: 6 }),
		unlisted > 0 && h("p", { class: "note" },
			h("a", { href: here({ q: run.sandbox_id, limit: "1", findings: "20000" }) },
				`${number(unlisted)} more are not listed`)));
}

/** @param {import("./answers").News} answer */
function oddRuns({ runs, total, uncertain }) {
	const none = isFiltered() ? "No run that matches these filters has anything new on record."
		: "Nothing on record is new. A run is compared only once there are earlier ones of its kind.";
	return [
		Boolean(uncertain) && notice("warn",
			`${counted(uncertain || 0, "other run")} may have something new, but the records are incomplete. `,
			h("a", { href: "/runs?incomplete=1" }, "Show incomplete runs")),
		section("results", `${counted(total, "run")} with something new`, null,
			total === 0 ? empty(none) : runs.map(oddRun)),
	];
}

/** @param {HTMLElement} page */
export function showNew(page) {
	return showListing(page, {
		title: "New",
		about: "Programs, hosts and denials that no earlier run of the same policy template and label had.",
		path: "/api/new",
		form: filterForm(
			choiceField("Kind", "kind",
				[["", "any"], ["program", "programs"], ["host", "hosts"], ["denial", "denials"]]),
			labelNameField("Compare within", "each label"),
			choiceField("Order", "sort", [["", "most unusual"], ["started", "latest"]])),
	}, oddRuns);
}
