#include "policy/load/load.h"

#include <errno.h>
#include <string.h>

#include "base/index_dir.h"
#include "base/text.h"
#include "policy/load/cluster_names.h"
#include "policy/load/exempt.h"
#include "policy/load/gateway.h"
#include "policy/load/layers.h"
#include "policy/load/links.h"
#include "policy/load/recorded_defaults.h"
#include "policy/load/review.h"
#include "policy/load/sections.h"
#include "policy/load/tools.h"
#include "policy/survey/defaults.h"
#include "policy/survey/visible_paths.h"
#include "policy/survey/walk.h"
#include "policy/tools.h"

#define NAME_LIMIT 1024

/* One policy of those that are being loaded: the one that was asked for, or a tool's. */
struct part {
	struct loader loader;
	struct layers layers;
	const struct part *within; /* the part that lists this tool; NULL for the first */
	const struct node *name;   /* the tool's, there */
};

struct load {
	const struct policy_request *request;
	struct policy *top; /* the first part's, which owns the others */
	struct vars *vars;
	const char *domain; /* of a pod's Services, or NULL */
	struct spending spent;
	struct part parts[1 + TOOL_LIMIT];
	size_t count;
};

static void load_clear(struct load *load)
{
	for (size_t i = 0; i < load->count; i++) {
		map_clear(&load->parts[i].loader.env);
		layers_clear(&load->parts[i].layers);
	}
	policy_free_auto(&load->top);
	vars_free_auto(&load->vars);
}

static int blame_request(struct error *err)
{
	err->code = EINVAL;
	return -1;
}

static char *file_stem(const char *path)
{
	const char *name = basename(path), *dot = strrchr(name, '.');
	AUTO_FREE char *stem =
		xmemdup(name, dot && dot > name ? (size_t)(dot - name) : strlen(name));

	return text_inert(stem);
}

/* Every layer overwrites the name and the mode, so neither is inherited from a parent. */
static int read_name_and_mode(struct policy *policy, const struct policy_layer *layer,
			      struct error *err)
{
	static const char *const modes[] = { "enforce", "audit", NULL };
	const struct node *name = node_get(layer->root, "name");
	const struct node *mode = node_get(layer->root, "mode");
	int audit_mode = mode ? node_choose(mode, "mode", modes, err) : 0;
	AUTO_FREE char *text = NULL;

	if (audit_mode < 0 || (name && node_expect_scalar(name, "name", err) < 0))
		return -1;
	text = name ? xstrdup(name->text) : file_stem(layer->file);
	free(policy->name);
	policy->name = prose_line(text);
	if (name && (!*policy->name || strlen(policy->name) > NAME_LIMIT))
		return fail_at(err, name->origin, "a name has 1 to %d bytes", NAME_LIMIT);
	policy->audit_mode = audit_mode;
	return 0;
}

/* Names a combination of several -p policies "a+b". Like any child, it inherits no mode. */
static void name_combination(struct policy *policy)
{
	policy->audit_mode = false;
	VEC_EACH (file, &policy->named) {
		AUTO_FREE char *stem = file_stem(*file), *name = prose_line(stem);
		AUTO_FREE char *before = policy->name;

		policy->name =
			file == policy->named.items ? TAKE(name) : xasprintf("%s+%s", before, name);
	}
}

static int read_layer(struct loader *loader, const struct policy_layer *layer, struct error *err)
{
	if (read_name_and_mode(loader->policy, layer, err) < 0 ||
	    read_rules(loader, layer->root, err) < 0)
		return -1;
	if (loader->sandbox)
		return read_tool_settings(loader, layer->root, err) < 0
			       ? -1
			       : read_tool_secrets(loader, layer->root, err);
	if (read_settings(loader, layer->root, err) < 0 ||
	    read_gateway(loader, layer->root, err) < 0)
		return -1;
	return read_home(loader, layer->root, err);
}

/* A file that the sandbox's policy extends too has its effect there. */
static bool is_tools_own(const struct load *load, const struct policy_layer *layer)
{
	if (layer->shipped)
		return false;
	if (!layer->document || load->parts->loader.sandbox)
		return true;
	VEC_EACH (other, &load->parts->layers)
		if (same_file(other->file, layer->file))
			return false;
	return true;
}

static int declare_vars(const struct load *load, const struct part *part, struct error *err)
{
	const struct layers *layers = &part->layers;

	for (size_t i = 0; !part->within && i < layers->count; i++)
		if (vars_declare(load->vars, node_get(layers->items[i].root, "vars"), err) < 0)
			return -1;
	for (size_t i = layers->count; part->within && i-- > 0;)
		if (vars_declare_for_tool(load->vars, node_get(layers->items[i].root, "vars"),
					  part->loader.policy,
					  is_tools_own(load, &layers->items[i]), err) < 0)
			return -1;
	return 0;
}

static int merge(struct load *load, struct part *part, struct error *err)
{
	struct policy *policy = part->loader.policy;

	if (declare_vars(load, part, err) < 0 ||
	    (!part->within && vars_optional(load->vars, POD_DOMAIN, &load->domain, err) < 0))
		return -1;
	VEC_EACH (layer, &part->layers) {
		if (read_layer(&part->loader, layer, err) < 0)
			return -1;
		if (policy->of_tool && is_tools_own(load, layer))
			warn_of_sandbox_keys(policy, layer->root);
	}
	if (load->domain && cluster_names_complete(policy, load->domain, err) < 0)
		return -1;
	if (policy->named.count > 1 && !part->within)
		name_combination(policy);
	strings_sort_unique(&policy->deny_syscalls);
	strings_sort_unique(&policy->home_copy);
	strings_sort_unique(&policy->env_keep);
	strings_sort_unique(&policy->env_set);
	return 0;
}

/* `sandbox` is NULL for the sandbox's own policy. */
static struct part *add_part(struct load *load, const struct policy *sandbox)
{
	struct part *part = &load->parts[load->count++];
	struct policy *policy = xcalloc(1, sizeof(*policy));

	policy->root = xstrdup(load->request->root ?: "/");
	policy->of_tool = sandbox;
	part->loader = (struct loader){ .policy = policy, .vars = load->vars, .sandbox = sandbox };
	part->layers.spent = &load->spent;
	return part;
}

static int check_new_tool(const struct load *load, const struct part *within,
			  const struct node *name, struct error *err)
{
	unsigned depth = 0;

	for (const struct part *outer = within; outer; outer = outer->within) {
		depth += outer->loader.policy->of_tool;
		if (outer->name && is(outer->name->text, name->text) &&
		    (is(outer->name->origin.file, name->origin.file) ||
		     same_file(outer->name->origin.file, name->origin.file)) &&
		    outer->name->origin.line == name->origin.line &&
		    outer->name->origin.column == name->origin.column)
			return fail_at(err, name->origin,
				       "a loop: the policy of the tool %s leads back to this file; "
				       "move the rules that both need to a third, and extend that",
				       name->text);
	}
	for (const struct part *other = load->parts; other < load->parts + load->count; other++)
		if (other->name && is(other->name->text, name->text))
			return fail_at(err, name->origin,
				       "the sandbox has a tool %s already, from %.600s:%u; rename "
				       "one, or list it once in the sandbox's own policy",
				       name->text, other->name->origin.file,
				       other->name->origin.line);
	if (depth == TOOL_DEPTH)
		return fail_at(err, name->origin,
			       "the tool %s is over the limit of %d tools within one another",
			       name->text, TOOL_DEPTH);
	if (load->count - !load->top->of_tool == TOOL_LIMIT)
		return fail_at(err, name->origin, TOO_MANY_TOOLS, TOOL_LIMIT);
	return 0;
}

static int load_tools(struct load *load, struct part *within, struct error *err)
{
	AUTO(tool_entries_list_clear) struct tool_entries_list list = { 0 };
	struct policy *outer = within->loader.policy;

	if (tool_entries_gather(&within->layers, &list, err) < 0)
		return -1;
	VEC_EACH (entries, &list) {
		struct part *part;

		if (check_new_tool(load, within, entries->name, err) < 0)
			return -1;
		part = add_part(load, within->loader.sandbox ?: outer);
		part->within = within;
		part->name = entries->name;
		VEC_PUSH(&outer->tools, (struct policy_tool){ .name = xstrdup(part->name->text),
							      .policy = part->loader.policy,
							      .origin = part->name->origin });
		if (layers_read_tool(&within->layers, entries->all.items, entries->all.count,
				     part->loader.policy, &part->layers, err) < 0 ||
		    merge(load, part, err) < 0 ||
		    tool_entries_read(&part->loader, entries,
				      &outer->tools.items[outer->tools.count - 1], err) < 0 ||
		    load_tools(load, part, err) < 0)
			return -1;
	}
	return 0;
}

static void add_all(struct strings *list, const struct strings *more)
{
	VEC_EACH (text, more)
		strings_add(list, *text);
}

/* A file that several of the policies extend would draw each remark several times. */
static void move_remarks(struct strings *list, struct strings *more)
{
	AUTO(map_clear) struct map seen = { 0 };

	for (size_t i = 0; more->count && i < list->count; i++)
		map_add_text(&seen, list->items[i], 1);
	VEC_EACH (text, more)
		if (!map_find_text(&seen, *text))
			strings_add(list, *text);
	strings_clear(more);
}

/* The tools share the variables, and the first policy's rules protect the files of all. */
static int share(struct load *load, struct error *err)
{
	if (vars_finish(load->vars, &load->top->vars, err) < 0)
		return blame_request(err);
	vars_report(load->vars, load->top);
	for (size_t i = 1; i < load->count; i++) {
		struct policy *policy = load->parts[i].loader.policy;

		add_all(&policy->vars, &load->top->vars);
		add_all(&load->top->files, &policy->files);
	}
	return 0;
}

int policy_find_own_dirs(struct policy *policy, const char *state, struct error *err)
{
	const char *const dirs[] = { state_dir(state), RUN_DIR, PIN_DIR, INDEX_DIR };

	for (size_t i = 0; i < COUNT(dirs); i++) {
		char *path;

		if (walk_here(dirs[i], &path, err) < 0)
			return -1;
		VEC_PUSH(&policy->own_dirs, path);
	}
	return 0;
}

static int resolve(struct load *load, struct error *err)
{
	for (struct part *part = load->parts; part < load->parts + load->count; part++) {
		const struct policy *sandbox = part->loader.sandbox;
		struct policy *policy = part->loader.policy;

		if (policy_find_own_dirs(policy, load->request->state_dir, err) < 0 ||
		    (sandbox ? links_resolve_in(policy, sandbox, err)
			     : links_resolve(policy, policy->root, err)) < 0)
			return -1;
		policy_review(policy);
	}
	if (load->top->of_tool)
		tool_set_visible_paths(load->top, load->parts->loader.sandbox);
	else if (!load->request->root)
		policy_find_visible_paths(load->top);
	return 0;
}

/* A policy in memory gets no defaults: it is a recorded one, which has them, or a draft. */
static int add_defaults(struct load *load, bool in_memory, struct error *err)
{
	const struct policy_request *request = load->request;

	for (struct part *part = load->parts; part < load->parts + load->count; part++) {
		struct policy *policy = part->loader.policy;

		recorded_defaults_apply(policy, request->past);
		if ((!in_memory && !request->past &&
		     defaults_add(policy, part->loader.sandbox, !part->within, request, err) < 0) ||
		    exempt_apply(policy, &part->layers, err) < 0)
			return -1;
		if (part->within) {
			move_remarks(&load->top->warnings, &policy->warnings);
			move_remarks(&load->top->notes, &policy->notes);
		}
	}
	return 0;
}

static int load_all(const struct policy_request *request, const void *text, size_t size,
		    const struct policy *sandbox, struct policy **out, struct error *err)
{
	AUTO(load_clear) struct load load = { .request = request };
	struct part *first;

	if (vars_new(request, &load.vars, err) < 0)
		return blame_request(err);
	first = add_part(&load, sandbox);
	load.top = first->loader.policy;
	if (layers_read(request, text, size, load.top, &first->layers, err) < 0 ||
	    merge(&load, first, err) < 0 || load_tools(&load, first, err) < 0 ||
	    share(&load, err) < 0 || gateway_protect_sources(load.top, err) < 0 ||
	    resolve(&load, err) < 0 || add_defaults(&load, text, err) < 0)
		return -1;
	*out = TAKE(load.top);
	return 0;
}

int policy_load_text(const struct policy_request *request, const void *text, size_t size,
		     struct policy **out, struct error *err)
{
	return load_all(request, text, size, NULL, out, err);
}

int policy_load(const struct policy_request *request, struct policy **out, struct error *err)
{
	return load_all(request, NULL, 0, NULL, out, err);
}

int policy_load_as_tool(const struct policy_request *request, const void *text, size_t size,
			const struct policy *sandbox, struct policy **out, struct error *err)
{
	return load_all(request, text, size, sandbox, out, err);
}
