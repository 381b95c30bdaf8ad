#include "reports/show/activity.h"

#include "base/file.h"
#include "base/map.h"
#include "base/text.h"
#include "event/render.h"
#include "event/started.h"
#include "policy/survey/visible_paths.h"
#include "reports/evidence/grants.h"
#include "reports/show/processes.h"
#include "reports/show/values.h"
#include "reports/summary/summary.h"

/* What was allowed of a path. */
enum change {
	CHANGE_MADE = 1 << 0,
	CHANGE_ARRIVED = 1 << 1, /* by a rename, which may have replaced an older file */
	CHANGE_GONE = 1 << 2,
	CHANGE_OTHER = 1 << 3,
};

struct row {
	json_t *json; /* what the first record gave; NULL until the caller fills that in */
	uint64_t count;
	uint64_t bytes_sent, bytes_received; /* of requests */
	unsigned changes, actions;           /* of files: enum change, and a bit for each action */
	bool is_new, gone, directory;        /* the first two by its first and its last change */
};

enum sort {
	SORT_ROUTINE,
	SORT_OUTWARD, /* it reaches beyond the host, or the working directory */
	SORT_LOOKUP,
	SORT_COUNT,
};

struct list {
	struct map rows;
	size_t sorted[SORT_COUNT];
	uint64_t left_out;
};

struct activity {
	size_t limit;
	struct list connections, requests, secrets, files, grants, programs;
	char *workdir;         /* or NULL */
	struct policy visible; /* only its visible paths are set */
	bool has_private_dirs, files_unrecorded;
};

struct activity *activity_new(size_t limit)
{
	struct activity *activity = xcalloc(1, sizeof(*activity));

	activity->limit = limit;
	return activity;
}

static void list_clear(struct list *list)
{
	struct row *row;

	MAP_EACH (row, &list->rows)
		json_decref(row->json);
	map_clear(&list->rows);
}

void activity_free(struct activity *activity)
{
	list_clear(&activity->connections);
	list_clear(&activity->requests);
	list_clear(&activity->secrets);
	list_clear(&activity->files);
	list_clear(&activity->grants);
	list_clear(&activity->programs);
	strings_clear(&activity->visible.visible_paths);
	free(activity->workdir);
	free(activity);
}

/*
 * Counts the operations in the key's row, and returns that, or NULL if there is no room. Each sort
 * of row has a tenth of the limit to itself, so that a flood of one sort hides no other.
 */
static struct row *count_in(struct list *list, size_t limit, enum sort sort, const char *key,
			    uint64_t count)
{
	struct row *row = map_find_text(&list->rows, key);

	if (!row && (map_count(&list->rows) < limit || list->sorted[sort] < limit / 10)) {
		row = map_add_text(&list->rows, key, sizeof(*row));
		list->sorted[sort]++;
	}
	*(row ? &row->count : &list->left_out) += count;
	return row;
}

static void add_grant(struct activity *activity, const char *rule)
{
	struct row *row = count_in(&activity->grants, activity->limit, SORT_ROUTINE, rule, 0);

	activity->grants.left_out += !row;
	if (row && !row->json)
		put_text(row->json = json_object(), "rule", rule);
}

static void use_grant(struct activity *activity, const char *rule, uint64_t count)
{
	struct row *row = rule ? map_find_text(&activity->grants.rows, rule) : NULL;

	if (row)
		row->count += count;
}

void activity_take_policy(struct activity *activity, const Bailiff__SandboxStart *start)
{
	AUTO(json_decref_auto) json_t *document = recorded_policy(start);
	AUTO(strings_clear) struct strings named = { 0 };

	activity->has_private_dirs = is(start_origin(start), "run");
	activity->files_unrecorded |= recorded_is(document, "audit.files", "none");
	for (size_t i = 0; i < start->n_vars && !activity->workdir; i++)
		if (is(start->vars[i]->key, "WORKDIR"))
			activity->workdir = field_text(start->vars[i]->value);
	if (!activity->visible.visible_paths.count)
		strings_add_fields(&activity->visible.visible_paths, start->kept, start->n_kept);
	/* These come first, since they matter most and a long policy may fill the list. */
	grants_list_named(document, &named);
	VEC_EACH (grant, &named)
		add_grant(activity, *grant);
	for (size_t i = 0; i < start->n_rules; i++)
		if (rule_is_grant(start->rules[i]))
			add_grant(activity, start->rules[i]);
}

static void put_first(json_t *object, const Bailiff__Event *event, uint64_t process)
{
	put_time(object, "time", event->time);
	if (process)
		put_number(object, "process", process);
}

static json_t *describe(const Bailiff__Event *event, const char *target, uint64_t process)
{
	json_t *object = json_object();

	put_text(object, "target", target);
	put_text(object, "verdict", verdict_name(event->verdict));
	put_text(object, "rule", event->rule);
	put_first(object, event, process);
	return object;
}

static enum sort sort_of_connection(const Bailiff__Event *event)
{
	AUTO_FREE char *address = field_text(event->target);

	if (event_type(event) == TYPE_DNS)
		return SORT_LOOKUP;
	return event_is(event, ACTION_BIND) || event_is(event, ACTION_ACCEPT) ||
			       is(event->protocol, "unix") || starts_with(address, "127.") ||
			       starts_with(address, "[::1]")
		       ? SORT_ROUTINE
		       : SORT_OUTWARD;
}

static enum novelty add_connection(struct activity *activity, const Bailiff__Event *event,
				   uint64_t process)
{
	AUTO_FREE char *target = event_named_target(event), *key = NULL;
	enum sort sort = sort_of_connection(event);
	struct row *row;

	/* The peer's port differs each time. */
	if (event_is(event, ACTION_ACCEPT) && strrchr(target, ':'))
		*strrchr(target, ':') = '\0';
	key = xasprintf("%s %s %d %d %s", event->action, event->protocol, event->verdict, sort,
			target);
	row = count_in(&activity->connections, activity->limit, sort, key, event->count);
	if (!row || row->json)
		return NOVELTY_NONE;
	row->json = describe(event, target, process);
	put_text(row->json, "action", event->action);
	put_text(row->json, "protocol", event->protocol);
	if (event->name.len)
		put_bytes(row->json, "address", event->target);
	if (sort == SORT_ROUTINE)
		json_object_set_new(row->json, "local", json_true());
	return sort == SORT_OUTWARD ? NOVELTY_NOTABLE : NOVELTY_ROUTINE;
}

static void add_secrets(struct activity *activity, const Bailiff__Event *event)
{
	AUTO_FREE char *names = xstrdup(event->http->secret), *host = field_text(event->name);

	for (char *rest = names, *name; (name = strsep(&rest, ","));) {
		AUTO_FREE char *key = xasprintf("%s,%s", name, host);
		AUTO_FREE char *grant = xasprintf("secrets: %s", name);
		struct row *row = count_in(&activity->secrets, activity->limit, SORT_ROUTINE, key,
					   event->count);

		use_grant(activity, grant, event->count);
		if (row && !row->json) {
			put_text(row->json = json_object(), "name", name);
			put_text(row->json, "host", host);
		}
	}
}

static bool add_request(struct activity *activity, const Bailiff__Event *event, uint64_t process)
{
	const Bailiff__Http *http = event->http;
	AUTO_FREE char *target = field_text(event->target);
	AUTO_FREE char *key =
		xasprintf("%d %u %s %s", event->verdict, http->status, http->secret, target);
	bool denied = event->verdict == BAILIFF__VERDICT__DENIED;
	struct row *row = count_in(&activity->requests, activity->limit,
				   denied ? SORT_ROUTINE : SORT_OUTWARD, key, event->count);

	if (*http->secret && !denied)
		add_secrets(activity, event);
	if (!row)
		return false;
	row->bytes_sent += http->bytes_sent * event->count;
	row->bytes_received += http->bytes_received * event->count;
	if (row->json)
		return false;
	row->json = describe(event, target, process);
	put_number(row->json, "status", http->status);
	put_text(row->json, "secret", http->secret);
	return true;
}

/* As in a result file, devices and what goes with the sandbox are no changed files. */
static bool is_hosts_file(const struct activity *activity, const char *path)
{
	if (path[0] != '/' || (path_is_within(path, "/dev") && !path_is_within(path, "/dev/shm")))
		return false;
	return path_holds_files(&activity->visible, path) ||
	       (!activity->has_private_dirs && path_is_private(&activity->visible, path));
}

/* Returns whether this is the first change to a path outside the working directory. */
static bool add_change(struct activity *activity, const Bailiff__Event *event,
		       ProtobufCBinaryData field, enum change change, uint64_t process)
{
	AUTO_FREE char *path = field_text(field);
	bool inside = activity->workdir && path_is_within(path, activity->workdir), first;
	struct row *row;

	if (!is_hosts_file(activity, path))
		return false;
	row = count_in(&activity->files, activity->limit, inside ? SORT_ROUTINE : SORT_OUTWARD,
		       path, event->count);
	if (!row)
		return false;
	first = !row->json;
	if (first) {
		put_text(row->json = json_object(), "path", path);
		put_first(row->json, event, process);
		row->is_new = change == CHANGE_MADE;
	}
	row->changes |= change;
	row->actions |= event_action(event) < ACTION_WATCH ? 1u << event_action(event) : 0;
	row->gone = change == CHANGE_GONE;
	row->directory |= event->directory;
	return first && !inside;
}

static bool add_file(struct activity *activity, const Bailiff__Event *event, uint64_t process)
{
	bool notable = false;

	switch (event_action(event)) {
	case ACTION_READ:
	case ACTION_LIST:
	case ACTION_WATCH:
		return false;
	case ACTION_CREATE:
		return add_change(activity, event, event->target, CHANGE_MADE, process);
	case ACTION_REMOVE:
		return add_change(activity, event, event->target, CHANGE_GONE, process);
	case ACTION_RENAME:
		notable = add_change(activity, event, event->target, CHANGE_GONE, process);
		return add_change(activity, event, event->destination, CHANGE_ARRIVED, process) ||
		       notable;
	case ACTION_LINK:
		notable = add_change(activity, event, event->destination, CHANGE_MADE, process);
		/* The source can now be written under its new name. */
		/* fall through */
	default:
		return (!is(event->rule, "own-stream") &&
			add_change(activity, event, event->target, CHANGE_OTHER, process)) ||
		       notable;
	}
}

static bool add_program(struct activity *activity, const Bailiff__Event *event)
{
	AUTO_FREE char *path =
		field_text(event->exec->script.len ? event->exec->script : event->target);
	const struct row *row =
		count_in(&activity->programs, activity->limit, SORT_ROUTINE, path, 1);

	return row && row->count == 1;
}

enum novelty activity_add(struct activity *activity, const Bailiff__Event *event, uint64_t process)
{
	enum event_type type = event_type(event);

	if (event->verdict == BAILIFF__VERDICT__ALLOWED) {
		AUTO_FREE char *grant = grant_used_by(event);

		use_grant(activity, grant, event->count);
	}
	if (event->http)
		return add_request(activity, event, process) ? NOVELTY_ROUTINE : NOVELTY_NONE;
	if (event->verdict == BAILIFF__VERDICT__DENIED || is(event->detail, DETAIL_REFUSED_FIRST))
		return NOVELTY_NONE;
	if (type == TYPE_DNS || (type == TYPE_NET && !event_is(event, ACTION_SOCKET)))
		return add_connection(activity, event, process);
	return (type == TYPE_FILE && add_file(activity, event, process)) ||
			       (event_starts_program(event) && add_program(activity, event))
		       ? NOVELTY_NOTABLE
		       : NOVELTY_NONE;
}

static void put_list(const struct list *list, const char *key, json_t *run, json_t *left_out)
{
	json_t *array = json_array();
	const struct row *row;

	MAP_EACH (row, &list->rows) {
		put_number(row->json, "count", row->count);
		json_array_append(array, row->json);
	}
	json_object_set_new(run, key, array);
	put_number(left_out, key, list->left_out);
}

static void put_files(const struct activity *activity, json_t *run)
{
	json_t *sure = json_array(), *maybe = json_array();
	const struct row *row;

	MAP_EACH (row, &activity->files.rows) {
		/* By default an action's repeats go unrecorded, so either may have come last. */
		bool unsure =
			row->changes & CHANGE_GONE && row->changes & (CHANGE_MADE | CHANGE_ARRIVED);
		json_t *actions = json_array();

		put_text(row->json, "change",
			 row->gone     ? "removed"
			 : row->is_new ? "created"
				       : "modified");
		put_text(row->json, "state",
			 row->gone        ? "removed"
			 : row->directory ? "directory"
					  : "file");
		for (enum action action = 0; action < ACTION_WATCH; action++)
			if (row->actions & 1u << action)
				json_array_append_new(actions, json_string(action_name(action)));
		json_object_set_new(row->json, "actions", actions);
		if (unsure)
			json_object_set_new(row->json, "state_unsure", json_true());
		json_array_append(unsure && row->is_new ? maybe : sure, row->json);
	}
	json_object_set_new(run, "changed_files", sure);
	json_object_set_new(run, "maybe_changed_files", maybe);
	json_object_set_new(run, "files_recorded", json_boolean(!activity->files_unrecorded));
}

static void put_grants(const struct activity *activity, json_t *run)
{
	json_t *array = json_array();
	const struct row *row;

	MAP_EACH (row, &activity->grants.rows) {
		const char *rule = map_key(row);

		if (!row->count && activity->files_unrecorded &&
		    (starts_with(rule, "files.") || starts_with(rule, "exec.")))
			json_object_set_new(row->json, "uses", json_null());
		else
			put_number(row->json, "uses", row->count);
		json_array_append(array, row->json);
	}
	json_object_set_new(run, "grants", array);
}

void activity_finish(struct activity *activity, json_t *run, json_t *left_out)
{
	const struct row *row;

	put_list(&activity->connections, "connections", run, left_out);
	put_list(&activity->requests, "requests", run, left_out);
	MAP_EACH (row, &activity->requests.rows) {
		put_number(row->json, "bytes_sent", row->bytes_sent);
		put_number(row->json, "bytes_received", row->bytes_received);
	}
	put_list(&activity->secrets, "secrets", run, left_out);
	put_files(activity, run);
	put_number(left_out, "files", activity->files.left_out);
	put_grants(activity, run);
	put_number(left_out, "grants", activity->grants.left_out);
}
