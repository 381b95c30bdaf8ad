// Numbers, sizes and times in words. Times are in UTC, as in the log.

const NUMBERS = new Intl.NumberFormat("en");

/** @param {number} count */
export function number(count) {
	return NUMBERS.format(count);
}

/**
 * @param {number} count
 * @param {string} one
 */
export function counted(count, one, many = `${one}s`) {
	return `${number(count)} ${count === 1 ? one : many}`;
}

/** @param {number} bytes */
export function size(bytes) {
	const units = ["B", "KiB", "MiB", "GiB", "TiB"];
	const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), units.length - 1);
	const scaled = bytes / 1024 ** power;
	return `${scaled.toFixed(power && scaled < 10 ? 1 : 0)} ${units[power]}`;
}

/** @param {number} ms */
export function duration(ms) {
	const seconds = Math.floor(ms / 1000);
	const minutes = Math.floor(seconds / 60);
	const hours = Math.floor(minutes / 60);
	if (ms < 1000) {
		return `${Math.round(Math.max(ms, 0))} ms`;
	}
	if (seconds < 60) {
		return `${(ms / 1000).toFixed(1)} s`;
	}
	if (minutes < 60) {
		return `${minutes} min ${seconds % 60} s`;
	}
	return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

/**
 * The date is left out if it is today's.
 * @param {string} time RFC 3339, in UTC.
 */
export function clock(time) {
	const [day, rest] = [time.slice(0, 10), time.slice(11, 19)];
	return new Date().toISOString().startsWith(day) ? rest : `${day} ${rest}`;
}

/**
 * Cuts the middle out, since both ends of a path tell something.
 * @param {string} text
 * @param {number} most
 */
export function shortened(text, most) {
	const characters = [...text];
	const half = Math.floor(most / 2);
	return characters.length <= most
		? text : [...characters.slice(0, half), "…", ...characters.slice(-half)].join("");
}

/** @param {string} text */
export function sentence(text) {
	return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
}

/** @param {number[]} numbers */
export function sum(numbers) {
	return numbers.reduce((total, each) => total + each, 0);
}
