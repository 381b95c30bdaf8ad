/* Reads what is not a rule: process, env, limits, workspace and audit. */
#include "policy/load/settings.h"

#include <ctype.h>
#include <string.h>
#include <sys/capability.h>

#include "policy/load/sections.h"
#include "policy/syscalls.h"
#include "policy/trips.h"

#define ENV_NAME_LIMIT 255

/* The bounds are the kernel's where it has any. The least sizes catch a forgotten unit. */
const struct limit_key limit_keys[LIMIT_KEY_COUNT] = {
	{ "memory", QUANTITY_BYTES, offsetof(struct limits, memory_bytes), 1 << 20, 1ull << 50 },
	{ "pids", QUANTITY_COUNT, offsetof(struct limits, pids), 1, 4 << 20 },
	{ "cpus", QUANTITY_THOUSANDTHS, offsetof(struct limits, cpu_thousandths), 10, 8192000 },
	{ "tmp", QUANTITY_BYTES, offsetof(struct limits, tmp_bytes), 4 << 10, 1ull << 50 },
	{ "disk", QUANTITY_BYTES, offsetof(struct limits, disk_bytes), 1 << 20, 1ull << 43 },
	{ "timeout", QUANTITY_MILLISECONDS, offsetof(struct limits, timeout_ms), 1,
	  3650 * 86400000ull },
};

const char *const workspace_names[] = { "direct", "keep", "discard", NULL };

const char *const audit_files_names[] = {
	[AUDIT_FIRST] = "first", [AUDIT_ALL] = "all", [AUDIT_NONE] = "none", NULL
};

static int name_weakening(const struct node *node, struct allowance *allowance, struct error *err)
{
	const char *names[32] = { 0 };
	int bit;

	for (size_t i = 0; i < COUNT(names); i++)
		names[i] = weakening_name(1u << i);
	bit = node_choose(node, "process.allow", names, err);
	if (bit < 0)
		return -1;
	allowance->weakening = 1u << bit;
	allowance->name = xstrdup(names[bit]);
	return 0;
}

static int name_capability(const struct node *node, struct allowance *allowance, struct error *err)
{
	bool prefixed = strncasecmp(node->text, "cap_", 4) == 0;
	AUTO_FREE char *name = xasprintf("CAP_%s", node->text + (prefixed ? 4 : 0));
	cap_value_t value;

	if (node_expect_scalar(node, "process.capabilities", err) < 0)
		return -1;
	for (char *at = name; *at; at++)
		*at = toupper((uint8_t)*at);
	/* libcap stops at the first character that cannot be in a name, and ignores the rest. */
	if (name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_")] || cap_from_name(name, &value) < 0)
		return fail_at(err, node->origin,
			       "unknown capability " QUOTED
			       "; use a name from capabilities(7), such as NET_BIND_SERVICE",
			       node->text);
	allowance->capability = 1ull << value;
	allowance->name = TAKE(name);
	return 0;
}

bool env_name_is_valid(const char *name, bool wildcards)
{
	const char *at = name;

	while (isalnum((uint8_t)*at) || (*at && strchr(wildcards ? "_.-*" : "_.-", *at)))
		at++;
	return !*at && at > name && at - name <= ENV_NAME_LIMIT;
}

static int check_env_name(const struct node *node, bool wildcards, struct error *err)
{
	if (!env_name_is_valid(node->text, wildcards))
		return fail_at(err, node->origin,
			       QUOTED " cannot name an environment variable; use up to %d letters, "
				      "digits and _%s",
			       node->text, ENV_NAME_LIMIT,
			       wildcards ? ", with * for any; values go under env.set" : "");
	return 0;
}

static int name_variable(const struct node *node, struct allowance *allowance, struct error *err)
{
	if (node_expect_scalar(node, "env.keep", err) < 0 || check_env_name(node, true, err) < 0)
		return -1;
	allowance->name = xstrdup(node->text);
	return 0;
}

static int read_allowances(struct policy *policy, const struct node *list, const char *where,
			   int (*identify)(const struct node *, struct allowance *, struct error *),
			   struct error *err)
{
	static const char *const keys[] = { "name", "because", NULL };

	for (size_t i = 0; i < node_count(list); i++) {
		const struct node *entry = node_item(list, i);
		const struct node *name = entry->type == NODE_MAP ? node_get(entry, "name") : entry;
		struct allowance allowance = { .origin = entry->origin };
		AUTO_FREE char *because = NULL;

		if (entry->type == NODE_MAP && node_expect_map(entry, where, keys, err) < 0)
			return -1;
		if (!name)
			return fail_at(err, entry->origin, "this entry of %s needs \"name\"",
				       where);
		if (read_because(entry, &because, err) < 0 || identify(name, &allowance, err) < 0)
			return -1;
		if ((policy->weakenings & allowance.weakening) ||
		    (policy->capabilities & allowance.capability)) {
			free(allowance.name);
			continue;
		}
		policy->weakenings |= allowance.weakening;
		policy->capabilities |= allowance.capability;
		allowance.because = TAKE(because);
		if (identify == name_variable) {
			strings_add(&policy->env_keep, allowance.name);
			VEC_PUSH(&policy->env_allowances, allowance);
		} else {
			VEC_PUSH(&policy->allowances, allowance);
		}
	}
	return 0;
}

static int read_process(struct policy *policy, const struct node *section, struct error *err)
{
	static const char *const keys[] = { "capabilities", "allow", "deny_syscalls", NULL };
	const struct node *syscalls = node_get(section, "deny_syscalls");

	if (node_expect_map(section, "process", keys, err) < 0 ||
	    read_allowances(policy, node_get(section, "capabilities"), "process.capabilities",
			    name_capability, err) < 0 ||
	    read_allowances(policy, node_get(section, "allow"), "process.allow", name_weakening,
			    err) < 0)
		return -1;
	for (size_t i = 0; i < node_count(syscalls); i++) {
		const struct node *node = node_item(syscalls, i);

		if (node_expect_scalar(node, "process.deny_syscalls", err) < 0)
			return -1;
		if (!syscall_exists(node->text))
			return fail_at(err, node->origin,
				       "unknown system call " QUOTED
				       "; use a name from syscalls(2), such as keyctl",
				       node->text);
		strings_add(&policy->deny_syscalls, node->text);
	}
	return 0;
}

static int set_env(struct loader *loader, const struct node *key, const struct node *node,
		   struct error *err)
{
	const size_t *position = map_find_text(&loader->env, key->text);
	struct strings *set = &loader->policy->env_set;
	AUTO_FREE char *value = NULL;
	char *assignment;

	if (check_env_name(key, false, err) < 0 || node_expect_scalar(node, key->text, err) < 0 ||
	    vars_expand(loader->vars, node, FORM_ENV, &value, err) < 0)
		return -1;
	assignment = xasprintf("%s=%s", key->text, value);
	if (position) {
		free(set->items[*position]);
		set->items[*position] = assignment;
		return 0;
	}
	*(size_t *)map_add_text(&loader->env, key->text, sizeof(size_t)) = set->count;
	VEC_PUSH(set, assignment);
	return 0;
}

static int read_env(struct loader *loader, const struct node *section, struct error *err)
{
	static const char *const keys[] = { "keep", "set", NULL };
	const struct node *keep = node_get(section, "keep"), *set = node_get(section, "set");

	if (node_expect_map(section, "env", keys, err) < 0 ||
	    node_expect_map(set, "env.set", NULL, err) < 0 ||
	    read_allowances(loader->policy, keep, "env.keep", name_variable, err) < 0)
		return -1;
	for (size_t i = 0; set && i < set->children.count; i += 2)
		if (set_env(loader, set->children.items[i], set->children.items[i + 1], err) < 0)
			return -1;
	return 0;
}

int limit_set(struct limits *limits, const char *name, const char *text, struct error *err)
{
	const struct limit_key *key = limit_keys;
	uint64_t value;

	while (strcmp(key->name, name) != 0)
		key++;
	if (quantity_parse(key->kind, text, &value, err) < 0)
		return -1;
	if (value && (value < key->least || value > key->most)) {
		AUTO_FREE char *least = quantity_format(key->kind, key->least);
		AUTO_FREE char *most = quantity_format(key->kind, key->most);

		return fail(err, "limits.%s is " QUOTED "; it must be from %s to %s", name, text,
			    least, most);
	}
	/* `run` has defaults for sizes and pids, so for those "none" must differ from unset. */
	if (!value && (key->kind == QUANTITY_BYTES || key->kind == QUANTITY_COUNT))
		value = QUANTITY_NONE;
	memcpy((char *)limits + key->offset, &value, sizeof(value));
	return 0;
}

static int read_limit(struct loader *loader, const char *name, const struct node *node,
		      struct error *err)
{
	AUTO_FREE char *text = NULL;

	if (node_expect_scalar(node, name, err) < 0 ||
	    vars_expand(loader->vars, node, FORM_LITERAL, &text, err) < 0)
		return -1;
	if (limit_set(&loader->policy->limits, name, text, err) < 0)
		return add_origin(err, node->origin);
	return 0;
}

static int read_limits(struct loader *loader, const struct node *section, struct error *err)
{
	const char *keys[LIMIT_KEY_COUNT + 1] = { 0 };

	for (size_t i = 0; i < LIMIT_KEY_COUNT; i++)
		keys[i] = limit_keys[i].name;
	if (node_expect_map(section, "limits", keys, err) < 0)
		return -1;
	for (size_t i = 0; i < LIMIT_KEY_COUNT; i++) {
		const struct node *node = node_get(section, keys[i]);

		if (!node)
			continue;
		if (read_limit(loader, keys[i], node, err) < 0)
			return -1;
		loader->policy->variable_limits &= ~(1u << i);
		loader->policy->variable_limits |= strchr(node->text, '$') ? 1u << i : 0;
	}
	return 0;
}

int workspace_set(struct policy *policy, const char *text, struct error *err)
{
	for (int i = 0; workspace_names[i]; i++) {
		if (strcmp(text, workspace_names[i]) == 0) {
			policy->workspace = WORKSPACE_DIRECT + i;
			return 0;
		}
	}
	return fail(err, "unknown workspace " QUOTED "; use direct, keep or discard", text);
}

static int read_workspace(struct policy *policy, const struct node *node, struct error *err)
{
	int choice = node ? node_choose(node, "workspace", workspace_names, err) : 0;

	if (node && choice >= 0)
		policy->workspace = WORKSPACE_DIRECT + choice;
	return choice < 0 ? -1 : 0;
}

static int read_on_deny(struct policy *policy, const struct node *node, struct error *err)
{
	static const char *const choices[] = { "continue", "kill", "freeze", NULL };
	int choice = node ? node_choose(node, "on_deny", choices, err) : 0;

	if (node && choice >= 0)
		policy->on_deny = then_named(choices[choice]);
	return choice < 0 ? -1 : 0;
}

static int read_audit(struct policy *policy, const struct node *section, struct error *err)
{
	static const char *const on_loss_names[] = { "count", "deny", NULL };
	const struct node *files = node_get(section, "files");
	const struct node *on_loss = node_get(section, "on_loss");
	int choice;

	if (files) {
		choice = node_choose(files, "audit.files", audit_files_names, err);
		if (choice < 0)
			return -1;
		policy->audit_files = choice;
	}
	if (on_loss) {
		choice = node_choose(on_loss, "audit.on_loss", on_loss_names, err);
		if (choice < 0)
			return -1;
		policy->deny_on_loss = choice;
	}
	return 0;
}

int read_tool_settings(struct loader *loader, const struct node *root, struct error *err)
{
	if (read_process(loader->policy, node_get(root, "process"), err) < 0 ||
	    read_on_deny(loader->policy, node_get(root, "on_deny"), err) < 0)
		return -1;
	strings_clear(&loader->policy->deny_syscalls);
	return 0;
}

int read_settings(struct loader *loader, const struct node *root, struct error *err)
{
	if (read_process(loader->policy, node_get(root, "process"), err) < 0 ||
	    read_on_deny(loader->policy, node_get(root, "on_deny"), err) < 0 ||
	    read_env(loader, node_get(root, "env"), err) < 0 ||
	    read_workspace(loader->policy, node_get(root, "workspace"), err) < 0 ||
	    read_limits(loader, node_get(root, "limits"), err) < 0)
		return -1;
	return read_audit(loader->policy, node_get(root, "audit"), err);
}
