#include "control/member_policy.h"

#include "control/member.h"
#include "control/rules.h"
#include "event/fields.h"
#include "policy/load/describe.h"
#include "policy/load/sections.h"

static Bailiff__MemberPolicy__Entry *new_entry(const char *text, const char *because)
{
	Bailiff__MemberPolicy__Entry *entry = xcalloc(1, sizeof(*entry));

	bailiff__member_policy__entry__init(entry);
	entry->text = xstrdup(text);
	if (because) {
		entry->because = xcalloc(1, sizeof(*entry->because));
		entry->because[entry->n_because++] = xstrdup(because);
	}
	return entry;
}

static Bailiff__MemberPolicy__Entry **rule_entries(const struct policy *policy, size_t *count)
{
	Bailiff__MemberPolicy__Entry **out = xcalloc(policy->rules.count + 1, sizeof(*out));

	VEC_EACH (rule, &policy->rules) {
		out[*count] = new_entry(rule->text, rule->because);
		out[(*count)++]->written = xstrdup(rule->written ?: "");
	}
	return out;
}

static Bailiff__MemberPolicy__Entry **allowance_entries(const struct policy *policy, size_t *count)
{
	Bailiff__MemberPolicy__Entry **out = xcalloc(policy->allowances.count + 1, sizeof(*out));

	VEC_EACH (allowance, &policy->allowances)
		out[(*count)++] = new_entry(allowance->name, allowance->because);
	return out;
}

static Bailiff__MemberPolicy__Entry **secret_entries(const struct policy *policy, size_t *count)
{
	Bailiff__MemberPolicy__Entry **out = xcalloc(policy->secrets.count + 1, sizeof(*out));

	VEC_EACH (secret, &policy->secrets)
		out[(*count)++] = new_entry(secret->name, secret->because);
	return out;
}

static Bailiff__MemberPolicy__Tool *describe_tool(const struct policy_tool *tool)
{
	Bailiff__MemberPolicy__Tool *out = xcalloc(1, sizeof(*out));

	bailiff__member_policy__tool__init(out);
	out->name = new_entry(tool->name, tool->because);
	out->rule_names = rule_entries(tool->policy, &out->n_rule_names);
	out->allowances = allowance_entries(tool->policy, &out->n_allowances);
	out->secrets = secret_entries(tool->policy, &out->n_secrets);
	return out;
}

Bailiff__MemberPolicy *member_policy_describe(const struct policy *policy)
{
	const struct tool_list tools = rules_list_tools(policy);
	Bailiff__MemberPolicy *out = xcalloc(1, sizeof(*out));

	bailiff__member_policy__init(out);
	out->stored = field_of(policy_json(policy));
	out->name = xstrdup(policy->name);
	out->audit_mode = policy->audit_mode;
	out->audit_files = policy->audit_files;
	out->deny_on_loss = policy->deny_on_loss;
	out->workspace = policy->workspace;
	out->variable_limits = policy->variable_limits;
	out->rules = rules_of_policy(policy);
	out->rule_names = rule_entries(policy, &out->n_rule_names);
	out->allowances = allowance_entries(policy, &out->n_allowances);
	out->secrets = secret_entries(policy, &out->n_secrets);
	out->tools = xcalloc(tools.count + 1, sizeof(*out->tools));
	VEC_EACH (listed, &tools)
		out->tools[out->n_tools++] = describe_tool(listed->tool);
	out->deny_syscalls = fields_copy(&policy->deny_syscalls, &out->n_deny_syscalls);
	out->env_keep = fields_copy(&policy->env_keep, &out->n_env_keep);
	out->env_set = fields_copy(&policy->env_set, &out->n_env_set);
	/* The record has only the names. The values go with the workload's whole environment. */
	for (size_t i = 0; i < out->n_env_set; i++)
		out->env_set[i].len = strcspn(policy->env_set.items[i], "=") + 1;
	out->home_copy = fields_copy(&policy->home_copy, &out->n_home_copy);
	out->visible_paths = fields_copy(&policy->visible_paths, &out->n_visible_paths);
	out->vars = fields_copy(&policy->vars, &out->n_vars);
	out->given_vars = fields_copy(&policy->given_vars, &out->n_given_vars);
	out->unstored_vars = fields_copy(&policy->unstored_vars, &out->n_unstored_vars);
	out->limits = xcalloc(LIMIT_KEY_COUNT, sizeof(*out->limits));
	for (; out->n_limits < LIMIT_KEY_COUNT; out->n_limits++)
		memcpy(&out->limits[out->n_limits],
		       (const char *)&policy->limits + limit_keys[out->n_limits].offset,
		       sizeof(*out->limits));
	return out;
}

int member_policy_check(const struct policy *policy, struct error *err)
{
	VEC_EACH (tool, &policy->tools)
		if (member_policy_check(tool->policy, err) < 0)
			return add_context(err, "the tool %s", tool->name);
	return policy_capabilities(policy) ? fail(err, MEMBER_CAPABILITIES) : 0;
}
