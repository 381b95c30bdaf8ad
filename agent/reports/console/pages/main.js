// Shows the page that the address names. Every link loads a page afresh, so the browser's own
// history, focus and scrolling work as they do anywhere.
import { takeToken } from "./api.js";
import { byId } from "./dom.js";
import { showNew } from "./new.js";
import { showNow } from "./now.js";
import { showRun } from "./run.js";
import { showRuns } from "./runs.js";
import { setStatus } from "./status.js";

/** @param {HTMLElement} page */
async function show(page) {
	const [, name, id = ""] = location.pathname.split("/");
	switch (name) {
	case "runs":
		return showRuns(page);
	case "new":
		return showNew(page);
	case "run":
		return showRun(page, decodeURIComponent(id));
	default:
		return showNow(page);
	}
}

/** @param {unknown} error */
function broke(error) {
	setStatus("failing", `This page has failed, and may be incomplete or out of date: ${error}`);
}

addEventListener("error", (event) => broke(event.error));
addEventListener("unhandledrejection", (event) => broke(event.reason));
addEventListener("hashchange", takeToken);
takeToken();
for (const link of byId("top").querySelectorAll("a")) {
	if (link.pathname === location.pathname) {
		link.setAttribute("aria-current", "page");
	}
}
show(byId("page"));
