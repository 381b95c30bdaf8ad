// Live updates that leave alone what someone is reading.
import { patch } from "./patch.js";

// A pointer that has rested for this long is parked, as on a wall screen, and is not reading.
const PARKED_MS = 8000;

let lastPointed = -Infinity;
for (const kind of ["pointermove", "pointerdown", "wheel"]) {
	addEventListener(kind, () => {
		lastPointed = performance.now();
	}, { passive: true });
}

/** The elements that are pointed at, have the keyboard's focus, or have selected text. */
function beingRead() {
	const selection = getSelection();
	const selected = selection && !selection.isCollapsed && selection.anchorNode;
	const pointing = performance.now() - lastPointed < PARKED_MS && matchMedia("(hover)").matches;
	return [
		pointing && [...document.querySelectorAll("main section :hover")].pop(),
		document.querySelector("main :focus-visible"),
		selected && selected.parentElement,
	].flatMap((each) => (each ? [each] : []));
}

/** @param {string} selector */
export function isBeingRead(selector) {
	return beingRead().some((element) => element.closest(selector));
}

/**
 * Patches `parent`, and scrolls so that what is being read stays where it was on the screen.
 * @param {Element} parent
 * @param {(Node | false | null | undefined)[]} children
 */
export function update(parent, children) {
	const [anchor] = beingRead();
	const before = anchor ? anchor.getBoundingClientRect().top : 0;
	patch(parent, children.flatMap((child) => (child ? [child] : [])));
	if (anchor && anchor.isConnected) {
		scrollBy(0, anchor.getBoundingClientRect().top - before);
	}
}
