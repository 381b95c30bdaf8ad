#include "kernel/hooks.h"

#include <bpf/btf.h>
#include <string.h>

#include "kernel/host.h"

#define CASTER "bpf_rdonly_cast"
#define SUFFIX "_security"

struct function {
	const char *name;
	int id;
};

struct hooks {
	struct btf *types;
	VEC(struct function) functions;
};

static bool may_be_wanted(const char *name)
{
	static const char *const prefixes[] = { "bpf_", "security_", "capable_", "ns_capable",
						"audit_seccomp" };

	for (size_t i = 0; i < COUNT(prefixes); i++)
		if (*name == *prefixes[i] && strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

/*
 * Collects the candidate functions in one pass. Searching all the kernel's types once for each hook
 * would take longer than loading the programs.
 */
int hooks_read(struct hooks **out, struct error *err)
{
	struct btf *types = btf__parse_raw(BTF_FILE);
	struct hooks *hooks;

	if (!types)
		return fail_errno(err, "cannot read " BTF_FILE);
	hooks = xcalloc(1, sizeof(*hooks));
	hooks->types = types;
	for (int id = 1, count = btf__type_cnt(types); id < count; id++) {
		const struct btf_type *type = btf__type_by_id(types, id);
		const char *name =
			btf_is_func(type) ? btf__name_by_offset(types, type->name_off) : "";

		if (name && *name && may_be_wanted(name))
			VEC_PUSH(&hooks->functions, ((struct function){ name, id }));
	}
	*out = hooks;
	return 0;
}

void hooks_free(struct hooks *hooks)
{
	btf__free(hooks->types);
	free(hooks->functions.items);
	free(hooks);
}

static int find_function(const struct hooks *hooks, const char *name)
{
	VEC_EACH (function, &hooks->functions)
		if (strcmp(function->name, name) == 0)
			return function->id;
	return 0;
}

static char *caller_of(const char *hook)
{
	size_t length = strlen(hook);

	if (strcmp(hook, "userns_create") == 0)
		return xstrdup("security_create_user_ns");
	if (length > strlen(SUFFIX) && strcmp(hook + length - strlen(SUFFIX), SUFFIX) == 0)
		length -= strlen(SUFFIX);
	return xasprintf("security_%.*s", (int)length, hook);
}

struct hook hooks_find_function(const struct hooks *hooks, const char *name)
{
	int id = find_function(hooks, name);
	const struct btf_type *shape;

	if (!id)
		return (struct hook){ 0 };
	shape = btf__type_by_id(hooks->types, btf__type_by_id(hooks->types, id)->type);
	return (struct hook){ id, btf_vlen(shape), shape->type != 0 };
}

struct hook hooks_find(const struct hooks *hooks, enum method method, const char *name)
{
	AUTO_FREE char *wanted =
		method == METHOD_LSM ? xasprintf("bpf_lsm_%s", name) : caller_of(name);

	return hooks_find_function(hooks, wanted);
}

bool hooks_have_casts(const struct hooks *hooks)
{
	return find_function(hooks, CASTER) != 0;
}
