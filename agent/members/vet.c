#include "members/vet.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "control/member.h"
#include "control/member_policy.h"
#include "control/rules.h"
#include "event/fields.h"
#include "event/started.h"
#include "policy/load/describe.h"
#include "policy/load/load.h"
#include "policy/load/sections.h"
#include "policy/requests.h"
#include "policy/survey/visible_paths.h"
#include "policy/syscalls.h"

/* The log repeats a live sandbox's start record in each segment, so these are low. */
#define POLICY_BYTES (768u << 10)
#define COMMAND_BYTES (256u << 10)
#define NAME_BYTES 4096
#define VAR_LIMIT 256
#define VISIBLE_PATH_LIMIT 1024

#define malformed(err) fail(err, "the request is malformed")

int vet_path(ProtobufCBinaryData given, char **out, struct error *err)
{
	AUTO_FREE char *path = field_text(given), *ended = xasprintf("%s/", path);

	if (path[0] != '/' || given.len >= PATH_MAX || strstr(ended, "//") ||
	    strstr(ended, "/./") || strstr(ended, "/../"))
		return fail(err, "\"%.600s\" is not a clean path", path);
	*out = TAKE(path);
	return 0;
}

/*
 * Root makes the mount point for each, so that must lie in a private directory's own tmpfs: not in
 * another visible path, which is the host's, and where the member could plant a link.
 */
static bool may_be_visible(const char *path, const struct strings *earlier)
{
	bool inside = false;

	for (size_t i = 0; i < PRIVATE_DIR_COUNT; i++)
		inside |= path_is_within(path, private_dirs[i]) && !is(path, private_dirs[i]) &&
			  !is(private_dirs[i], PRIVATE_HOME);
	VEC_EACH (other, earlier)
		inside &= !path_is_within(path, *other) && !path_is_within(*other, path);
	return inside && earlier->count < VISIBLE_PATH_LIMIT;
}

static int take_visible_paths(const Bailiff__MemberPolicy *given, struct policy *policy,
			      struct error *err)
{
	for (size_t i = 0; i < given->n_visible_paths; i++) {
		AUTO_FREE char *path = NULL;

		if (vet_path(given->visible_paths[i], &path, err) < 0)
			return -1;
		if (!may_be_visible(path, &policy->visible_paths))
			return fail(err, "%.600s cannot show through a private directory", path);
		VEC_PUSH(&policy->visible_paths, TAKE(path));
	}
	return 0;
}

/* Whether it is text that a policy's loader could have left as it is. */
static bool is_line(const char *text)
{
	AUTO_FREE char *line = prose_line(text);

	return utf8_valid(text, strlen(text)) && is(line, text);
}

static bool take_because(const Bailiff__MemberPolicy__Entry *entry, char **out)
{
	*out = entry->n_because ? xstrdup(entry->because[0]) : NULL;
	return !*out || utf8_valid(*out, strlen(*out));
}

static bool are_targets(enum rule_kind kind, const struct strings *list, bool exceptions)
{
	struct error ignored;

	VEC_EACH (text, list)
		if (rule_target_check(kind, *text, exceptions, &ignored) < 0)
			return false;
	return true;
}

/* A trait that the compiler heeds must be one that the stored text shows and means. */
static bool is_sound(const struct rule *rule)
{
	return (!rule->has_digest || rule->kind == EXEC_ALLOW) &&
	       (!rule->unless_made || rule_protects_files(rule)) &&
	       (!rule->only_writes ||
		(!rule->only_files && (rule->kind == AUDIT_QUIET || rule->kind == FILES_EXEMPT))) &&
	       are_targets(rule->kind, &rule->targets, false) &&
	       are_targets(rule->kind, &rule->excepts, true);
}

static bool name_rules(const Bailiff__MemberPolicy__Tool *given, struct policy *policy)
{
	if (given->n_rule_names != policy->rules.count)
		return false;
	for (size_t i = 0; i < policy->rules.count; i++) {
		const Bailiff__MemberPolicy__Entry *entry = given->rule_names[i];
		struct rule *rule = &policy->rules.items[i];
		AUTO_FREE char *kind = xasprintf("%s: ", rule_kind_name(rule->kind));

		free(TAKE_AS(rule->text, xstrdup(entry->text)));
		rule->written = *entry->written ? xstrdup(entry->written) : NULL;
		if (!starts_with(rule->text, kind) || !utf8_valid(rule->text, strlen(rule->text)) ||
		    !take_because(entry, &rule->because) || !is_sound(rule))
			return false;
	}
	return true;
}

static bool explain_secrets(const Bailiff__MemberPolicy__Tool *given, struct policy *policy)
{
	if (given->n_secrets != policy->secrets.count)
		return false;
	for (size_t i = 0; i < policy->secrets.count; i++) {
		struct secret *secret = &policy->secrets.items[i];

		/* The stored text has one entry for a name. */
		for (size_t j = 0; j < i; j++)
			if (is(policy->secrets.items[j].name, secret->name))
				return false;
		if (!is_line(secret->name) || !take_because(given->secrets[i], &secret->because))
			return false;
	}
	return true;
}

static uint32_t weakening_named(const char *name)
{
	uint32_t bit = 1;

	while (bit && !is(weakening_name(bit), name))
		bit <<= 1;
	return bit;
}

static int take_allowances(const Bailiff__MemberPolicy__Tool *given, struct policy *policy,
			   struct error *err)
{
	for (size_t i = 0; i < given->n_allowances; i++) {
		struct allowance allowance = { .weakening = weakening_named(
						       given->allowances[i]->text) };
		bool sound;

		if (!allowance.weakening)
			return fail(err, MEMBER_CAPABILITIES);
		allowance.name = xstrdup(given->allowances[i]->text);
		sound = take_because(given->allowances[i], &allowance.because);
		VEC_PUSH(&policy->allowances, allowance);
		policy->weakenings |= allowance.weakening;
		if (!sound)
			return malformed(err);
	}
	return member_policy_check(policy, err);
}

/* Takes what a tool's policy has in common with a sandbox's. */
static int take_rules(const Bailiff__MemberPolicy__Tool *given, const char *state_dir,
		      struct policy *policy, struct error *err)
{
	policy->root = xstrdup("/");
	policy->for_member = true;
	if (!name_rules(given, policy) || !explain_secrets(given, policy))
		return malformed(err);
	strings_clear(&policy->own_dirs);
	return take_allowances(given, policy, err) < 0
		       ? -1
		       : policy_find_own_dirs(policy, state_dir, err);
}

static int take_all_rules(const Bailiff__MemberPolicy *given, const char *state_dir,
			  struct policy *policy, struct error *err)
{
	const struct tool_list tools = rules_list_tools(policy);
	Bailiff__MemberPolicy__Tool own = BAILIFF__MEMBER_POLICY__TOOL__INIT;

	own.rule_names = given->rule_names;
	own.n_rule_names = given->n_rule_names;
	own.allowances = given->allowances;
	own.n_allowances = given->n_allowances;
	own.secrets = given->secrets;
	own.n_secrets = given->n_secrets;
	if (given->n_tools != tools.count)
		return malformed(err);
	for (size_t i = 0; i < tools.count; i++) {
		struct policy_tool *tool = (struct policy_tool *)tools.items[i].tool;
		const Bailiff__MemberPolicy__Entry *entry = given->tools[i]->name;

		if (!entry || !is(entry->text, tool->name) || !take_because(entry, &tool->because))
			return malformed(err);
		if (take_rules(given->tools[i], state_dir, tool->policy, err) < 0)
			return -1;
	}
	return take_rules(&own, state_dir, policy, err);
}

static bool take_limits(const Bailiff__MemberPolicy *given, struct limits *limits)
{
	if (given->n_limits != LIMIT_KEY_COUNT)
		return false;
	for (size_t i = 0; i < LIMIT_KEY_COUNT; i++) {
		uint64_t value = given->limits[i];

		if (value && value != QUANTITY_NONE &&
		    (value < limit_keys[i].least || value > limit_keys[i].most))
			return false;
		memcpy((char *)limits + limit_keys[i].offset, &value, sizeof(value));
	}
	return true;
}

static bool is_assignment(const char *text)
{
	size_t length = strcspn(text, "=");

	return length && text[length] && utf8_valid(text, length);
}

static bool take_list(struct strings *out, const ProtobufCBinaryData *fields, size_t count,
		      bool (*is_sound_item)(const char *text))
{
	strings_add_fields(out, fields, count);
	VEC_EACH (item, out)
		if (!is_sound_item(*item))
			return false;
	return true;
}

static bool is_absolute(const char *path)
{
	return path[0] == '/';
}

#define TAKE_LIST(name, check) take_list(&policy->name, given->name, given->n_##name, check)

static bool take_settings(const Bailiff__MemberPolicy *given, struct policy *policy)
{
	if (given->audit_files > AUDIT_NONE || given->workspace > WORKSPACE_DISCARD ||
	    !is_line(given->name) || strlen(given->name) > NAME_BYTES)
		return false;
	policy->name = xstrdup(given->name);
	policy->audit_mode = given->audit_mode;
	policy->audit_files = given->audit_files;
	policy->deny_on_loss = given->deny_on_loss;
	policy->workspace = given->workspace;
	policy->variable_limits = given->variable_limits;
	return take_limits(given, &policy->limits) && TAKE_LIST(deny_syscalls, syscall_exists) &&
	       TAKE_LIST(env_keep, is_line) && TAKE_LIST(env_set, is_assignment) &&
	       TAKE_LIST(home_copy, is_absolute) && TAKE_LIST(vars, is_assignment) &&
	       TAKE_LIST(given_vars, is_line) && TAKE_LIST(unstored_vars, is_line);
}

int vet_policy(const Bailiff__MemberPolicy *given, const char *state_dir, struct policy **out,
	       struct error *err)
{
	AUTO(policy_free_auto) struct policy *policy = NULL;
	AUTO_FREE char *stored = NULL;

	if (!given || !given->rules)
		return malformed(err);
	if (bailiff__member_policy__get_packed_size(given) > POLICY_BYTES ||
	    given->n_vars > VAR_LIMIT)
		return fail(
			err,
			"without sudo a policy may have %d variables, and about %u KiB of rules; "
			"cover whole directories, not each file",
			VAR_LIMIT, POLICY_BYTES / 3 >> 10);
	if (rules_to_policy(given->rules, &policy, err) < 0)
		return -1;
	if (!take_settings(given, policy))
		return malformed(err);
	if (take_all_rules(given, state_dir, policy, err) < 0 ||
	    take_visible_paths(given, policy, err) < 0)
		return -1;
	stored = policy_json(policy);
	if (strlen(stored) != given->stored.len ||
	    memcmp(stored, given->stored.data, given->stored.len) != 0)
		return fail(err, "the policy has something that cannot be enforced without sudo");
	*out = TAKE(policy);
	return 0;
}

int vet_command_policy(const Bailiff__MemberPolicy *given, const char *state_dir,
		       struct policy **out, struct error *err)
{
	AUTO(policy_free_auto) struct policy *holder = NULL;

	if (vet_policy(given, state_dir, &holder, err) < 0)
		return -1;
	if (holder->tools.count != 1)
		return malformed(err);
	*out = TAKE(holder);
	return 0;
}

int vet_start(const Bailiff__StartRequest *request, struct vetted_start *out, struct error *err)
{
	const Bailiff__SandboxStart *given = request->record;
	size_t bytes = 0;

	for (size_t i = 0; i < given->n_labels; i++) {
		VEC_PUSH(&out->labels, pair_text(given->labels[i]));
		if (!is_assignment(out->labels.items[i]))
			return malformed(err);
		bytes += strlen(out->labels.items[i]) + sizeof(char *);
	}
	strings_add_fields(&out->command, given->command, given->n_command);
	strings_add_fields(&out->secrets, request->secrets, request->n_secrets);
	VEC_EACH (word, &out->command)
		bytes += strlen(*word) + sizeof(char *);
	return bytes > COMMAND_BYTES ? fail(err,
					    "without sudo a command and its labels may have %u "
					    "KiB; put the rest in a file",
					    COMMAND_BYTES >> 10)
				     : 0;
}

void vetted_start_clear(struct vetted_start *start)
{
	strings_clear(&start->labels);
	strings_clear(&start->command);
	strings_clear(&start->secrets);
}
