// The small pieces that every page is made of.
import { address, runAddress } from "./address.js";
import { h } from "./dom.js";
import { clock, number, shortened } from "./format.js";
import { visible } from "./text.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {"bad" | "warn" | "good" | "info" | "plain"} Tone */

/** @param {string} title */
export function setTitle(title) {
	document.title = `${visible(title)} · bailiff`;
}

/**
 * @param {Tone} tone
 * @param {string} text
 * @param {string} [title]
 */
export function badge(tone, text, title) {
	return h("span", { class: `badge ${tone}`, title }, text);
}

/**
 * @param {Tone} tone
 * @param {Content[]} content
 */
export function notice(tone, ...content) {
	return h("p", { class: `notice ${tone}` }, ...content);
}

/** @param {Content[]} content */
export function empty(...content) {
	return h("p", { class: "empty" }, ...content);
}

/** @param {Content[]} content */
export function dim(...content) {
	return h("span", { class: "dim" }, ...content);
}

/**
 * Text that a workload or its caller chose.
 * @param {string | undefined} text
 */
export function code(text, most = Infinity) {
	return text ? h("code", {}, shortened(text, most)) : null;
}

/**
 * @param {string} id
 * @param {string} title
 * @param {Content} aside Beside the title.
 * @param {Content[]} content
 */
export function section(id, title, aside, ...content) {
	return h("section", { id, "aria-labelledby": `${id}-title` },
		h("header", {}, h("h2", { id: `${id}-title` }, title), h("div", { class: "aside" }, aside)),
		...content);
}

/** @param {[string, Content][]} pairs Those with no value are left out. */
export function facts(pairs) {
	return h("dl", {}, pairs.filter(([, value]) => value).map(([name, value]) =>
		h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value))));
}

/** @param {string} time */
export function when(time) {
	return h("time", { datetime: `${time.slice(0, 19)}Z`, title: time }, clock(time));
}

/** @param {number | undefined} count */
export function times(count) {
	return count && count > 1 ? h("span", { class: "times" }, ` ×${number(count)}`) : null;
}

/**
 * A count that is a worry unless it is zero.
 * @param {Tone} tone
 * @param {number} count
 */
export function tally(tone, count) {
	return count ? h("strong", { class: tone }, number(count)) : dim("0");
}

/** @param {{sandbox: string, sandbox_id: string}} run */
export function runLink(run) {
	return h("a", { href: runAddress(run), class: "name" }, run.sandbox || run.sandbox_id);
}

/**
 * @param {import("./answers").Labels} labels
 * @param {boolean} whole Otherwise there are few enough, and short enough, for a row of a list.
 */
export function labelLinks(labels, whole = false) {
	// A value that is not UTF-8 has a twin with its bytes, and no filter can name it.
	const inexact = Object.keys(labels).filter((name) =>
		String(labels[name]).includes("\ufffd") && `${name}_base64` in labels);
	const all = Object.keys(labels).filter((name) => !inexact.some((other) => name === `${other}_base64`));
	const shown = (whole ? all : all.slice(0, 3)).map((name) => {
		const label = `${name}=${labels[name]}`;
		const href = !inexact.includes(name) && address("/runs", { label });
		return h("a", { class: "label", href }, whole ? label : shortened(label, 40));
	});
	return all.length > 0 && h("span", { class: "labels" }, shown,
		all.length > shown.length && h("small", {}, `and ${all.length - shown.length} more`));
}

/** @param {string | undefined} verdict */
export function verdictBadge(verdict) {
	if (verdict === "would-deny") {
		return badge("warn", "would deny", "Audit mode let it through");
	}
	return verdict ? badge(verdict === "denied" ? "bad" : "plain", verdict) : null;
}

/** @param {import("./answers").Operation} done */
export function operation(done, most = Infinity) {
	return h("span", {}, h("span", { class: "action" }, done.action), " ", code(done.target, most),
		done.destination && [" to ", code(done.destination, most)],
		done.type === "net" && done.name && [" for ", code(done.name, most)]);
}
