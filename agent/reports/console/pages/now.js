// The first page: what is wrong, what is being denied, and what is running.
import { ask, reportFailure, RETRY_MS, sleep, untilVisible } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { counted, sum } from "./format.js";
import { HeldList } from "./held_list.js";
import { attention } from "./now_attention.js";
import { Feed, feedTable } from "./now_feed.js";
import { hostsSection } from "./now_hosts.js";
import { dim, empty, section, setTitle } from "./parts.js";
import { DENIED, ENDED, HOST, LABELS, NAME, OUTCOME, runKey, STARTED, TOOK } from "./run_columns.js";
import { BEHIND, reportIndexing, setStatus } from "./status.js";
import { update } from "./steady.js";
import { readStream } from "./stream.js";
import { foldedTable } from "./table.js";

/** @typedef {import("./answers").Now} Now */
/** @typedef {import("./answers").Run} Run */

const DRAW_MS = 100;
// Long enough for the index to have what the stream has told of.
const SOON_MS = 500;
const REFRESH_MS = 5000;
const ROWS = 8;

/** @param {import("./answers").Minute[]} minutes */
function lastHour(minutes) {
	const steps = minutes.map((minute) => ({
		name: minute.time.slice(11, 16),
		allowed: minute.allowed,
		denied: minute.denied + minute.would_deny,
		incomplete: minute.lost + minute.gaps > 0,
	}));
	const started = sum(minutes.map((minute) => minute.started));
	return section("hour", "The last hour", dim(`${counted(started, "run")} started`),
		chart(steps, ["1 h ago", "30 min ago", "now"]));
}

class NowPage {
	/** @param {HTMLElement} page */
	constructor(page) {
		this.page = page;
		/** @type {Now | undefined} */
		this.now = undefined;
		this.feed = new Feed();
		this.denials = new HeldList("denials", (/** @type {import("./now_feed.js").Line} */ line) => line.key);
		this.live = new HeldList("live", runKey);
		this.ended = new HeldList("ended", runKey);
		this.paused = false;
		this.drawing = 0;
		this.refreshing = false;
		this.refreshAt = 0;
		/** @type {unknown} Why the last refresh failed, if it did. */
		this.failure = undefined;
	}

	/** Follows the server for ever. */
	async follow() {
		setInterval(() => this.refreshIfDue(), DRAW_MS);
		for (;;) {
			try {
				const now = await this.refresh();
				await readStream(now.stream_id, (kind, data) => this.take(kind, data));
			} catch (error) {
				reportFailure(error);
			}
			this.refreshAt = 0;
			await sleep(RETRY_MS);
			await untilVisible();
		}
	}

	async refresh() {
		/** @type {Now} */
		const now = await ask("/api/now");
		this.now = now;
		this.failure = undefined;
		now.latest.forEach((entry) => this.feed.add(entry));
		this.drawSoon();
		return now;
	}

	async refreshIfDue() {
		if (this.refreshing || !this.refreshAt || performance.now() < this.refreshAt) {
			return;
		}
		this.refreshing = true;
		this.refreshAt = 0;
		await this.refresh().catch((error) => {
			this.failure = error;
		});
		this.refreshing = false;
	}

	/**
	 * @param {string} kind
	 * @param {any} data
	 */
	take(kind, data) {
		const now = /** @type {Now} */ (this.now);
		if (kind === "hosts") {
			now.hosts = data.hosts;
		} else if (kind === "denial" || kind === "trip") {
			this.feed.add(data);
		} else if (kind === "skipped") {
			this.feed.skip(data);
		}
		const wait = kind === "hosts" && !now.indexing ? REFRESH_MS : SOON_MS;
		this.refreshAt = Math.min(this.refreshAt || Infinity, performance.now() + wait);
		if (this.failure) {
			reportFailure(this.failure);
		} else if (now.indexing) {
			reportIndexing(now.indexing);
		} else if (now.behind) {
			setStatus("indexing", BEHIND);
		} else {
			setStatus(this.paused ? "paused" : "live");
		}
		this.drawSoon();
	}

	drawSoon() {
		this.drawing = this.drawing || setTimeout(() => {
			this.drawing = 0;
			this.draw(/** @type {Now} */ (this.now));
		}, DRAW_MS);
	}

	pauseButton() {
		const button = h("button", { type: "button" }, this.paused ? "Resume" : "Pause");
		button.addEventListener("click", () => {
			this.paused = !this.paused;
			this.drawSoon();
		});
		return button;
	}

	/**
	 * @param {HeldList<Run>} list
	 * @param {string} title
	 * @param {import("./run_columns.js").Column[]} columns
	 * @param {{more: Node | false, none: string}} words
	 */
	runsSection(list, title, columns, { more, none }) {
		const { hosts, indexing } = /** @type {Now} */ (this.now);
		return section(list.id, title, [list.note(), more], list.rows.length > 0
			? foldedTable(title, [NAME, OUTCOME, DENIED, ...columns, ...(hosts.length > 1 ? [HOST] : []), LABELS],
				list.rows, { key: runKey, first: ROWS })
			: empty(indexing ? "Waiting for the index." : none));
	}

	/** @param {Now} now */
	draw(now) {
		this.denials.offer(this.feed.lines(), this.paused);
		this.live.offer(now.live || [], this.paused);
		this.ended.offer(now.ended || [], this.paused);
		const link = (/** @type {string} */ href, /** @type {string} */ text) => h("a", { href }, text);
		update(this.page, [
			h("h1", { class: "unseen" }, "Now"),
			h("div", { id: "first", "aria-live": "polite" }, attention(now)),
			h("div", { class: "columns" },
				h("div", {},
					section("denials", "Denials and trips",
						[this.denials.note(), this.pauseButton()],
						feedTable(this.denials.rows, now.hosts), this.feed.skippedNote()),
					this.runsSection(this.live, "Live", [STARTED], {
						more: Boolean(now.live_total) && link("/runs?outcome=live", `${now.live_total} in all`),
						none: "No sandbox is running.",
					}),
					this.runsSection(this.ended, "Latest to end", [ENDED, TOOK], {
						more: link("/runs", "All runs"),
						none: "No run has ended yet. Each run on these hosts will appear here.",
					})),
				h("div", {}, now.chart && lastHour(now.chart), hostsSection(now.hosts))),
		]);
	}
}

/** @param {HTMLElement} page */
export function showNow(page) {
	setTitle("Now");
	return new NowPage(page).follow();
}
