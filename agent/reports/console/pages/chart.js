// Operations over time. Denials have a lane and a scale of their own, or they would not show
// beside thousands of allowed operations.
import { h, svg } from "./dom.js";
import { number, sum } from "./format.js";

/**
 * @typedef {object} Step
 * @property {string} name When it was.
 * @property {number} allowed
 * @property {number} denied
 * @property {boolean} incomplete Records were lost, or there was a gap.
 */

const HEIGHT = 100;
const LEAST = 6;

/**
 * @param {Step[]} steps
 * @param {"allowed" | "denied"} kind
 */
function lane(steps, kind) {
	const peak = Math.max(0, ...steps.map((step) => step[kind]));
	const bars = steps.map((step, x) => {
		const height = step[kind] && Math.max(LEAST, HEIGHT * step[kind] / peak);
		const words = `${step.name}: ${number(step[kind])} ${kind}${step.incomplete ? ", incomplete" : ""}`;
		return svg("g", {}, svg("title", {}, words),
			svg("rect", { class: step.incomplete ? "hole" : "slot", x, width: 1, height: HEIGHT }),
			svg("rect", { class: kind, x: x + 0.12, width: 0.76, y: HEIGHT - height, height }));
	});
	return h("div", { class: "lane" },
		h("p", {}, h("strong", {}, number(sum(steps.map((step) => step[kind])))), ` ${kind}`,
			h("small", {}, `peak ${number(peak)}`)),
		svg("svg", { viewBox: `0 0 ${steps.length} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
			bars));
}

/**
 * @param {Step[]} steps
 * @param {string[]} ticks Spread evenly from the start to the end.
 */
export function chart(steps, ticks) {
	const holes = steps.filter((step) => step.incomplete).map((step) => step.name);
	return h("figure", { class: "chart" }, lane(steps, "denied"), lane(steps, "allowed"),
		h("p", { class: "ticks", "aria-hidden": "true" }, ticks.map((tick) => h("span", {}, tick))),
		holes.length > 0 && h("figcaption", {}, `The record is incomplete where shaded, first at ${holes[0]}.`));
}
