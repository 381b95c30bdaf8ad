#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "event/fields.h"
#include "event/keys.h"
#include "event/render.h"
#include "event/totals.h"

const char *verdict_name(Bailiff__Verdict verdict)
{
	switch (verdict) {
	case BAILIFF__VERDICT__NO_VERDICT:
		return "";
	case BAILIFF__VERDICT__ALLOWED:
		return "allowed";
	case BAILIFF__VERDICT__DENIED:
		return "denied";
	case BAILIFF__VERDICT__WOULD_DENY:
		return "would-deny";
	default:
		return "unknown";
	}
}

/* These setters leave out a key whose value is empty. Numbers are always set. */
static void set_bytes(json_t *object, const char *key, ProtobufCBinaryData value)
{
	if (value.len)
		json_set_bytes(object, key, value.data, value.len);
}

/* protobuf-c does not check that a string is UTF-8. */
static void set_string(json_t *object, const char *key, const char *value)
{
	if (value && *value)
		json_set_bytes(object, key, value, strlen(value));
}

static void set_hex(json_t *object, const char *key, ProtobufCBinaryData value)
{
	AUTO_FREE char *hex = text_hex(value.data, value.len);

	set_string(object, key, hex);
}

static json_t *number(uint64_t value)
{
	return json_integer(value > INT64_MAX ? INT64_MAX : (json_int_t)value);
}

static void set_number(json_t *object, const char *key, uint64_t value)
{
	json_object_set_new_nocheck(object, key, number(value));
}

static void set_flag(json_t *object, const char *key, bool value)
{
	if (value)
		json_object_set_new_nocheck(object, key, json_true());
}

static void set_list(json_t *object, const char *key, const ProtobufCBinaryData *items,
		     size_t count)
{
	AUTO_FREE char *exact_key = NULL;
	json_t *list = json_array();
	bool valid = true;

	for (size_t i = 0; i < count; i++) {
		json_array_append_new(list, json_text(items[i].data, items[i].len));
		valid = valid && utf8_valid(items[i].data, items[i].len);
	}
	json_object_set_new(object, key, list);
	if (valid)
		return;
	exact_key = xasprintf("%s_base64", key);
	list = json_array();
	for (size_t i = 0; i < count; i++)
		json_array_append_new(list, json_base64(items[i].data, items[i].len));
	json_object_set_new(object, exact_key, list);
}

static void set_words(json_t *object, const char *key, char *const *words, size_t count)
{
	AUTO_FREE ProtobufCBinaryData *fields =
		fields_of(&(struct strings){ .items = (char **)words, .count = count });

	if (count)
		set_list(object, key, fields, count);
}

/* Escapes a JSON key that is not UTF-8. Unlike a value, it cannot get a _base64 companion. */
static char *as_key(const char *text)
{
	return utf8_valid(text, strlen(text)) ? xstrdup(text) : text_escape(text, strlen(text));
}

static void set_pairs(json_t *object, const char *key, Bailiff__Pair *const *pairs, size_t count)
{
	json_t *map = json_object();

	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *name = as_key(pairs[i]->key);

		json_set_bytes(map, name, pairs[i]->value.data, pairs[i]->value.len);
	}
	json_object_set_new(object, key, map);
}

static void add_exec(json_t *object, const Bailiff__Exec *exec)
{
	set_list(object, "args", exec->args, exec->n_args);
	set_flag(object, "args_truncated", exec->args_truncated);
	set_bytes(object, "script", exec->script);
	set_bytes(object, "interpreter", exec->interpreter);
	set_hex(object, "sha256", exec->sha256);
	set_flag(object, "sha256_unreliable", exec->sha256_unreliable);
}

static void add_http(json_t *object, const Bailiff__Http *http)
{
	set_number(object, "status", http->status);
	set_number(object, "bytes_sent", http->bytes_sent);
	set_number(object, "bytes_received", http->bytes_received);
	set_string(object, "secret", http->secret);
}

static void set_policy(json_t *object, ProtobufCBinaryData text)
{
	json_t *policy = json_loadb((const char *)text.data, text.len, JSON_ALLOW_NUL, NULL);

	if (policy)
		json_object_set_new(object, "policy", policy);
	else
		set_bytes(object, "policy", text);
}

/* A reload's own policy does not show these, and their records may have been dropped. */
static void add_command_tools(json_t *object, const Bailiff__SandboxStart *start)
{
	AUTO(json_decref_auto) json_t *list = json_array();

	for (size_t i = 0; i < start->n_tools; i++) {
		json_t *tool = start->tools[i]->policy.len ? json_object() : NULL;

		if (!tool)
			continue;
		set_string(tool, "name", start->tools[i]->name);
		set_policy(tool, start->tools[i]->policy);
		json_array_append_new(list, tool);
	}
	if (json_array_size(list))
		json_object_set(object, "command_tools", list);
}

static void add_caller(json_t *record, const Bailiff__Caller *caller)
{
	json_t *object = caller ? json_object() : NULL;

	if (!object)
		return;
	set_number(object, "uid", caller->uid);
	set_bytes(object, "user", caller->user);
	set_bytes(object, "login", caller->login);
	set_bytes(object, "job", caller->job);
	set_bytes(object, "pod", caller->pod);
	json_object_set_new(record, "by", object);
}

static void add_accepted(json_t *record, const Bailiff__Accepted *accepted)
{
	json_t *object = json_object();

	set_string(object, "sandbox_id", accepted->sandbox_id);
	set_words(object, "controls", accepted->controls, accepted->n_controls);
	json_object_set_new(record, "accepted", object);
}

static json_t *limit_json(uint64_t value)
{
	return value ? number(value) : json_null();
}

json_t *limits_json(const Bailiff__RecordedLimits *limits)
{
	return json_pack("{so so so so so so}", "memory_bytes", limit_json(limits->memory_bytes),
			 "tmp_bytes", limit_json(limits->tmp_bytes), "disk_bytes",
			 limit_json(limits->disk_bytes), "pids", limit_json(limits->pids),
			 "millicpus", limit_json(limits->millicpus), "timeout_ms",
			 limit_json(limits->timeout_ms));
}

json_t *resources_json(const Bailiff__Resources *used)
{
	return json_pack("{so? so? so? so?}", "cpu_ms", used ? number(used->cpu_ms) : NULL,
			 "memory_peak_bytes", used ? number(used->memory_peak_bytes) : NULL,
			 "oom_kills", used ? number(used->oom_kills) : NULL, "refused_forks",
			 used ? number(used->refused_forks) : NULL);
}

static void add_start(json_t *object, const Bailiff__SandboxStart *start)
{
	set_string(object, "policy_name", start->policy_name);
	set_string(object, "mode", start->mode);
	set_policy(object, start->policy);
	add_command_tools(object, start);
	set_pairs(object, "labels", start->labels, start->n_labels);
	set_pairs(object, "vars", start->vars, start->n_vars);
	set_list(object, "command", start->command, start->n_command);
	set_number(object, "pid", start->pid);
	set_number(object, "uid", start->uid);
	set_number(object, "gid", start->gid);
	set_bytes(object, "cgroup", start->cgroup);
	set_pairs(object, "namespaces", start->namespaces, start->n_namespaces);
	set_string(object, "origin", start->origin);
	set_words(object, "given_vars", start->given_vars, start->n_given_vars);
	set_words(object, "not_applied", start->not_applied, start->n_not_applied);
	if (start->n_held_open)
		set_list(object, "held_open", start->held_open, start->n_held_open);
	set_words(object, "resolvers", start->resolvers, start->n_resolvers);
	set_words(object, "search", start->search, start->n_search);
	if (start->cgroup_id)
		set_number(object, "cgroup_id", start->cgroup_id);
	if (start->n_kept)
		set_list(object, "kept", start->kept, start->n_kept);
	if (start->table) {
		AUTO_FREE char *table = text_hex(&start->table, sizeof(start->table));

		set_string(object, "table", table);
	}
	set_string(object, "host", start->host);
	set_string(object, "proxy", start->proxy);
	set_hex(object, "template_digest", start->template_digest);
	set_words(object, "credentials", start->credentials, start->n_credentials);
	if (start->live)
		set_number(object, "live", start->live);
	if (start->boot_time)
		set_string(object, "boot_time",
			   time_format(start->boot_time, 3, (char[TIME_TEXT_SIZE]){ 0 }));
	add_caller(object, start->caller);
	set_flag(object, "attest", start->attest);
	if (start->limits)
		json_object_set_new(object, "limits", limits_json(start->limits));
	set_string(object, "probed_in", start->probed_in);
	set_hex(object, "live_digest", start->live_digest);
}

void event_json_add_labels(json_t *record, const Bailiff__SandboxStart *start)
{
	if (start->n_labels)
		set_pairs(record, "labels", start->labels, start->n_labels);
}

json_t *totals_json(const Bailiff__Totals *totals)
{
	json_t *sums = json_object();

	set_number(sums, "allowed", totals->allowed);
	set_number(sums, "denied", totals->denied);
	set_number(sums, "would_deny", totals->would_deny);
	set_number(sums, "quiet", totals->quiet);
	set_number(sums, "lost", totals->lost);
	if (totals->probed)
		set_number(sums, "probed", totals->probed);
	if (totals->gaps)
		set_number(sums, "gaps", totals->gaps);
	if (totals->trips)
		set_number(sums, "trips", __builtin_popcount(totals->trips));
	set_string(sums, "tripped", totals_tripped(totals));
	return sums;
}

static void add_totals(json_t *object, const Bailiff__Totals *totals)
{
	json_t *hits = json_object();

	for (size_t i = 0; i < totals->n_hits; i++) {
		AUTO_FREE char *rule = as_key(totals->hits[i]->rule);

		set_number(hits, rule, totals->hits[i]->count);
	}
	json_object_set_new(object, "totals", totals_json(totals));
	json_object_set_new(object, "hits", hits);
}

static void add_end(json_t *object, const Bailiff__SandboxEnd *end)
{
	set_string(object, "cause", end->cause);
	json_object_set_new(object, "status", json_integer(end->status));
	if (end->totals)
		add_totals(object, end->totals);
	set_hex(object, "records_digest", end->records_digest);
	add_caller(object, end->caller);
	if (end->resources)
		json_object_set_new(object, "resources", resources_json(end->resources));
}

static void add_agent(json_t *object, const Bailiff__AgentInfo *agent)
{
	set_string(object, "version", agent->version);
	set_string(object, "kernel", agent->kernel);
	set_string(object, "host", agent->host);
	set_string(object, "boot_id", agent->boot_id);
	set_number(object, "pid", agent->pid);
	set_words(object, "hooks", agent->hooks, agent->n_hooks);
	set_string(object, "method", agent->method);
	set_hex(object, "sha256", agent->sha256);
}

/* Nested in its own object, so that its verdict is not mistaken for one on the workload. */
static json_t *probe_json(const Bailiff__Probe *probe)
{
	json_t *object = json_object();

	if (probe->pid || !*probe->trial)
		set_number(object, "pid", probe->pid);
	set_string(object, "operation", probe->operation);
	set_string(object, "verdict", verdict_name(probe->verdict));
	set_string(object, "trial", probe->trial);
	set_string(object, "area", probe->area);
	set_string(object, "expected", verdict_name(probe->expected));
	if (*probe->trial || probe->error)
		json_object_set_new(object, "error", json_integer(probe->error));
	if (probe->event_seq)
		set_number(object, "event_seq", probe->event_seq);
	set_string(object, "outcome", probe->outcome);
	return object;
}

static void add_shared_probe(json_t *record, const Bailiff__SharedProbe *shared)
{
	json_t *object = json_object(), *results = json_array();

	for (size_t i = 0; i < shared->n_results; i++)
		json_array_append_new(results, probe_json(shared->results[i]));
	set_string(object, "sandbox", shared->sandbox);
	set_string(object, "sandbox_id", shared->sandbox_id);
	set_hex(object, "template_digest", shared->template_digest);
	set_string(object, "time", time_format(shared->time, 9, (char[TIME_TEXT_SIZE]){ 0 }));
	json_object_set_new(object, "results", results);
	json_object_set_new(record, "shared_probe", object);
}

static void add_trip(json_t *record, const Bailiff__Trip *trip)
{
	json_t *object = json_object();

	set_string(object, "then", trip->then);
	json_object_set_new(object, "enforced", json_boolean(!trip->audit));
	set_string(object, "type", trip->type);
	set_string(object, "action", trip->action);
	json_object_set_new(record, "trip", object);
}

static void add_applied(json_t *record, const Bailiff__Applied *applied)
{
	json_t *object = json_object();

	set_string(object, "sandbox", applied->sandbox);
	set_string(object, "sandbox_id", applied->sandbox_id);
	set_number(object, "uid", applied->uid);
	set_number(object, "changes", applied->changes);
	set_list(object, "paths", applied->paths, applied->n_paths);
	json_object_set_new(record, "applied", object);
}

static void add_files(json_t *record, const Bailiff__Files *files)
{
	json_t *object = json_object(), *items = json_array();

	for (size_t i = 0; i < files->n_items; i++) {
		json_t *item = json_object();

		set_bytes(item, "path", files->items[i]->path);
		set_string(item, "role", files->items[i]->role);
		set_hex(item, "sha256", files->items[i]->sha256);
		set_flag(item, "changed", files->items[i]->changed);
		set_string(item, "detail", files->items[i]->detail);
		json_array_append_new(items, item);
	}
	set_number(object, "part", files->part);
	set_flag(object, "last", files->last);
	set_flag(object, "in_layer", files->in_layer);
	set_string(object, "problem", files->problem);
	json_object_set_new(object, "items", items);
	json_object_set_new(record, "files", object);
}

static json_t *usage_json(Bailiff__Share *const *usage, size_t count)
{
	json_t *list = json_array();

	for (size_t i = 0; i < count; i++) {
		json_t *object = json_object();

		set_string(object, "sandbox", usage[i]->sandbox);
		set_string(object, "sandbox_id", usage[i]->sandbox_id);
		set_number(object, "records", usage[i]->records);
		set_number(object, "bytes", usage[i]->bytes);
		json_array_append_new(list, object);
	}
	return list;
}

static void add_retention(json_t *object, const Bailiff__Retention *retention)
{
	char time[TIME_TEXT_SIZE];

	json_object_set_new(object, "dropped",
			    usage_json(retention->dropped, retention->n_dropped));
	set_flag(object, "incomplete", retention->incomplete);
	if (retention->latest)
		set_string(object, "latest", time_format(retention->latest, 9, time));
	json_object_set_new(object, "largest",
			    usage_json(retention->largest, retention->n_largest));
	set_number(object, "bytes", retention->bytes);
}

void event_json_add_parts(json_t *object, const Bailiff__Event *event)
{
	if (event->exec)
		add_exec(object, event->exec);
	if (event->http)
		add_http(object, event->http);
	if (event->start)
		add_start(object, event->start);
	if (event->added_tool) {
		set_string(object, "within", event->added_tool->within);
		set_policy(object, event->added_tool->policy);
	}
	if (event->end)
		add_end(object, event->end);
	if (event->agent)
		add_agent(object, event->agent);
	if (event->probe)
		json_object_set_new(object, "probe", probe_json(event->probe));
	if (event->shared_probe)
		add_shared_probe(object, event->shared_probe);
	if (event->trip)
		add_trip(object, event->trip);
	if (event->applied)
		add_applied(object, event->applied);
	if (event->accepted)
		add_accepted(object, event->accepted);
	add_caller(object, event->caller);
	if (event->files)
		add_files(object, event->files);
	if (event->retention)
		add_retention(object, event->retention);
}

json_t *event_json(const Bailiff__Event *event, const char *log_id)
{
	json_t *object = json_object();
	struct event_keys keys;

	event_keys_list(event, log_id, &keys);
	for (const struct event_key *key = keys.items; key < keys.items + keys.count; key++) {
		if (key->kind == KEY_TEXT)
			json_set_bytes(object, key->name, key->bytes.data, key->bytes.len);
		else if (key->kind == KEY_HEX)
			set_hex(object, key->name, key->bytes);
		else if (key->kind == KEY_NUMBER)
			set_number(object, key->name, key->number);
		else if (key->kind == KEY_FLAG)
			set_flag(object, key->name, true);
		else
			set_words(object, key->name, key->words, key->number);
	}
	event_json_add_parts(object, event);
	return object;
}
