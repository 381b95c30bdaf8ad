// Builds elements. Every string becomes a text node here, and nothing is ever parsed as HTML.
import { pieces, visible } from "./text.js";

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[] | (Leaf | Leaf[])[])[]} Content */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

const READ_ALOUD = new Set(["title", "aria-label"]);

/**
 * @param {Element} parent
 * @param {Content} content
 */
function append(parent, content) {
	if (Array.isArray(content)) {
		content.forEach((each) => append(parent, each));
	} else if (content instanceof Node) {
		parent.append(content);
	} else if (content || content === 0) {
		pieces(String(content)).forEach((piece, index) => {
			if (index % 2) {
				const mark = parent.appendChild(document.createElement("span"));
				// Every script has line feeds and tabs, so those are marked more softly.
				mark.className = ["\\n", "\\t"].includes(piece) ? "escape blank" : "escape";
				mark.textContent = piece;
			} else if (piece) {
				parent.append(piece);
			}
		});
	}
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {Content[]} children
 */
function fill(element, attributes, children) {
	for (const [name, value] of Object.entries(attributes)) {
		if (value !== undefined && value !== false) {
			const text = value === true ? "" : String(value);
			element.setAttribute(name, READ_ALOUD.has(name) ? visible(text) : text);
		}
	}
	children.forEach((child) => append(element, child));
	return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes Those that are false or undefined are left out.
 * @param {Content[]} children
 */
export function h(tag, attributes = {}, ...children) {
	return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Content[]} children
 */
export function svg(tag, attributes, ...children) {
	return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * One of the elements of index.html.
 * @param {string} id
 */
export function byId(id) {
	return /** @type {HTMLElement} */ (document.getElementById(id));
}
