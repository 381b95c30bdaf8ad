// The form above a list. It only changes the address.
import { here, query } from "./address.js";
import { ask } from "./api.js";
import { h } from "./dom.js";
import { shortened } from "./format.js";
import { OUTCOMES } from "./outcome.js";

/** @typedef {[value: string, text: string]} Choice */

const FURTHER = ["host", "policy", "target", "until"];
/** @type {Choice[]} */
const PERIODS = [["", "any time"], ["1h", "last hour"], ["1d", "last day"], ["1w", "last week"]];

/**
 * @param {string} title
 * @param {HTMLElement} control
 */
function field(title, control) {
	return h("label", { class: "field" }, h("span", {}, title), control);
}

/**
 * @param {string} title
 * @param {string} name
 * @param {string} placeholder
 */
function textField(title, name, placeholder, value = query.get(name) || "") {
	return field(title, h("input", { name, placeholder, value, autocapitalize: "none", spellcheck: "false" }));
}

/**
 * @param {string} title
 * @param {string} name
 * @param {Choice[]} choices
 */
export function choiceField(title, name, choices) {
	const chosen = query.get(name) || "";
	const all = choices.some(([value]) => value === chosen) ? choices : [...choices, [chosen, chosen]];
	return field(title, h("select", { name },
		all.map(([value, text]) => h("option", { value, selected: value === chosen }, text))));
}

/**
 * A choice among the names of the labels that runs have.
 * @param {string} title
 * @param {string} none
 */
export function labelNameField(title, none) {
	const label = choiceField(title, "by", [["", none]]);
	// The list's own request reports a server that is away.
	const offer = () => ask("/api/groups").then((/** @type {import("./answers").Groups} */ { labels }) => {
		/** @type {Element} */ (label.lastElementChild).append(...labels.filter((name) => name !== query.get("by"))
			.map((name) => h("option", { value: name }, shortened(name, 40))));
	}, () => setTimeout(offer, 3000));
	offer();
	return label;
}

/**
 * @param {string} title
 * @param {string} name
 */
function checkField(title, name) {
	return h("label", { class: "check" },
		h("input", { type: "checkbox", name, value: "1", checked: query.get(name) === "1" }), title);
}

/** The labels that are asked for. They are no inputs, which would hide or drop odd characters. */
function chosenLabels() {
	const labels = query.getAll("label");
	return labels.map((label) => h("a", {
		class: "label chosen",
		href: here({ label: labels.filter((other) => other !== label) }),
		"aria-label": `Stop filtering by ${label}`,
	}, shortened(label, 80)));
}

/** @param {HTMLFormElement} form */
function submit(form) {
	/** @type {import("./address.js").Changes} */
	const changes = { denied: "", incomplete: "", findings: "" };
	new FormData(form).forEach((value, name) => {
		changes[name] = String(value).trim();
	});
	changes.label = [...new Set([...query.getAll("label"), String(changes.label)])];
	// Runs and groups have different orders.
	const regrouped = changes.by !== (query.get("by") || "");
	location.assign(here(regrouped ? { sort: "", order: "", ...changes } : changes));
}

/** @param {HTMLElement[]} own The fields that only this page has. */
export function filterForm(...own) {
	/** @type {Choice[]} */
	const outcomes = [...OUTCOMES].map(([value, [, text]]) => [value, text]);
	const form = h("form", { role: "search" },
		h("div", { class: "fields" },
			textField("Search", "q", "name, id, command, program or host"),
			textField("Label", "label", "name=value", ""),
			choiceField("Outcome", "outcome", [["", "any"], ...outcomes]),
			choiceField("Since", "since", PERIODS),
			own,
			h("button", { class: "primary" }, "Search")),
		h("div", { class: "switches" },
			checkField("With denials", "denied"), checkField("Incomplete", "incomplete"), chosenLabels(),
			String(query) && h("a", { href: location.pathname }, "Clear all")),
		h("details", { open: FURTHER.some((name) => query.get(name)) }, h("summary", {}, "More filters"),
			h("div", { class: "fields" },
				textField("Host", "host", "its name"),
				textField("Policy", "policy", "its name"),
				textField("Denied target", "target", "part of a path or address"),
				textField("Until", "until", "2026-01-31, or 2h"))));
	form.addEventListener("submit", (event) => {
		event.preventDefault();
		submit(form);
	});
	return form;
}
