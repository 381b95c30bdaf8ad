/* One sandbox on one screen. The outcome and what is wrong with the record are never left out. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/map.h"
#include "base/text.h"
#include "reports/show/tree.h"
#include "reports/show/values.h"

#define LABEL "%-9s"
/* A blank line and the tree's heading; a blank line after it; three for what is left out.
 */
#define OTHER_LINES 6
#define LEAST_TREE_LINES 4

static char *describe_caller(const json_t *caller)
{
	static const char *const others[][2] = { { "login", "logged in as" },
						 { "pod", "in the pod" },
						 { "job", "for" } };
	AUTO_FREE char *user = escaped_value(caller, "user");
	char *text = *user ? xstrdup(user) : xasprintf("uid %" PRIu64, get_number(caller, "uid"));

	for (size_t i = 0; i < COUNT(others); i++) {
		AUTO_FREE char *value = escaped_value(caller, others[i][0]);

		if (*value && !is(value, user))
			text_append(&text, ", %s %s", others[i][1], value);
	}
	return text;
}

static char *describe_duration(uint64_t ms)
{
	if (ms < 60000)
		return xasprintf("%.*f s", ms < 1000 ? 2 : 1, (double)ms / 1000);
	if (ms < 3600000)
		return xasprintf("%" PRIu64 " min %" PRIu64 " s", ms / 60000, ms / 1000 % 60);
	return xasprintf("%" PRIu64 " h %" PRIu64 " min", ms / 3600000, ms / 60000 % 60);
}

static char *describe_ending(const json_t *run)
{
	static const char *const causes[][2] = {
		{ "exited", "exited" },
		{ "timeout", "ran out of time" },
		{ "memory", "ran out of memory" },
		{ "killed", "was killed" },
		{ CAUSE_RULE, "was ended by a tripwire" },
		{ "abandoned", "was abandoned by its `run`" },
		{ "detached", "was detached" },
		{ "ended", "ended" },
	};
	const json_t *resources = json_object_get(run, "resources");
	AUTO_FREE char *took = describe_duration(get_number(resources, "wall_ms"));
	AUTO_FREE char *ender = describe_caller(json_object_get(run, "ended_by"));
	const char *words = "ended for an unknown reason";
	char *text = NULL;

	if (json_is_null(json_object_get(run, "ended")))
		return xstrdup("has no recorded end");
	for (size_t i = 0; i < COUNT(causes); i++)
		if (is(get_text(run, "cause"), causes[i][0]))
			words = causes[i][1];
	text_append(&text, "%s", words);
	if (json_is_object(json_object_get(run, "ended_by")))
		text_append(&text, " by %s", ender);
	if (is(words, "exited") && json_is_integer(json_object_get(run, "status")))
		text_append(&text, " with status %" PRIu64, get_number(run, "status"));
	if (json_is_integer(json_object_get(resources, "wall_ms")))
		text_append(&text, " after %s", took);
	return text;
}

static bool is_whole(const json_t *run)
{
	return !json_array_size(json_object_get(run, "problems"));
}

static void print_outcome(const struct shown *shown, struct printer *printer)
{
	const struct summary *summary = &shown->summary;
	AUTO_FREE char *name = escaped_value(shown->json, "sandbox");
	AUTO_FREE char *ending = describe_ending(shown->json), *denied = NULL;
	const json_t *item;
	size_t index;

	if (summary->denied)
		text_append(&denied, "%" PRIu64 " operation%s %s", summary->denied,
			    plural(summary->denied),
			    !summary->enforced ? "would have been denied"
			    : summary->audited ? "denied or would have been"
					       : "denied");
	else if (!is_whole(shown->json))
		text_append(&denied, "no denial in an incomplete record");
	else
		text_append(&denied, summary->quiet ? "only quiet denials" : "nothing denied");
	print_line(printer, STYLE_BOLD, "%s %s; %s", name, ending, denied);
	json_array_foreach (json_object_get(shown->json, "problems"), index, item) {
		AUTO_FREE char *text = text_inert(get_text(item, "text"));

		print_line(printer, STYLE_ALARM, "! Incomplete: %s", text);
	}
	json_array_foreach (summary->trips, index, item) {
		AUTO_FREE char *text = summary_describe_trip(item);

		print_line(printer, STYLE_ALARM, "! It %s", text);
	}
}

static void print_start(const json_t *run, struct printer *printer)
{
	AUTO_FREE char *caller = describe_caller(json_object_get(run, "by"));
	AUTO_FREE char *host = escaped_value(run, "host"), *origin = escaped_value(run, "origin");
	AUTO_FREE char *policy = escaped_value(run, "policy_name"), *text = NULL;

	if (json_is_null(json_object_get(run, "started")))
		return;
	text_append(&text, "%.19sZ", get_text(run, "started"));
	if (*host)
		text_append(&text, " on %s", host);
	if (json_is_object(json_object_get(run, "by")))
		text_append(&text, " by %s", caller);
	print_line(printer, STYLE_PLAIN, LABEL "%s", "Started", text);
	free(TAKE(text));
	text_append(&text, "%s%s", policy,
		    is(get_text(run, "mode"), "audit") ? ", in audit mode" : "");
	if (is(origin, "run"))
		text_append(&text, ", as uid %" PRIu64, get_number(run, "uid"));
	else
		text_append(&text, ", by %s",
			    is(origin, "container") ? "a container's hook" : origin);
	if (is(get_text(run, "workspace"), "keep") || is(get_text(run, "workspace"), "discard"))
		text_append(&text, ", with a layer to %s", get_text(run, "workspace"));
	print_line(printer, STYLE_PLAIN, LABEL "%s", "Policy", text);
}

static void print_labels(json_t *labels, struct printer *printer)
{
	AUTO_FREE char *text = NULL;
	const char *key;
	json_t *ignored;

	json_object_foreach (labels, key, ignored) {
		const char *suffix = strrchr(key, '_');
		AUTO_FREE char *name = text_inert(key), *value = escaped_value(labels, key);

		if (!is(suffix, "_base64") || !json_object_getn(labels, key, suffix - key))
			text_append(&text, "%s%s=%s", text ? " " : "", name, value);
	}
	if (text)
		print_line(printer, STYLE_PLAIN, LABEL "%s", "Labels", text);
}

static void print_resources(const json_t *resources, struct printer *printer)
{
	uint64_t kills = get_number(resources, "oom_kills");
	uint64_t forks = get_number(resources, "refused_forks");
	uint64_t peak = get_number(resources, "memory_peak_bytes");
	AUTO_FREE char *cpu = describe_duration(get_number(resources, "cpu_ms")), *text = NULL;

	if (!json_is_integer(json_object_get(resources, "cpu_ms")))
		return;
	text_append(&text, "%s of CPU", cpu);
	if (peak)
		text_append(&text, ", %.1f MiB at most", (double)peak / (1 << 20));
	if (kills)
		text_append(&text, ", %" PRIu64 " killed for memory", kills);
	if (forks)
		text_append(&text, ", %" PRIu64 " fork%s refused", forks, plural(forks));
	print_line(printer, STYLE_PLAIN, LABEL "%s", "Used", text);
}

static void print_head(const struct shown *shown, struct printer *printer)
{
	const json_t *run = shown->json, *verification = json_object_get(run, "verification");
	AUTO_FREE char *id = escaped_value(run, "sandbox_id");
	AUTO_FREE char *proof = text_inert(get_text(verification, "text"));

	printer->wraps = 2;
	print_outcome(shown, printer);
	printer->wraps = 0;
	print_line(printer, STYLE_PLAIN, LABEL "%s", "Id", id);
	print_start(run, printer);
	print_labels(json_object_get(run, "labels"), printer);
	print_resources(json_object_get(run, "resources"), printer);
	if (!is(get_text(verification, "state"), "failed"))
		print_line(printer, STYLE_PLAIN, LABEL "%s", "Record", proof);
}

/* A part of the screen below the tree, with its lines in order of interest. */
struct section {
	const char *label, *one, *several;
	const char *none;
	struct strings lines;
	size_t shown;
};

enum {
	HOSTS,
	SECRETS,
	FILES,
	SECTION_COUNT
};

static void list_connections(const json_t *run, bool local, struct strings *lines)
{
	const json_t *item;
	size_t index;

	json_array_foreach (json_object_get(run, "connections"), index, item) {
		AUTO_FREE char *target = escaped_value(item, "target");
		AUTO_FREE char *protocol = escaped_value(item, "protocol");
		AUTO_FREE char *times = times_text(get_number(item, "count"));
		const char *action = get_text(item, "action");
		bool outward = is(action, "connect") || is(action, "send");
		bool plain = is(protocol, "tcp") || is(protocol, "unix") || !*protocol;

		if (!is(action, "resolve") && local == json_is_true(json_object_get(item, "local")))
			VEC_PUSH(lines, xasprintf("%s%s%s%s%s",
						  outward              ? ""
						  : is(action, "bind") ? "bound to "
								       : "accepted from ",
						  plain ? "" : protocol, plain ? "" : "://", target,
						  times));
	}
}

/* A name alone can carry data out, so a lookup that led to no connection is worth a line. */
static void list_lookups(const json_t *run, struct strings *lines)
{
	const json_t *connections = json_object_get(run, "connections"), *item;
	AUTO(map_clear) struct map reached = { 0 };
	size_t index;

	json_array_foreach (connections, index, item)
		if (json_object_get(item, "address"))
			map_add(&reached, get_text(item, "target"),
				strcspn(get_text(item, "target"), ":"), 1);
	json_array_foreach (connections, index, item) {
		AUTO_FREE char *name = escaped_value(item, "target");

		if (is(get_text(item, "action"), "resolve") &&
		    !map_find_text(&reached, get_text(item, "target")))
			VEC_PUSH(lines, xasprintf("only looked up %s", name));
	}
}

static void list_hosts(const json_t *run, struct strings *lines)
{
	const json_t *item;
	size_t index;

	list_connections(run, false, lines);
	json_array_foreach (json_object_get(run, "requests"), index, item) {
		AUTO_FREE char *target = escaped_value(item, "target");
		AUTO_FREE char *times = times_text(get_number(item, "count"));

		if (!is(get_text(item, "verdict"), "denied"))
			VEC_PUSH(lines,
				 xasprintf("%s: status %" PRIu64 ", %" PRIu64 " bytes sent%s",
					   target, get_number(item, "status"),
					   get_number(item, "bytes_sent"), times));
	}
	list_lookups(run, lines);
	list_connections(run, true, lines);
}

static void list_secrets(const json_t *run, struct strings *lines)
{
	const json_t *item;
	size_t index;

	json_array_foreach (json_object_get(run, "secrets"), index, item) {
		AUTO_FREE char *name = escaped_value(item, "name");
		AUTO_FREE char *host = escaped_value(item, "host");
		AUTO_FREE char *times = times_text(get_number(item, "count"));

		VEC_PUSH(lines, xasprintf("%s, sent to %s%s", name, host, times));
	}
}

/* First what lies outside the working directory, then what was there before, then what is new. */
static void list_files(const json_t *run, struct strings *lines)
{
	const char *workdir = get_text(run, "workdir");
	const json_t *item;
	size_t index;

	for (int rank = 0; rank < 6; rank++) {
		bool passing = rank % 3 == 2;

		json_array_foreach (
			json_object_get(run, passing ? "maybe_changed_files" : "changed_files"),
			index, item) {
			bool unsure = json_object_get(item, "state_unsure");
			const char *change = passing  ? "created"
					     : unsure ? "changed"
						      : get_text(item, "change");
			bool inside = *workdir && path_is_within(get_text(item, "path"), workdir);
			const json_t *first = json_array_get(json_object_get(item, "actions"), 0);
			AUTO_FREE char *path = NULL;

			if (rank != 3 * inside + (passing ? 2 : is(change, "created")))
				continue;
			if (is(change, "modified") && is(json_string_value(first), "rename"))
				change = "moved to";
			path = escaped_value(item, "path");
			VEC_PUSH(lines,
				 xasprintf("%-9s %s%s%s", change, path,
					   is(get_text(item, "state"), "directory") ? "/" : "",
					   passing  ? " (and removed, at least once)"
					   : unsure ? " (replaced or removed)"
						    : ""));
		}
	}
}

static void print_section(const struct section *section, struct printer *printer)
{
	if (!section->lines.count)
		print_line(printer, STYLE_PLAIN, LABEL "%s", section->label, section->none);
	for (size_t i = 0; i < section->shown; i++)
		print_line(printer, STYLE_PLAIN, LABEL "%s", i ? "" : section->label,
			   section->lines.items[i]);
}

/* Gives each section a line in turn, and returns how many lines that took. */
static size_t widen(struct section *sections, size_t room)
{
	size_t taken = 0;

	for (size_t before = SIZE_MAX; before != taken;) {
		before = taken;
		for (struct section *each = sections; each < sections + SECTION_COUNT; each++)
			if (taken < room && each->shown < each->lines.count) {
				each->shown++;
				taken++;
			}
	}
	return taken;
}

static void add_left_out(char **text, uint64_t count, const char *one, const char *several)
{
	if (count)
		text_append(text, "%s%" PRIu64 " %s", *text ? ", " : "", count,
			    count == 1 ? one : several);
}

static void print_left_out(const struct shown *shown, struct tree_left_out tree,
			   const struct section *sections, struct printer *printer)
{
	const json_t *beyond = json_object_get(shown->json, "left_out");
	uint64_t others = get_number(beyond, "connections") + get_number(beyond, "requests") +
			  get_number(beyond, "secrets") + get_number(beyond, "files");
	AUTO_FREE char *id = escaped_value(shown->json, "sandbox_id"), *text = NULL;
	bool screen_helps = printer->cut || tree.denials || tree.processes;

	add_left_out(&text, tree.denials + get_number(beyond, "denials"), "denial", "denials");
	for (uint64_t rest = tree.actions; rest; rest &= rest - 1)
		text_append(&text, "%s%s%s", rest == tree.actions ? " (" : ", ",
			    action_name(__builtin_ctzll(rest)), rest & (rest - 1) ? "" : ")");
	add_left_out(&text, tree.processes + get_number(beyond, "processes"), "process",
		     "processes");
	for (const struct section *each = sections; each < sections + SECTION_COUNT; each++) {
		add_left_out(&text, each->lines.count - each->shown, each->one, each->several);
		screen_helps |= each->shown < each->lines.count;
	}
	add_left_out(&text, others, "other operation", "other operations");
	add_left_out(&text, shown->summary.quiet, "quiet denial", "quiet denials");
	if (!text && !screen_helps)
		return;
	printer->wraps = 1;
	print_line(printer, STYLE_PLAIN, LABEL "%s", "Left out", text ?: "parts of long lines");
	print_line(printer, STYLE_PLAIN, LABEL "bailiff %s %s", "See",
		   screen_helps ? "show --all" : "events --sandbox", id);
}

void show_print(const struct shown *shown, struct screen screen, FILE *out)
{
	const json_t *run = shown->json;
	const char *none = is_whole(run) ? "none" : "none recorded";
	struct section sections[SECTION_COUNT] = {
		[HOSTS] = { "Reached", "host or request", "hosts or requests", .none = none },
		[SECRETS] = { "Secrets", "secret", "secrets", .none = none },
		[FILES] = { "Changed", "file", "files",
			    .none = json_is_true(json_object_get(run, "files_recorded"))
					    ? none
					    : "not recorded, under audit.files: none" },
	};
	struct printer printer = { .screen = screen, .out = out }, trial = { .screen = screen };
	size_t room = SIZE_MAX / 2;
	struct tree_left_out left_out;

	list_hosts(run, &sections[HOSTS].lines);
	list_secrets(run, &sections[SECRETS].lines);
	list_files(run, &sections[FILES].lines);
	for (size_t i = 0; i < SECTION_COUNT; i++)
		sections[i].shown = MIN(sections[i].lines.count, 1);
	print_head(shown, &printer);
	if (screen.rows) {
		size_t used = printer.lines + OTHER_LINES + SECTION_COUNT;

		room = MAX(screen.rows, used + LEAST_TREE_LINES) - used;
	}
	/* The tree has first call on three quarters of the room, and the rest is shared out. */
	tree_print(shown, room - room / 4, &trial);
	room -= widen(sections, room - trial.lines);
	print_line(&printer, STYLE_PLAIN, "%s", "");
	if (trial.lines)
		print_line(&printer, STYLE_PLAIN, "Processes");
	else
		print_line(&printer, STYLE_PLAIN, "Processes: %s", none);
	left_out = tree_print(shown, room, &printer);
	print_line(&printer, STYLE_PLAIN, "%s", "");
	for (size_t i = 0; i < SECTION_COUNT; i++)
		print_section(&sections[i], &printer);
	print_left_out(shown, left_out, sections, &printer);
	for (size_t i = 0; i < SECTION_COUNT; i++)
		strings_clear(&sections[i].lines);
}
