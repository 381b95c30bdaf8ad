// What the lists have in common: a form, one page of results, and what may be missing from them.
import { address, here, query } from "./address.js";
import { load, Refusal } from "./api.js";
import { h } from "./dom.js";
import { number, sentence } from "./format.js";
import { empty, notice, setTitle } from "./parts.js";
import { BEHIND } from "./status.js";

const PAGE = 50;
const NO_FILTERS = ["sort", "order", "offset", "limit", "by"];

/** Whether the address leaves any runs out. */
export function isFiltered() {
	return [...query.keys()].some((key) => !NO_FILTERS.includes(key));
}

/** @param {import("./answers").Listing} listing */
function pager({ total, offset }) {
	const step = Number(query.get("limit")) || PAGE;
	const last = Math.min(offset + step, total);
	const link = (/** @type {number} */ to, /** @type {string} */ text) =>
		h("a", { href: here({ offset: to > 0 ? String(to) : "" }) }, text);
	return (offset > 0 || last < total) && h("nav", { class: "pager", "aria-label": "Results" },
		offset > 0 && link(Math.min(offset, total) - step, "Previous"),
		h("span", {}, offset < total ? `${number(offset + 1)} to ${number(last)} of ${number(total)}`
			: `There are only ${number(total)}.`),
		last < total && link(last, "Next"));
}

/**
 * @template {import("./answers").Listing} Answer
 * @param {HTMLElement} page
 * @param {{title: string, about: string, form: HTMLElement, path: string}} list
 * @param {(answer: Answer) => import("./dom.js").Content} draw
 */
export async function showListing(page, { title, about, form, path }, draw) {
	const waiting = empty("Loading…");
	setTitle(title);
	page.replaceChildren(h("header", {}, h("h1", {}, title), h("p", { class: "dim" }, about)), form, waiting);
	try {
		/** @type {Answer} */
		const answer = await load(address(path, {}, query));
		waiting.replaceWith(h("div", { id: "listing" },
			answer.problems.map(({ host, state_dir: directory, error }) =>
				notice("bad", h("strong", {}, `Runs of ${host || directory} may be missing. `), sentence(error))),
			answer.behind && notice("info", BEHIND),
			draw(answer), pager(answer)));
	} catch (error) {
		if (!(error instanceof Refusal)) {
			throw error;
		}
		waiting.replaceWith(h("div", { id: "listing", role: "alert" }, notice("bad", error.message)));
	}
}
