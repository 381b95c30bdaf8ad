// Changes a page in place. What stays keeps its node, and so its focus, its selection and a screen
// reader's place. Children that come and go carry a `data-key`.

/** @param {Node} node */
function keyOf(node) {
	return node instanceof Element ? node.getAttribute("data-key") || node.id : "";
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function patchAttributes(old, fresh) {
	for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
		const value = fresh.getAttribute(name);
		// The reader opens and closes <details>.
		if (name === "open" || value === old.getAttribute(name)) {
			continue;
		}
		if (value === null) {
			old.removeAttribute(name);
		} else {
			old.setAttribute(name, value);
		}
	}
}

/**
 * Gives `parent` children like `wanted`, which it may take over.
 * @param {Element} parent
 * @param {Node[]} wanted
 */
export function patch(parent, wanted) {
	/** @type {Map<string, Node[]>} */
	const spare = new Map();
	const kindOf = (/** @type {Node} */ node) => `${node.nodeName} ${keyOf(node)}`;
	for (const child of parent.childNodes) {
		const alike = spare.get(kindOf(child)) || [];
		alike.push(child);
		spare.set(kindOf(child), alike);
	}
	const children = wanted.map((fresh) => {
		const old = (spare.get(kindOf(fresh)) || []).shift();
		if (old instanceof Element && fresh instanceof Element) {
			patchAttributes(old, fresh);
			patch(old, [...fresh.childNodes]);
		} else if (old && old.nodeValue !== fresh.nodeValue) {
			old.nodeValue = fresh.nodeValue;
		}
		return old || fresh;
	});
	[...spare.values()].flat().forEach((unused) => parent.removeChild(unused));
	let next = parent.firstChild;
	for (const child of children) {
		if (next && child === next) {
			next = next.nextSibling;
		} else {
			parent.insertBefore(child, next);
		}
	}
}
