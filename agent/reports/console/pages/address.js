// The console's addresses. All that a page shows follows from its address.

/** @typedef {Record<string, string | string[] | undefined>} Changes */

export const query = new URLSearchParams(location.search);

/**
 * @param {string} path
 * @param {Changes} changes An empty value removes its key.
 */
export function address(path, changes, start = new URLSearchParams()) {
	const changed = new URLSearchParams(start);
	for (const [key, values] of Object.entries(changes)) {
		changed.delete(key);
		[values].flat().forEach((value) => value && changed.append(key, value));
	}
	return String(changed) ? `${path}?${changed}` : path;
}

/**
 * This list with other parameters, from its first page.
 * @param {Changes} changes
 */
export function here(changes) {
	return address(location.pathname, { offset: "", ...changes }, query);
}

/**
 * @param {{sandbox_id: string}} run
 * @param {Changes} changes
 */
export function runAddress(run, changes = {}) {
	return address(`/run/${encodeURIComponent(run.sandbox_id)}`, changes);
}
