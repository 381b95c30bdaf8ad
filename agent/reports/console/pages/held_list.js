// A live list whose rows keep their places while it is being read or is paused.
import { h } from "./dom.js";
import { number } from "./format.js";
import { isBeingRead } from "./steady.js";

/** @template Row */
export class HeldList {
	/**
	 * @param {string} id Its section's.
	 * @param {(row: Row) => string} key
	 */
	constructor(id, key) {
		this.id = id;
		this.key = key;
		/** @type {Row[]} */
		this.rows = [];
		this.waiting = 0;
	}

	/**
	 * @param {Row[]} rows
	 * @param {boolean} paused
	 */
	offer(rows, paused) {
		const fresh = new Map(rows.map((row) => [this.key(row), row]));
		const held = paused || isBeingRead(`#${this.id} :is(table, details)`);
		this.rows = held ? this.rows.map((row) => fresh.get(this.key(row)) || row) : rows;
		this.rows.forEach((row) => fresh.delete(this.key(row)));
		this.waiting = fresh.size;
	}

	note() {
		return this.waiting > 0 && h("strong", { class: "held" }, `${number(this.waiting)} new, held while you read`);
	}
}
