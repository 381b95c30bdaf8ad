#include "reports/learn/tree.h"

#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "policy/hazards.h"
#include "policy/load/vars.h"
#include "policy/pattern.h"
#include "reports/learn/varying.h"

static bool names(const char *assignment, const char *name)
{
	return strncmp(assignment, name, strlen(name)) == 0 && assignment[strlen(name)] == '=';
}

/* Returns the run's NAME=VALUE whose value is the longest prefix of the path, or NULL. */
static const char *variable_above(const struct run *run, const char *path)
{
	const char *best = NULL;
	size_t longest = 1;

	VEC_EACH (var, &run->vars) {
		const char *value = strchr(*var, '=') + 1;
		size_t length = strlen(value);

		/*
		 * Use $TMPDIR only for the private /tmp itself: a path beneath it may be the
		 * host's.
		 */
		if (value[0] != '/' || vars_name_length(*var) + 1 != (size_t)(value - *var) ||
		    value == *var + 1 || !path_is_within(path, value) ||
		    (names(*var, "TMPDIR") && (path[length] || !run->launched)))
			continue;
		if (length > longest || (best && length == longest && names(*var, "WORKDIR") &&
					 !names(best, "TMPDIR"))) {
			best = *var;
			longest = length;
		}
	}
	return best;
}

/*
 * Sets `wide` and `in_workdir` for a new place, whose path is the first `length` bytes of `path`.
 */
static void survey(struct place *place, const struct run *run, const char *path, size_t length)
{
	AUTO_FREE char *own = xmemdup(path, length ? length : 1);
	bool variable = place->name[0] == '$' && !place->parent->parent;

	place->wide = hazard_is_wide(own, run_var(run, "USER_HOME")) ||
		      (!variable && !strchr(own + 1, '/'));
	place->in_workdir = place->parent->in_workdir ||
			    (variable && !place->wide && strcmp(place->name, "$WORKDIR") == 0);
}

static struct place *child_of(struct tree *tree, struct place *parent, const char *name,
			      size_t length, bool *fresh)
{
	char key[sizeof(parent) + PATH_LIMIT + 1];
	struct place *child;

	memcpy(mempcpy(key, &parent, sizeof(parent)), name, length);
	child = map_find(&tree->index, key, sizeof(parent) + length);
	*fresh = !child;
	if (child || tree->places.count == TREE_LIMIT)
		return child;
	child = map_add(&tree->index, key, sizeof(parent) + length, sizeof(*child));
	child->name = xmemdup(name, length);
	child->parent = parent;
	parent->directory = true;
	VEC_PUSH(&parent->children, child);
	VEC_PUSH(&tree->places, child);
	return child;
}

static bool is_numbered(const char *path, size_t length)
{
	AUTO_FREE char *own = path_is_within(path, "/proc/self") ? xmemdup(path, length) : NULL;

	return own && fnmatch("/proc/self/?(task/+([0-9])/)@(task|fd|fdinfo)/+([0-9])", own,
			      FNM_EXTMATCH) == 0;
}

struct place *tree_place(struct tree *tree, const struct run *run, const char *path, bool exact,
			 size_t *length)
{
	const char *var = variable_above(run, path);
	AUTO_FREE char *root =
		xasprintf("%s%.*s", var ? "$" : "", var ? (int)strnlen(var, PATH_LIMIT - 1) : 0,
			  var ? var : "");
	size_t at = var ? strlen(strchr(var, '=') + 1) : 0;
	struct place *place;
	bool fresh;

	place = child_of(tree, &tree->top, root, strcspn(root, "="), &fresh);
	while (place) {
		size_t size;

		if (fresh) {
			survey(place, run, path, at);
			place->numbered = is_numbered(path, at);
		}
		if (!path[at] || !path[at + 1] ||
		    (!exact && place->made && place->directory && !place->wide))
			break;
		size = strcspn(path + at + 1, "/");
		place = child_of(tree, place, path + at + 1, size, &fresh);
		at += 1 + size;
	}
	*length = at ? at : 1;
	return place;
}

void tree_clear(struct tree *tree)
{
	VEC_EACH (place, &tree->places) {
		free((*place)->name);
		free((*place)->children.items);
		free((*place)->digest);
	}
	free(tree->places.items);
	free(tree->top.children.items);
	map_clear(&tree->index);
	*tree = (struct tree){ 0 };
}

char *place_pattern(const struct place *place)
{
	if (place->numbered)
		return xstrdup("*");
	return place->made ? varying_pattern(place->name, place->removed)
			   : pattern_escape(place->name);
}

char *place_text(const struct place *place)
{
	AUTO_FREE char *rest = xstrdup(""), *quoted = NULL;

	for (; place->parent->parent; place = place->parent) {
		AUTO_FREE char *pattern = place_pattern(place), *before = rest;

		rest = xasprintf("/%s%s", pattern, before);
	}
	quoted = vars_quote(rest, FORM_PATTERN);
	return xasprintf("%s%s", place->name, *place->name || *quoted ? quoted : "/");
}
