// A workload chooses its paths, arguments and labels. Whatever in them could hide, reorder or
// imitate other text is spelled out.

const UNSEEN = /([\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800\ufffd]|[^\P{Zs} ])/u;
const SHORT = new Map([["\n", "\\n"], ["\r", "\\r"], ["\t", "\\t"]]);

/** @param {string} character */
function spelled(character) {
	const code = character.codePointAt(0) || 0;
	const hex = code.toString(16);
	return SHORT.get(character) || (code < 0x80 ? `\\x${hex.padStart(2, "0")}` : `\\u{${hex}}`);
}

/**
 * Splits text into pieces, of which every second one is the spelling of an unseen character.
 * @param {string} text
 */
export function pieces(text) {
	return text.split(UNSEEN).map((piece, index) => (index % 2 ? spelled(piece) : piece));
}

/**
 * For places that take no markup, such as a title.
 * @param {string} text
 */
export function visible(text) {
	return pieces(text).join("");
}

/**
 * A command as a shell would take it, so that the ends of its arguments show.
 * @param {string[]} args
 */
export function commandLine(args) {
	const plain = /^[\w@%+=:,./-]+$/;
	return args.map((arg) => (plain.test(arg) ? arg : `'${arg.replace(/'/g, "'\\''")}'`)).join(" ");
}
