// Trades the token for the cookie that opens the pages, and loads this address again. See guard.h.
const KEY = "bailiff-token", MARK = "#token=";
const form = /** @type {HTMLFormElement} */ (document.querySelector("form"));
const field = /** @type {HTMLInputElement} */ (document.getElementById("token"));
const message = /** @type {HTMLElement} */ (document.getElementById("status"));

/** @param {string} why */
function ask(why) {
	message.textContent = why;
	form.hidden = false;
	field.focus();
}

/** @param {string} token */
async function signIn(token) {
	const session = /^[!-~]+$/.test(token) &&
		await fetch("/api/session", { headers: { Authorization: `Bearer ${token}` } });
	if (!session || session.status === 401)
		return ask("That token is not this console's. A console that starts again makes a new one.");
	if (!session.ok) return ask(`The console answered with the status ${session.status}.`);
	if (!(await fetch("/", { method: "HEAD" })).ok) return ask("Allow cookies for this site.");
	localStorage.setItem(KEY, token);
	location.reload();
}

/** @param {string} token */
function attempt(token) {
	signIn(token).catch((error) => ask(`Cannot sign in: ${error.message}`));
}

function begin() {
	if (location.hash.startsWith(MARK)) {
		const token = location.hash.slice(MARK.length);
		history.replaceState(null, "", location.pathname + location.search);
		return attempt(token);
	}
	const known = localStorage.getItem(KEY);
	return known ? attempt(known) : ask("");
}

form.addEventListener("submit", (event) => {
	event.preventDefault();
	attempt(field.value.trim().split(MARK).pop() || "");
});
addEventListener("hashchange", begin);
try {
	begin();
} catch {
	ask("Allow cookies for this site.");
}
