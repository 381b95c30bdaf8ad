#include "policy/policy.h"

#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"

void rule_clear(struct rule *rule)
{
	free(TAKE(rule->text));
	free(TAKE(rule->because));
	free(TAKE(rule->written));
	strings_clear(&rule->targets);
	strings_clear(&rule->excepts);
}

static void source_clear(struct secret_source *source)
{
	free(TAKE(source->env));
	free(TAKE(source->file));
}

void secret_clear(struct secret *secret)
{
	free(TAKE(secret->name));
	free(TAKE(secret->because));
	source_clear(&secret->from);
	strings_clear(&secret->to);
}

void proxy_clear(struct proxy *proxy)
{
	free(TAKE(proxy->host));
	free(TAKE(proxy->password));
	source_clear(&proxy->from);
}

void policy_tool_clear(struct policy_tool *tool)
{
	free(TAKE(tool->name));
	free(TAKE(tool->because));
	policy_free(TAKE(tool->policy));
}

bool policy_needs_gateway(const struct policy *policy)
{
	VEC_EACH (tool, &policy->tools)
		if (policy_needs_gateway(tool->policy))
			return true;
	VEC_EACH (rule, &policy->rules)
		if (rule->kind == NETWORK_REQUESTS ||
		    (rule->kind == NETWORK_ALLOW && policy->proxy.host))
			return true;
	return policy->secrets.count;
}

void policy_free(struct policy *policy)
{
	if (!policy)
		return;
	VEC_EACH (rule, &policy->rules)
		rule_clear(rule);
	VEC_EACH (allowance, &policy->allowances) {
		free(allowance->name);
		free(allowance->because);
	}
	VEC_EACH (allowance, &policy->env_allowances) {
		free(allowance->name);
		free(allowance->because);
	}
	VEC_EACH (secret, &policy->secrets)
		secret_clear(secret);
	free(policy->secrets.items);
	VEC_EACH (tool, &policy->tools)
		policy_tool_clear(tool);
	free(policy->tools.items);
	strings_clear(&policy->trust);
	proxy_clear(&policy->proxy);
	free(policy->env_allowances.items);
	free(policy->name);
	free(policy->root);
	free(policy->rules.items);
	free(policy->allowances.items);
	strings_clear(&policy->vars);
	strings_clear(&policy->own_dirs);
	strings_clear(&policy->visible_paths);
	strings_clear(&policy->home_copy);
	strings_clear(&policy->deny_syscalls);
	strings_clear(&policy->env_keep);
	strings_clear(&policy->env_set);
	strings_clear(&policy->given_vars);
	strings_clear(&policy->unstored_vars);
	strings_clear(&policy->named);
	strings_clear(&policy->files);
	strings_clear(&policy->warnings);
	strings_clear(&policy->notes);
	free(policy);
}

const char *policy_var(const struct policy *policy, const char *name)
{
	size_t length = strlen(name);

	for (size_t i = 0; i < policy->vars.count; i++) {
		const char *var = policy->vars.items[i];

		if (strncmp(var, name, length) == 0 && var[length] == '=')
			return var + length + 1;
	}
	return NULL;
}

const char *policy_place_in_home(const struct policy *policy, const char *path)
{
	const char *home = policy_var(policy, "USER_HOME");
	const char *rest = home ? path_beneath(path, home) : NULL;

	return rest && *rest ? rest + 1 : strrchr(path, '/') + 1;
}

const struct rule *policy_rule(const struct policy *policy, unsigned number)
{
	if (number < RULE_FIRST || number - RULE_FIRST >= policy->rules.count)
		return NULL;
	return &policy->rules.items[number - RULE_FIRST];
}

bool rule_is_users(const struct rule *rule)
{
	return !path_is_within(rule->origin.file, SHIPPED_DIR);
}

bool rule_protects_files(const struct rule *rule)
{
	return rule->kind == FILES_DENY || rule->kind == FILES_READ_ONLY;
}

bool rule_grants_paths(const struct rule *rule)
{
	return rule->kind == FILES_READ || rule->kind == FILES_LIST || rule->kind == FILES_WRITE ||
	       rule->kind == EXEC_ALLOW || rule->kind == EXEC_LIBRARIES ||
	       rule->kind == NETWORK_UNIX;
}

const char *rule_kind_name(enum rule_kind kind)
{
	static const char *const names[RULE_KIND_COUNT] = {
		[FILES_READ] = "files.read",
		[FILES_LIST] = "files.list",
		[FILES_WRITE] = "files.write",
		[FILES_READ_ONLY] = "files.read_only",
		[FILES_DENY] = "files.deny",
		[EXEC_ALLOW] = "exec.allow",
		[EXEC_LIBRARIES] = "exec.libraries",
		[EXEC_DENY] = "exec.deny",
		[NETWORK_ALLOW] = "network.allow",
		[NETWORK_DENY] = "network.deny",
		[NETWORK_LISTEN] = "network.listen",
		[NETWORK_UNIX] = "network.unix",
		[AUDIT_QUIET] = "audit.quiet",
		[FILES_EXEMPT] = "files.exempt",
		[NETWORK_REQUESTS] = "network.requests",
		[TOOL_PROGRAMS] = "tools.programs",
	};

	return names[kind];
}

const char *reason_name(unsigned rule)
{
	static const char *const names[RULE_BUILT_IN_COUNT] = {
		[RULE_DEFAULT] = "default",
		[RULE_OWN_STATE] = "own-state",
		[RULE_PATH_TOO_LONG] = "path-too-long",
		[RULE_PATH_UNREACHABLE] = "path-unreachable",
		[RULE_CANNOT_JUDGE] = "cannot-judge",
		[RULE_PROTECTED_BENEATH] = "protected-beneath",
		[RULE_MEMFD] = "memfd",
		[RULE_OWN_STREAM] = "own-stream",
		[RULE_STREAM_ACCESS] = "stream-access",
		[RULE_OWN_TERMINAL] = "own-terminal",
		[RULE_FOREIGN_TERMINAL] = "foreign-terminal",
		[RULE_FOREIGN_PROCESS] = "foreign-process",
		[RULE_CGROUP] = "cgroup",
		[RULE_DEVICE] = "device",
		[RULE_DIGEST_MISMATCH] = "digest-mismatch",
		[RULE_DIGEST_UNKNOWN] = "digest-unknown",
		[RULE_OWN_SOCKET] = "own-socket",
		[RULE_NO_LISTENER] = "no-listener",
		[RULE_PROTOCOL] = "protocol",
		[RULE_SOURCE_ROUTE] = "source-route",
		[RULE_SHARED_PORT] = "shared-port",
		[RULE_HOST_SOCKETS] = "host-sockets",
		[RULE_NO_SITE] = "no-site",
		[RULE_WEAKENING] = "process.allow",
		[RULE_CAPABILITY] = "process.capabilities",
		[RULE_CASE_INSENSITIVE] = "case-insensitive",
		[RULE_SET_ID] = "set-id",
		[RULE_KUBELET] = "kubelet",
		[RULE_AMBIGUOUS_PATH] = "ambiguous-path",
		[RULE_FOREIGN_CREDENTIAL] = "foreign-credential",
		[RULE_BAD_REQUEST] = "bad-request",
		[RULE_NO_GATEWAY] = "no-gateway",
		[RULE_LESS_BOUND] = "less-bound",
		[RULE_TOO_MANY_TOOLS] = "too-many-tools",
		[RULE_TOO_MANY_INHERITED] = "too-many-inherited",
		[RULE_TRIPPED] = "tripped",
		[RULE_OFFLINE] = "offline",
	};

	return rule < COUNT(names) && names[rule] ? names[rule] : "unknown";
}

const char *weakening_name(uint32_t bit)
{
	switch (bit) {
	case WEAK_USER_NAMESPACES:
		return "user-namespaces";
	case WEAK_NAMESPACES:
		return "namespaces";
	case WEAK_MOUNT:
		return "mount";
	case WEAK_CHROOT:
		return "chroot";
	case WEAK_MEMFD_EXEC:
		return "memfd-exec";
	case WEAK_BPF:
		return "bpf";
	case WEAK_PERF:
		return "perf";
	case WEAK_MODULES:
		return "modules";
	case WEAK_DEVICES:
		return "devices";
	case WEAK_KEYRINGS:
		return "keyrings";
	case WEAK_CASE_INSENSITIVE:
		return "case-insensitive";
	case WEAK_SET_ID:
		return "set-id";
	case WEAK_IO_URING:
		return "io_uring";
	case WEAK_USERFAULTFD:
		return "userfaultfd";
	case WEAK_OBSOLETE_CALLS:
		return "obsolete-calls";
	default:
		return NULL;
	}
}

uint32_t weakening_that_lifts(const char *reason)
{
	if (strcmp(reason, reason_name(RULE_MEMFD)) == 0)
		return WEAK_MEMFD_EXEC;
	if (strcmp(reason, reason_name(RULE_DEVICE)) == 0)
		return WEAK_DEVICES;
	if (strcmp(reason, reason_name(RULE_SET_ID)) == 0)
		return WEAK_SET_ID;
	return strcmp(reason, reason_name(RULE_CASE_INSENSITIVE)) == 0 ? WEAK_CASE_INSENSITIVE : 0;
}

void origin_prefix(struct error *err, struct origin origin)
{
	error_prefix(err, "%.1000s:%u:%u", origin.file, origin.line, origin.column);
}

void remark(struct strings *list, struct origin origin, const char *format, ...)
{
	struct error message = { 0 };
	va_list args;

	va_start(args, format);
	vsnprintf(message.text, sizeof(message.text), format, args);
	va_end(args);
	origin_prefix(&message, origin);
	strings_add(list, message.text);
}

uint64_t policy_capabilities(const struct policy *policy)
{
	static const struct {
		uint32_t weakening;
		int capability;
	} implied[] = {
		{ WEAK_CHROOT, CAP_SYS_CHROOT }, { WEAK_MODULES, CAP_SYS_MODULE },
		{ WEAK_PERF, CAP_PERFMON },      { WEAK_BPF, CAP_BPF },
		{ WEAK_DEVICES, CAP_MKNOD },
	};
	uint64_t capabilities = policy->capabilities;

	for (size_t i = 0; i < COUNT(implied); i++)
		if (policy->weakenings & implied[i].weakening)
			capabilities |= 1ull << implied[i].capability;
	return capabilities;
}

void policy_print_warnings(const struct policy *policy)
{
	for (size_t i = 0; i < policy->warnings.count; i++)
		warn("warning: %s", policy->warnings.items[i]);
	/* A tool has some of its own only if its visible paths were set after loading. */
	VEC_EACH (tool, &policy->tools)
		policy_print_warnings(tool->policy);
}
