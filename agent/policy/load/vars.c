#include "policy/load/vars.h"

#include <ctype.h>
#include <string.h>

#include "base/map.h"
#include "base/system_dirs.h"
#include "base/text.h"
#include "base/user.h"
#include "policy/pattern.h"
#include "policy/survey/project.h"
#include "policy/survey/walk.h"
#include "secrets/redact.h"

#define VALUE_LIMIT 65536
#define EXPANSION_LIMIT (4 * (size_t)POLICY_SIZE_LIMIT)
#define CHAIN_LIMIT 32

struct var {
	char *name;
	char *value;                 /* NULL until the default has been expanded */
	const struct node *fallback; /* the default */
	const struct policy *tool;   /* the tool's policy that declared it, or NULL */
	const char *recorded;        /* its value in the run that is replayed or reloaded */
	bool built_in, given, given_before, declared, known, expanding;
	bool stored;   /* used outside env.set, so its value reaches the log */
	char *refusal; /* why it must not be used, or NULL */
};

/* Records that the default of the variable `whole` refers to the variable `part`. */
struct use {
	struct var *whole, *part;
};

struct vars {
	const struct policy_request *request;
	VEC(struct use) uses; /* the uses within a variable come before the uses of it */
	struct var *whole;    /* the variable whose default is being expanded, or NULL */
	VEC(struct var *) all;
	struct map by_name; /* which owns what `all` points to */
	size_t expanded;
	unsigned depth;
};

struct buffer {
	char *items;
	size_t count, capacity;
};

static void buffer_clear(struct buffer *buffer)
{
	free(buffer->items);
}

static void append(struct buffer *buffer, const char *text, enum text_form form)
{
	AUTO_FREE char *escaped = form == FORM_PATTERN ? pattern_escape(text) : NULL;

	for (const char *at = escaped ? escaped : text; *at; at++)
		VEC_PUSH(buffer, *at);
}

void vars_free(struct vars *vars)
{
	VEC_EACH (var, &vars->all) {
		free((*var)->name);
		free((*var)->value);
		free((*var)->refusal);
	}
	free(vars->all.items);
	free(vars->uses.items);
	map_clear(&vars->by_name);
	free(vars);
}

size_t vars_name_length(const char *text)
{
	size_t length = 0;

	while (isalnum((uint8_t)text[length]) || text[length] == '_')
		length++;
	return isdigit((uint8_t)text[0]) ? 0 : length;
}

/* Makes the variable if it is new. */
static struct var *lookup(struct vars *vars, const char *name, size_t length)
{
	struct var *var = map_add(&vars->by_name, name, length, sizeof(*var));

	if (var->name)
		return var;
	var->name = xmemdup(name, length);
	VEC_PUSH(&vars->all, var);
	return var;
}

static struct var *define(struct vars *vars, const char *name, const char *value)
{
	struct var *var = lookup(vars, name, strlen(name));

	var->built_in = var->known = var->stored = true;
	var->value = value ? xstrdup(value) : NULL;
	return var;
}

static int give(struct vars *vars, const char *assignment, struct error *err)
{
	size_t length = vars_name_length(assignment);
	const char *value = assignment + length + 1;
	struct var *var;

	if (!length || assignment[length] != '=')
		return fail(err, "--var " QUOTED " is not NAME=VALUE", assignment);
	var = lookup(vars, assignment, length);
	if (strcmp(var->name, "HOME") == 0 || strcmp(var->name, "TMPDIR") == 0) {
		if (!vars->request->any_home)
			return fail(
				err,
				"--var cannot set %s, which is the workload's private directory",
				var->name);
		if (*value != '/')
			return fail(err, "--var %s needs an absolute path", var->name);
	}
	if (!*value)
		return fail(err, "--var %.200s is empty; give it a value", var->name);
	if (var->given && strcmp(var->value, value) != 0)
		return fail(err, "--var %.200s is given twice; give it one value", var->name);
	free(var->value);
	var->value = xstrdup(value);
	var->given = true;
	return 0;
}

static void take_recorded(struct vars *vars, const char *assignment)
{
	size_t length = vars_name_length(assignment);
	struct var *var;

	if (!length || assignment[length] != '=')
		return;
	var = lookup(vars, assignment, length);
	var->recorded = assignment + length + 1;
	if (var->built_in) {
		free(var->value);
		var->value = xstrdup(var->recorded);
	}
}

int vars_new(const struct policy_request *request, struct vars **out, struct error *err)
{
	AUTO(vars_free_auto) struct vars *vars = xcalloc(1, sizeof(*vars));
	AUTO(user_clear) struct user invoker = { 0 };
	AUTO_FREE char *cwd = getcwd(NULL, 0);
	struct var *workdir, *home;

	vars->request = request;
	if (user_invoker(&invoker, err) < 0)
		return -1;
	workdir = define(vars, "WORKDIR", cwd);
	home = define(vars, "USER_HOME", invoker.home);
	define(vars, "HOME", PRIVATE_HOME);
	define(vars, "TMPDIR", PRIVATE_TMPDIR);
	for (size_t i = 0; request->recorded_vars && i < request->recorded_vars->count; i++)
		take_recorded(vars, request->recorded_vars->items[i]);
	for (size_t i = 0; request->recorded_given && i < request->recorded_given->count; i++) {
		const char *name = request->recorded_given->items[i];

		lookup(vars, name, strlen(name))->given_before = true;
	}
	for (size_t i = 0; i < request->vars.count; i++)
		if (give(vars, request->vars.items[i], err) < 0)
			return -1;
	if (workdir->value && !workdir->given && !workdir->recorded && !request->any_workdir)
		workdir->refusal = workdir_refusal(workdir->value, home->value);
	*out = TAKE(vars);
	return 0;
}

/* Looks at a tool's default for a variable that another policy has declared or used. */
static int compare_defaults(const struct var *var, const struct node *value, struct policy *tool,
			    bool warns, struct error *err)
{
	if (var->tool == tool || var->given || var->given_before || value->type == NODE_NULL ||
	    (var->fallback && is(var->fallback->text, value->text)))
		return 0;
	if (var->tool)
		return fail_at(
			err, value->origin,
			"another tool has another default for $%.200s, and a sandbox has one "
			"value for each variable; rename one, or set it in the sandbox's "
			"\"vars\"",
			var->name);
	if (warns)
		remark(&tool->warnings, value->origin,
		       "this default for $%.200s has no effect, since a tool gets the sandbox's "
		       "value; choose another name",
		       var->name);
	return 0;
}

int vars_declare(struct vars *vars, const struct node *defaults, struct error *err)
{
	return vars_declare_for_tool(vars, defaults, NULL, false, err);
}

int vars_declare_for_tool(struct vars *vars, const struct node *defaults, struct policy *tool,
			  bool warns, struct error *err)
{
	if (node_expect_map(defaults, "vars", NULL, err) < 0)
		return -1;
	for (size_t i = 0; defaults && i < defaults->children.count; i += 2) {
		const struct node *key = defaults->children.items[i];
		const struct node *value = defaults->children.items[i + 1];
		size_t length = vars_name_length(key->text);
		struct var *var;

		if (!length || key->text[length])
			return fail_at(err, key->origin,
				       QUOTED " cannot name a variable; use letters, digits and _",
				       key->text);
		var = lookup(vars, key->text, length);
		if (var->built_in)
			return fail_at(err, key->origin,
				       "bailiff defines $%s itself; choose another name",
				       var->name);
		/* A name with no default must be given with --var. */
		if (value->type != NODE_NULL && node_expect_scalar(value, "vars", err) < 0)
			return -1;
		if (tool && (var->declared || var->value)) {
			var->known = true;
			if (compare_defaults(var, value, tool, warns, err) < 0)
				return -1;
			continue;
		}
		var->tool = tool;
		var->fallback = value->type == NODE_NULL ? NULL : value;
		var->declared = var->known = true;
	}
	return 0;
}

/* Whether the recorded value wins over the default. */
static bool keeps_value(const struct vars *vars, const struct var *var)
{
	const struct policy_request *request = vars->request;

	if (!var->fallback)
		return true;
	if (var->recorded[0] != '/' && strstr(var->recorded, REDACTED))
		return false;
	if (var->given_before)
		return true;
	/* If any --var is new, a default that is built from other variables is expanded again. */
	if (request->reloading)
		return !request->vars.count || !strchr(var->fallback->text, '$');
	/*
	 * In a replay, keep recorded paths, since that run's files were there. Other defaults win.
	 */
	return var->recorded[0] == '/';
}

static int evaluate(struct vars *vars, struct var *var, struct origin use, struct error *err);

/* $PROJECT and $GIT_DIR are looked for only once they are used, and a policy may have its own. */
static int follow_workdir(struct vars *vars, struct var *var, struct origin use, struct error *err)
{
	struct var *workdir = lookup(vars, "WORKDIR", strlen("WORKDIR"));
	const char *root = vars->request->root;
	AUTO(project_clear) struct project project = { 0 };

	if (var->value || var->declared ||
	    (!is(var->name, "PROJECT") && !is(var->name, "GIT_DIR")) ||
	    (var->recorded && (var->given_before || !workdir->given)))
		return 0;
	if (evaluate(vars, workdir, use, err) < 0)
		return -1;
	/* A container's paths mean nothing here. */
	if (root && !is(root, "/"))
		project_none(workdir->value, &project);
	else if (project_find(workdir->value, lookup(vars, "USER_HOME", strlen("USER_HOME"))->value,
			      &project, err) < 0)
		return -1;
	var->value = xstrdup(is(var->name, "PROJECT") ? project.top : project.git_dir);
	return 0;
}

static int evaluate(struct vars *vars, struct var *var, struct origin use, struct error *err)
{
	var->known = true;
	if (follow_workdir(vars, var, use, err) < 0)
		return -1;
	if (var->refusal)
		return fail_at(err, use, "%s", var->refusal);
	if (!var->value && var->recorded && keeps_value(vars, var))
		var->value = xstrdup(var->recorded);
	if (!var->value && !var->fallback)
		return fail_at(
			err, use,
			"$%.200s is not defined; give it with --var %.200s=VALUE%s, or write \\$ "
			"for a dollar sign",
			var->name, var->name, var->built_in ? "" : " or under \"vars\"");
	if (var->expanding)
		return fail_at(err, use, "$%.200s is defined in terms of itself", var->name);
	if (!var->value) {
		struct var *outer = TAKE_AS(vars->whole, var);

		if (vars->depth == CHAIN_LIMIT)
			return fail_at(err, use, "variables nest more than %d deep", CHAIN_LIMIT);
		var->expanding = true;
		vars->depth++;
		if (vars_expand(vars, var->fallback, FORM_LITERAL, &var->value, err) < 0)
			return -1;
		vars->depth--;
		vars->whole = outer;
		var->expanding = false;
	}
	if (!*var->value)
		return fail_at(err, use, "$%.200s is empty; give it a value, as with --var",
			       var->name);
	return 0;
}

/* `at` is a backslash. Returns what follows the escape. */
static const char *expand_escape(const char *at, enum text_form form, struct buffer *buffer)
{
	if (at[1] == 'x' && isxdigit((uint8_t)at[2]) && isxdigit((uint8_t)at[3]) &&
	    strncmp(at + 2, "00", 2) != 0) {
		char digits[] = { at[2], at[3], 0 };

		append(buffer, (char[]){ strtol(digits, NULL, 16), 0 }, form);
		return at + 4;
	}
	if (at[1] == '$' || at[1] == '\\') {
		append(buffer, (char[]){ at[1], 0 }, form);
		return at + 2;
	}
	VEC_PUSH(buffer, '\\');
	return at + 1;
}

int vars_expand(struct vars *vars, const struct node *node, enum text_form form, char **out,
		struct error *err)
{
	AUTO(buffer_clear) struct buffer buffer = { 0 };

	if (form != FORM_PATTERN && !node->quoted && strncmp(node->text, "~/", 2) == 0)
		return fail_at(err, node->origin,
			       "~ is not expanded; write $USER_HOME for your home or $HOME for the "
			       "workload's, or put quotes around " QUOTED,
			       node->text);
	for (const char *at = node->text; *at && buffer.count <= VALUE_LIMIT;) {
		bool braces = at[0] == '$' && at[1] == '{';
		const char *name = at + 1 + braces;
		size_t length = at[0] == '$' ? vars_name_length(name) : 0;

		if (braces && (!length || name[length] != '}'))
			return fail_at(err, node->origin,
				       "in " QUOTED ", \"${\" needs a name and \"}\"; defaults go "
				       "under \"vars\"",
				       node->text);
		if (length) {
			struct var *var = lookup(vars, name, length);

			if (evaluate(vars, var, node->origin, err) < 0)
				return -1;
			if (vars->whole)
				VEC_PUSH(&vars->uses, (struct use){ vars->whole, var });
			else
				var->stored |= form != FORM_ENV;
			append(&buffer, var->value, form);
			at = name + length + braces;
		} else if (*at == '\\') {
			at = expand_escape(at, form, &buffer);
		} else {
			VEC_PUSH(&buffer, *at);
			at++;
		}
	}
	if (buffer.count > VALUE_LIMIT)
		return fail_at(err, node->origin, "over the limit of %d bytes for a value",
			       VALUE_LIMIT);
	vars->expanded += buffer.count;
	if (vars->expanded > EXPANSION_LIMIT)
		return fail_at(err, node->origin,
			       "variables expand to far more than the limit of 4 MiB");
	*out = xmemdup(buffer.items, buffer.count);
	return 0;
}

int vars_optional(struct vars *vars, const char *name, const char **out, struct error *err)
{
	struct var *var = lookup(vars, name, strlen(name));

	var->known = var->stored = true;
	if (!var->value && var->recorded)
		var->value = xstrdup(var->recorded);
	if (var->fallback && evaluate(vars, var, var->fallback->origin, err) < 0)
		return -1;
	*out = var->value;
	return 0;
}

int vars_finish(struct vars *vars, struct strings *out, struct error *err)
{
	for (size_t i = vars->uses.count; i-- > 0;)
		vars->uses.items[i].part->stored |= vars->uses.items[i].whole->stored;
	VEC_EACH (item, &vars->all) {
		struct var *var = *item;

		/*
		 * A unit's drop-in stores a masked value for a variable that no rule used at the
		 * time.
		 */
		if (var->given && var->stored && strcmp(var->value, REDACTED) == 0)
			return fail(err,
				    "--var %.200s is masked, and a rule needs it; give its value",
				    var->name);
		/* Keep a value that is unused now, since a later reload may need it again. */
		if (!var->value && var->recorded && vars->request->reloading)
			var->value = xstrdup(var->recorded);
		if (!var->known && var->given)
			return fail(err, "--var %.200s: the policy has no such variable",
				    var->name);
		if (var->value)
			VEC_PUSH(out, xasprintf("%s=%s", var->name, var->value));
	}
	strings_sort_unique(out);
	return 0;
}

static bool overrides_default(const struct var *var)
{
	return var->recorded && !var->given && !var->given_before && var->stored && var->fallback &&
	       !strpbrk(var->fallback->text, "$\\") && strcmp(var->value, var->fallback->text) != 0;
}

void vars_report(struct vars *vars, struct policy *policy)
{
	VEC_EACH (item, &vars->all) {
		const struct var *var = *item;

		if (!var->value)
			continue;
		if (var->given || var->given_before)
			strings_add(&policy->given_vars, var->name);
		if (!var->stored)
			strings_add(&policy->unstored_vars, var->name);
		if (vars->request->reloading && overrides_default(var))
			remark(&policy->warnings, var->fallback->origin,
			       "$%.200s keeps its value, which is not this default; change it with "
			       "--var %.200s=VALUE",
			       var->name, var->name);
	}
}

char *vars_quote(const char *text, enum text_form form)
{
	const char *end = text + strlen(text);
	char *quoted = xcalloc(end - text + 1, 4), *out = quoted;

	for (const char *at = text; at < end;) {
		bool escaped = form == FORM_PATTERN && at[0] == '\\' && at[1];
		uint32_t character = 0;
		size_t length;

		at += escaped;
		length = utf8_decode(at, end - at, &character);
		if (!length || character_is_hidden(character) || (*at == ' ' && !at[1])) {
			out += sprintf(out, "\\x%02x", (uint8_t)*at++);
			continue;
		}
		if ((escaped && *at != 'x') || *at == '$' || *at == '\\')
			*out++ = '\\';
		out = mempcpy(out, at, length);
		at += length;
	}
	return quoted;
}

char *vars_unquote_pattern(const char *quoted)
{
	AUTO(buffer_clear) struct buffer buffer = { 0 };

	while (*quoted) {
		if (*quoted == '\\')
			quoted = expand_escape(quoted, FORM_PATTERN, &buffer);
		else
			VEC_PUSH(&buffer, *quoted++);
	}
	return xmemdup(buffer.items, buffer.count);
}

bool character_is_hidden(uint32_t character)
{
	return character_is_active(character) || character == 0xa0 || character == 0xfffe ||
	       character == 0xffff;
}
