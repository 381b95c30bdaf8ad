#include "policy/load/template.h"

#include <inttypes.h>
#include <sodium/crypto_hash_sha256.h>

#include "base/text.h"
#include "policy/load/sections.h"
#include "policy/survey/survey.h"

/* A member's rules reach the launcher without `added`, so go by the reason. */
static bool is_added(const struct rule *rule)
{
	return rule->because && starts_with(rule->because, ADDED_BECAUSE);
}

static void describe(const struct policy *policy, FILE *out)
{
	fprintf(out, "%d %u %llu %zu\n", policy->on_deny, policy->weakenings,
		(unsigned long long)policy->capabilities, policy->secrets.count);
	VEC_EACH (rule, &policy->rules) {
		if (is_added(rule))
			continue;
		fprintf(out, "%s%c%d %d %d %d\n", rule->text, '\0', rule->only_files,
			rule->only_writes, rule->unless_made, rule->then);
		if (rule->written)
			fprintf(out, "%s%c", rule->written, '\0');
		fwrite(rule->sha256, 1, rule->has_digest ? DIGEST_SIZE : 0, out);
	}
	VEC_EACH (tool, &policy->tools) {
		fprintf(out, "tool %s %d\n", tool->name, tool->any_program);
		describe(tool->policy, out);
	}
	fputs("end\n", out);
}

static void describe_limits(const struct policy *policy, FILE *out)
{
	for (size_t i = 0; i < LIMIT_KEY_COUNT; i++) {
		uint64_t value;

		memcpy(&value, (const char *)&policy->limits + limit_keys[i].offset, sizeof(value));
		if (policy->variable_limits >> i & 1)
			fprintf(out, "limit %s varies\n", limit_keys[i].name);
		else if (value)
			fprintf(out, "limit %s %" PRIu64 "\n", limit_keys[i].name, value);
	}
}

void template_digest(const struct policy *policy, uint8_t out[DIGEST_SIZE])
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	fprintf(stream, "%s%c%d %d %d %d\n", policy->name ?: "", '\0', policy->audit_mode,
		policy->audit_files, policy->deny_on_loss, policy->workspace);
	VEC_EACH (name, &policy->env_keep)
		fprintf(stream, "keep %s%c", *name, '\0');
	VEC_EACH (name, &policy->deny_syscalls)
		fprintf(stream, "syscall %s\n", *name);
	describe_limits(policy, stream);
	describe(policy, stream);
	fclose(stream);
	/* Every `run` comes here, and OpenSSL's first digest costs 6M instructions of setting up.
	 */
	crypto_hash_sha256(out, (uint8_t *)text, size);
}
