#include "daemon/saved.h"

#include <fcntl.h>

#include "control/control.h"
#include "control/rules.h"
#include "daemon/install.h"
#include "event/fields.h"
#include "host/cgroup.h"
#include "policy/tools.h"

#define SAVED_VERSION 1
#define PREFIX RUN_DIR "/sandbox-"
/* All that the first release saved: an attached workload's /etc/hosts. */
#define HOSTS_PREFIX RUN_DIR "/hosts-"

char *saved_path(const char *id)
{
	return xasprintf(PREFIX "%s", id);
}

int saved_replace(const char *path, const void *bytes, size_t size, struct error *err)
{
	AUTO_FREE char *draft = xasprintf("%s.new", path);
	AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd >= 0 && write_all(fd, bytes, size) == 0 && rename(draft, path) == 0)
		return 0;
	error_set_errno(err, "cannot write %s", path);
	unlink(draft);
	return -1;
}

int saved_write(const struct entry *entry, Bailiff__Rules *rules, struct error *err)
{
	AUTO_FREE char *path = saved_path(entry->id);
	AUTO_FREE ProtobufCBinaryData *secrets = fields_of(&entry->secrets);
	Bailiff__SavedSandbox saved = BAILIFF__SAVED_SANDBOX__INIT;
	AUTO_FREE uint8_t *bytes = NULL;

	saved.version = SAVED_VERSION;
	saved.start = entry->start;
	saved.rules = rules;
	saved.volumes = entry->volumes;
	saved.failed_trials = entry->failed_trials;
	saved.breached = entry->breached;
	saved.secrets = secrets;
	saved.n_secrets = entry->secrets.count;
	saved.hosts = field_of(entry->hosts);
	saved.resolv_conf = field_of(entry->resolv_conf);
	saved.follow_host = entry->follows_host;
	saved.resolv_conf_source = field_of(entry->mounted[NAME_FILE_RESOLV_CONF].source);
	saved.hosts_source = field_of(entry->mounted[NAME_FILE_HOSTS].source);
	bytes = xcalloc(bailiff__saved_sandbox__get_packed_size(&saved), 1);
	return saved_replace(path, bytes, bailiff__saved_sandbox__pack(&saved, bytes), err);
}

int saved_read(const char *path, Bailiff__SavedSandbox **out, struct error *err)
{
	AUTO_MESSAGE Bailiff__SavedSandbox *saved = NULL;
	AUTO_FREE char *bytes = NULL;
	size_t size;

	if (file_read(AT_FDCWD, path, CONTROL_SIZE_LIMIT, &bytes, &size, err) < 0)
		return -1;
	saved = bailiff__saved_sandbox__unpack(NULL, size, (uint8_t *)bytes);
	if (saved && saved->version != SAVED_VERSION)
		return fail(err, "%s has the unknown version %u", path, saved->version);
	if (!saved || !saved->start || !saved->start->start)
		return fail(err, "%s is malformed", path);
	*out = TAKE(saved);
	return 0;
}

int saved_update(const struct entry *entry, struct error *err)
{
	AUTO_MESSAGE Bailiff__SavedSandbox *saved = NULL;
	AUTO_FREE char *path = saved_path(entry->id);

	return saved_read(path, &saved, err) < 0 ? -1 : saved_write(entry, saved->rules, err);
}

static char *text_or_null(ProtobufCBinaryData field)
{
	return field.len ? field_text(field) : NULL;
}

void saved_restore(const Bailiff__SavedSandbox *saved, struct entry *entry)
{
	entry->start = event_copy(saved->start);
	entry->hosts = field_text(saved->hosts);
	entry->resolv_conf = text_or_null(saved->resolv_conf);
	entry->follows_host = saved->follow_host;
	entry->failed_trials = saved->failed_trials;
	entry->breached = saved->breached;
	entry->volumes = saved->volumes ? message_copy(&saved->volumes->base) : NULL;
	entry->mounted[NAME_FILE_RESOLV_CONF].source = text_or_null(saved->resolv_conf_source);
	entry->mounted[NAME_FILE_HOSTS].source = text_or_null(saved->hosts_source);
	for (size_t i = 0; i < saved->n_secrets; i++)
		VEC_PUSH(&entry->secrets, field_text(saved->secrets[i]));
}

bool saved_has_cgroup(uint64_t cgroup)
{
	AUTO(strings_clear) struct strings paths = { 0 };
	struct error ignored;

	file_glob(PREFIX "*", &paths);
	VEC_EACH (path, &paths) {
		AUTO_MESSAGE Bailiff__SavedSandbox *saved = NULL;

		if (saved_read(*path, &saved, &ignored) == 0 &&
		    saved->start->start->cgroup_id == cgroup)
			return true;
	}
	return false;
}

void saved_read_hosts(struct entry *entry)
{
	AUTO_FREE char *path = xasprintf(HOSTS_PREFIX "%s", entry->id);
	struct error ignored;
	size_t size;

	file_read(AT_FDCWD, path, CONTROL_SIZE_LIMIT, &entry->hosts, &size, &ignored);
}

static bool are_understood(Bailiff__Rule *const *rules, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (rules[i]->base.n_unknown_fields)
			return false;
	return true;
}

/* A field that a later build added may take access away. */
static bool is_understood(const Bailiff__Rules *rules)
{
	for (size_t i = 0; i < rules->n_tools; i++)
		if (rules->tools[i]->base.n_unknown_fields ||
		    !are_understood(rules->tools[i]->rules, rules->tools[i]->n_rules))
			return false;
	return !rules->base.n_unknown_fields && are_understood(rules->rules, rules->n_rules);
}

static const char *tool_with_table(const Bailiff__Rules *rules, uint64_t table)
{
	for (size_t i = 0; i < rules->n_tools; i++)
		if (rules->tools[i]->table == table)
			return rules->tools[i]->name;
	return NULL;
}

/* The table must match too, since an agent may have stopped in the middle of a reload. */
static Bailiff__SavedSandbox *find_rules(const struct sandbox *sandbox, uint64_t table)
{
	AUTO(strings_clear) struct strings paths = { 0 };
	struct error ignored;

	file_glob(PREFIX "*", &paths);
	VEC_EACH (path, &paths) {
		AUTO_MESSAGE Bailiff__SavedSandbox *saved = NULL;

		if (saved_read(*path, &saved, &ignored) == 0 && saved->rules &&
		    saved->start->start->cgroup_id == sandbox->cgroup &&
		    (saved->start->start->table == table || tool_with_table(saved->rules, table)))
			return TAKE(saved);
	}
	return NULL;
}

int saved_compile(const struct sandbox *sandbox, uint64_t table, struct tables **out,
		  struct error *err)
{
	AUTO_MESSAGE Bailiff__SavedSandbox *saved = find_rules(sandbox, table);
	const char *tool = saved ? tool_with_table(saved->rules, table) : NULL;
	AUTO(policy_free_auto) struct policy *policy = NULL;
	AUTO_FREE char *cgroup = NULL;

	if (!saved)
		error_set(err, 0, "its table has another format, and its rules were not saved");
	else if (!is_understood(saved->rules))
		error_set(err, 0, "it has rules that this build does not know");
	else if (rules_to_policy(saved->rules, &policy, err) == 0 &&
		 install_compile(saved->start->start,
				 tool ? policy_find_tool(policy, tool)->policy : policy, out,
				 err) == 0)
		return 0;
	cgroup = cgroup_path_of(sandbox->cgroup);
	return add_context(err, "the policy of %s cannot be reproduced",
			   cgroup ? cgroup : "a cgroup that has gone");
}

/* The agent also removes a sandbox's socket, since its `run` may have been killed. */
static const char *const prefixes[] = { PREFIX, HOSTS_PREFIX, EXEC_SOCKET_PREFIX,
					SAVED_GATEWAY_PREFIX, SAVED_COUNTS_PREFIX };

void saved_remove(const char *id)
{
	for (size_t i = 0; i < COUNT(prefixes); i++) {
		AUTO_FREE char *path = xasprintf("%s%s", prefixes[i], id);

		unlink(path);
	}
}

void saved_sweep(const struct registry *registry)
{
	for (size_t i = 0; i < COUNT(prefixes); i++) {
		AUTO_FREE char *pattern = xasprintf("%s*", prefixes[i]);
		AUTO(strings_clear) struct strings paths = { 0 };

		file_glob(pattern, &paths);
		VEC_EACH (path, &paths)
			if (!registry_find(registry, *path + strlen(prefixes[i])))
				unlink(*path);
	}
}
