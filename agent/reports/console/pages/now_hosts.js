// Each host's health.
import { address } from "./address.js";
import { h } from "./dom.js";
import { number, size } from "./format.js";
import { badge, dim, facts, section, tally, when } from "./parts.js";

/** @typedef {import("./answers").Host} Host */

const RANK = { problem: 0, warning: 1, ok: 2 };

/** @param {Host} host */
function stateBadge(host) {
	if (host.state !== "ok") {
		return badge(host.state === "problem" ? "bad" : "warn", host.state);
	}
	return host.reading ? badge("info", "reading") : badge("good", "ok");
}

/** @param {Host["exporters"][number]} exporter */
function exporterLine({ name, pending, refused, missed, error }) {
	return h("div", {}, `${name}: `, pending ? `${number(pending)} to send` : "up to date",
		refused + missed > 0 && h("strong", { class: "bad" }, `, ${number(refused + missed)} not delivered`),
		error && h("strong", { class: "bad" }, `, failing: ${error}`));
}

/** @param {Host["witnesses"][number]} witness */
function witnessLine({ name, pending, time, error }) {
	return h("div", {}, `${name}: `, time ? ["signed at ", when(time)] : "has not signed",
		pending > 0 && `, ${number(pending)} records behind`,
		error && h("strong", { class: "bad" }, `, failing: ${error}`));
}

/** @param {Host} host */
function hostCard(host) {
	const { disk, exporters, witnesses } = host;
	const unsigned = host.records - host.signed_records;
	const since = () => host.since && dim(" since ", when(host.since));
	return h("article", { class: "host", "data-key": host.state_dir },
		h("h3", {}, h("a", { href: address("/runs", { host: host.host }), title: host.state_dir }, host.host),
			stateBadge(host)),
		facts([
			["Agent", host.agent_running ? "running" : "not running"],
			["Records", [number(host.records), unsigned > 0 && `, ${number(unsigned)} unsigned`]],
			["Last record", host.last_record ? when(host.last_record) : dim("none")],
			["Lost", [tally("bad", host.lost), since()]],
			["Gaps", [tally("bad", host.gaps), since()]],
			["Disk", disk ? `${size(disk.available_bytes)} free of ${size(disk.size_bytes)}` : dim("unknown")],
			["Exporters", exporters.length > 0 ? exporters.map(exporterLine) : dim("none")],
			["Witnesses", witnesses.length > 0 ? witnesses.map(witnessLine) : dim("none")],
		]));
}

/** @param {Host[]} hosts */
export function hostsSection(hosts) {
	return section("hosts", "Hosts", null, [...hosts].sort((a, b) => RANK[a.state] - RANK[b.state]).map(hostCard));
}
