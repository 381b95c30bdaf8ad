// Tables. At a phone's width their rows are laid out as cards, which makes some browsers forget
// that they are tables, so each part states its role.
import { here, query } from "./address.js";
import { h } from "./dom.js";
import { number } from "./format.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => import("./dom.js").Content} cell
 * @property {string} [kind] Classes, for its width. With `titled`, it keeps its title on a card.
 * @property {string} [sort] The API's name for this order.
 */

const ASCENDING_FIRST = new Set(["name", "host", "policy", "outcome"]);

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {string | undefined} usualSort
 */
function heading(column, usualSort) {
	const attributes = { role: "columnheader", scope: "col", class: column.kind };
	if (!usualSort || !column.sort) {
		return h("th", attributes, column.title);
	}
	const first = ASCENDING_FIRST.has(column.sort) ? "asc" : "desc";
	const order = column.sort === (query.get("sort") || usualSort) && (query.get("order") || first);
	const reverse = order === "asc" ? "desc" : "asc";
	return h("th", { ...attributes, "aria-sort": order && `${order}ending` },
		h("a", { href: here({ sort: column.sort, order: order ? reverse : first }) }, column.title));
}

/**
 * @template Row
 * @param {string} name
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {{key?: (row: Row) => string, sort?: string}} options With a usual `sort`, headings sort.
 */
export function table(name, columns, rows, { key, sort } = {}) {
	return h("table", { role: "table", "aria-label": name },
		h("thead", { role: "rowgroup" },
			h("tr", { role: "row" }, columns.map((column) => heading(column, sort)))),
		h("tbody", { role: "rowgroup" }, rows.map((row) =>
			h("tr", { role: "row", "data-key": key && key(row) }, columns.map((column) =>
				h("td", { role: "cell", class: column.kind, "data-title": column.title },
					column.cell(row)))))));
}

/**
 * Shows the first rows, and the rest on request.
 * @template Row
 * @param {string} name
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {{key?: (row: Row) => string, first?: number}} options
 */
export function foldedTable(name, columns, rows, { key, first = 12 } = {}) {
	const rest = rows.slice(first);
	return [
		table(name, columns, rows.slice(0, first), { key }),
		rest.length > 0 && h("details", {}, h("summary", {}, `${number(rest.length)} more`),
			table(`${name}, continued`, columns, rest, { key })),
	];
}
