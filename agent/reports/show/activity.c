#include "reports/show/activity.h"

#include "base/file.h"
#include "base/map.h"
#include "base/text.h"
#include "event/render.h"
#include "event/started.h"
#include "policy/survey/visible_paths.h"
#include "reports/evidence/grants.h"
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
	bool gone, directory;
};

struct list {
	struct map rows;
	uint64_t left_out;
};

struct activity {
	size_t limit;
	struct list connections, requests, secrets, files, grants;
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
	strings_clear(&activity->visible.visible_paths);
	free(activity->workdir);
	free(activity);
}

/* Counts the operations in the key's row, and returns that, or NULL if the list is full. */
static struct row *count_in(struct list *list, size_t limit, const char *key, uint64_t count)
{
	struct row *row = map_count(&list->rows) < limit
				  ? map_add_text(&list->rows, key, sizeof(*row))
				  : map_find_text(&list->rows, key);

	*(row ? &row->count : &list->left_out) += count;
	return row;
}

/* A flood of the routine leaves some room for what is not. */
static size_t room_for(const struct activity *activity, bool routine)
{
	return activity->limit + (routine ? 0 : activity->limit / 10);
}

static void add_grant(struct activity *activity, const char *rule)
{
	struct row *row = count_in(&activity->grants, activity->limit, rule, 0);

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

static bool add_connection(struct activity *activity, const Bailiff__Event *event, uint64_t process)
{
	AUTO_FREE char *target = event_named_target(event), *key = NULL;
	struct row *row;

	/* The peer's port differs each time. */
	if (event_is(event, ACTION_ACCEPT) && strrchr(target, ':'))
		*strrchr(target, ':') = '\0';
	key = xasprintf("%s %s %d %s", event->action, event->protocol, event->verdict, target);
	row = count_in(&activity->connections, room_for(activity, event_type(event) == TYPE_DNS),
		       key, event->count);
	if (!row || row->json)
		return false;
	row->json = describe(event, target, process);
	put_text(row->json, "action", event->action);
	put_text(row->json, "protocol", event->protocol);
	if (event->name.len)
		put_bytes(row->json, "address", event->target);
	return true;
}

static void add_secrets(struct activity *activity, const Bailiff__Event *event)
{
	AUTO_FREE char *names = xstrdup(event->http->secret), *host = field_text(event->name);

	for (char *rest = names, *name; (name = strsep(&rest, ","));) {
		AUTO_FREE char *key = xasprintf("%s,%s", name, host);
		AUTO_FREE char *grant = xasprintf("secrets: %s", name);
		struct row *row = count_in(&activity->secrets, activity->limit, key, event->count);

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
	struct row *row = count_in(&activity->requests, activity->limit, key, event->count);

	if (*http->secret && event->verdict != BAILIFF__VERDICT__DENIED)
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

static void add_change(struct activity *activity, const Bailiff__Event *event,
		       ProtobufCBinaryData field, enum change change, uint64_t process)
{
	AUTO_FREE char *path = field_text(field);
	bool routine = activity->workdir && path_is_within(path, activity->workdir);
	struct row *row = is_hosts_file(activity, path)
				  ? count_in(&activity->files, room_for(activity, routine), path,
					     event->count)
				  : NULL;

	if (!row)
		return;
	if (!row->json) {
		put_text(row->json = json_object(), "path", path);
		put_first(row->json, event, process);
	}
	row->changes |= change;
	row->actions |= event_action(event) < ACTION_WATCH ? 1u << event_action(event) : 0;
	row->gone = change == CHANGE_GONE;
	row->directory |= event->directory;
}

static void add_file(struct activity *activity, const Bailiff__Event *event, uint64_t process)
{
	switch (event_action(event)) {
	case ACTION_READ:
	case ACTION_LIST:
	case ACTION_WATCH:
		break;
	case ACTION_CREATE:
		add_change(activity, event, event->target, CHANGE_MADE, process);
		break;
	case ACTION_REMOVE:
		add_change(activity, event, event->target, CHANGE_GONE, process);
		break;
	case ACTION_RENAME:
		add_change(activity, event, event->target, CHANGE_GONE, process);
		add_change(activity, event, event->destination, CHANGE_ARRIVED, process);
		break;
	case ACTION_LINK:
		add_change(activity, event, event->destination, CHANGE_MADE, process);
		/* The source can now be written under its new name. */
		/* fall through */
	default:
		if (!is(event->rule, "own-stream"))
			add_change(activity, event, event->target, CHANGE_OTHER, process);
	}
}

bool activity_add(struct activity *activity, const Bailiff__Event *event, uint64_t process)
{
	enum event_type type = event_type(event);

	if (event->verdict == BAILIFF__VERDICT__ALLOWED) {
		AUTO_FREE char *grant = grant_used_by(event);

		use_grant(activity, grant, event->count);
	}
	if (event->http)
		return add_request(activity, event, process);
	if (event->verdict == BAILIFF__VERDICT__DENIED || is(event->detail, DETAIL_REFUSED_FIRST))
		return false;
	if (type == TYPE_FILE)
		add_file(activity, event, process);
	return (type == TYPE_DNS || (type == TYPE_NET && !event_is(event, ACTION_SOCKET))) &&
	       add_connection(activity, event, process);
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
		json_t *actions = json_array();

		put_text(row->json, "change",
			 row->gone                    ? "removed"
			 : row->changes & CHANGE_MADE ? "created"
						      : "modified");
		put_text(row->json, "state",
			 row->gone        ? "removed"
			 : row->directory ? "directory"
					  : "file");
		for (enum action action = 0; action < ACTION_WATCH; action++)
			if (row->actions & 1u << action)
				json_array_append_new(actions, json_string(action_name(action)));
		json_object_set_new(row->json, "actions", actions);
		/* By default an action's repeats go unrecorded, so either may have come last. */
		json_array_append(row->changes & CHANGE_GONE &&
						  row->changes & (CHANGE_MADE | CHANGE_ARRIVED)
					  ? maybe
					  : sure,
				  row->json);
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
