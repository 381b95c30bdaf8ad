#include "naive_support.h"

#include <string.h>

#include "base/text.h"

#define KIND(kind) (1u << (kind))
#define READERS (KIND(FILES_READ) | KIND(FILES_WRITE) | KIND(EXEC_ALLOW) | KIND(EXEC_LIBRARIES))

static size_t character_size(const char *name)
{
	uint32_t character;
	size_t size = utf8_decode(name, strcspn(name, "/"), &character);

	return size ? size : 1;
}

static unsigned char literal(const char **glob)
{
	*glob += **glob == '\\';
	return *(*glob)++;
}

/* Moves `*glob` from "[" to past "]". */
static bool in_brackets(const char **glob, unsigned char byte)
{
	bool negated = (*glob)[1] == '!' || (*glob)[1] == '^', listed = false;

	*glob += 1 + negated;
	do {
		unsigned char low = literal(glob), high = low;

		if (**glob == '-' && (*glob)[1] != ']') {
			(*glob)++;
			high = literal(glob);
		}
		listed |= low <= byte && byte <= high;
	} while (**glob != ']');
	(*glob)++;
	return listed != negated;
}

/* `glob` is one component with no braces. `name` ends at a slash. */
static bool name_matches(const char *glob, const char *name)
{
	bool ended = !*name || *name == '/';

	if (*glob == '*')
		return name_matches(glob + 1, name) ||
		       (!ended && name_matches(glob, name + character_size(name)));
	if (!*glob || ended)
		return !*glob && ended;
	if (*glob == '?')
		return name_matches(glob + 1, name + character_size(name));
	if (*glob == '[')
		return in_brackets(&glob, *name) && name_matches(glob, name + character_size(name));
	return literal(&glob) == (unsigned char)*name && name_matches(glob, name + 1);
}

/* Steps over a character, brackets or braces. */
static const char *step_over(const char *glob)
{
	if (*glob == '[') {
		in_brackets(&glob, 0);
	} else if (*glob == '{') {
		for (glob++; *glob != '}';)
			glob = step_over(glob);
		glob++;
	} else {
		literal(&glob);
	}
	return glob;
}

static void expand_braces(const char *glob, struct strings *out)
{
	const char *open = glob;

	while (*open && *open != '{')
		open = step_over(open);
	if (!*open) {
		strings_add(out, glob);
		return;
	}
	for (const char *end = open; *end != '}';) {
		const char *start = ++end;
		char *choice;

		while (*end != ',' && *end != '}')
			end = step_over(end);
		choice = xasprintf("%.*s%.*s%s", (int)(open - glob), glob, (int)(end - start),
				   start, step_over(open));
		expand_braces(choice, out);
		free(choice);
	}
}

static const char *next_name(const char *path)
{
	path += strcspn(path, "/");
	return path + (*path == '/');
}

static void expand_with_plain(const char *glob, const char *marks, struct strings *out)
{
	AUTO_FREE char *escaped = xcalloc(2 * strlen(glob) + 1, 1);

	for (char *end = escaped; *glob; *end++ = (char)literal(&glob))
		if (*glob == '\\' || strchr(marks, *glob))
			*end++ = '\\';
	expand_braces(escaped, out);
}

/* Which marks may also stand for themselves. */
enum reading {
	EXACTLY,
	BRACKETS_TOO,
	BRACES_TOO
};

/* `path` has no leading slash. */
static bool path_matches(const char *pattern, const char *path, bool beneath, enum reading reading)
{
	AUTO_FREE char *glob = xmemdup(pattern, strcspn(pattern, "/"));
	AUTO(strings_clear) struct strings choices = { 0 };
	const char *rest = next_name(pattern);

	if (!*pattern)
		return beneath || !*path;
	if (strcmp(glob, "**") == 0)
		return path_matches(rest, path, beneath, reading) ||
		       (*path && path_matches(pattern, next_name(path), beneath, reading));
	expand_braces(glob, &choices);
	if (reading >= BRACKETS_TOO)
		expand_with_plain(glob, "[", &choices);
	if (reading >= BRACES_TOO) {
		expand_with_plain(glob, "{}", &choices);
		expand_with_plain(glob, "[{}", &choices);
	}
	VEC_EACH (choice, &choices) {
		if (!**choice || strcmp(*choice, ".") == 0 || strcmp(*choice, "\\.") == 0) {
			if (path_matches(rest, path, beneath, reading))
				return true;
		} else if (*path && name_matches(*choice, path) &&
			   path_matches(rest, next_name(path), beneath, reading)) {
			return true;
		}
	}
	return false;
}

static bool is_for_any_depth(const char *pattern)
{
	while (*pattern == '/' || strncmp(pattern, "./", 2) == 0)
		pattern++;
	return strncmp(pattern, "**", 2) == 0;
}

static bool any_matches(const struct strings *patterns, const char *path, bool beneath, bool widely)
{
	VEC_EACH (pattern, patterns) {
		enum reading wide = is_for_any_depth(*pattern) ? BRACKETS_TOO : BRACES_TOO;

		if (path_matches(*pattern, path + 1, beneath, widely ? wide : EXACTLY))
			return true;
	}
	return false;
}

static bool covers(const struct rule *rule, const char *path, bool directory)
{
	bool list = rule->kind == FILES_LIST;

	if ((list && !directory) || (rule->only_files && directory))
		return false;
	return any_matches(&rule->targets, path, !list && !rule->only_files,
			   rule_protects_files(rule) || rule->kind == EXEC_DENY) &&
	       !any_matches(&rule->excepts, path, true, rule_grants_paths(rule));
}

/* Which of a kind's rules are asked about. */
enum which {
	USUAL,
	DIGEST,
	UNLESS_MADE,
	WITH_WRITES
};

static bool is_asked(const struct rule *rule, enum which which)
{
	if (which == DIGEST)
		return rule->has_digest;
	if (which == UNLESS_MADE)
		return rule->unless_made;
	return !rule->unless_made && (!rule->only_writes || which == WITH_WRITES);
}

/* The number of the last rule of those kinds that covers the path, or 0. */
static uint16_t last_rule(const struct policy *policy, unsigned kinds, enum which which,
			  const char *path, bool directory)
{
	for (size_t i = policy->rules.count; i-- > 0;) {
		const struct rule *rule = &policy->rules.items[i];

		if (kinds & KIND(rule->kind) && is_asked(rule, which) &&
		    covers(rule, path, directory))
			return RULE_FIRST + i;
	}
	return 0;
}

bool naive_may_stand_for(const struct policy *policy, unsigned number, unsigned other,
			 const char *path, bool directory)
{
	const struct rule *rule = policy_rule(policy, number);

	return rule && rule->unless_made && rule->kind == policy_rule(policy, other)->kind &&
	       covers(rule, path, directory);
}

bool naive_applies(const struct policy *policy, enum rule_kind kind, const char *path,
		   bool directory)
{
	return last_rule(policy, KIND(kind), USUAL, path, directory);
}

static struct ruling rule_on(const struct policy *policy, unsigned grants, unsigned withholds,
			     const char *path, bool directory, bool made)
{
	uint16_t denial = last_rule(policy, KIND(FILES_DENY), USUAL, path, directory), grant = 0;
	bool writes = withholds == KIND(FILES_READ_ONLY);
	uint16_t flags = 0;

	for (size_t i = 0; i < policy->own_dirs.count; i++) {
		size_t length = strlen(policy->own_dirs.items[i]);

		if (strncmp(path, policy->own_dirs.items[i], length) == 0 &&
		    (!path[length] || path[length] == '/'))
			return (struct ruling){ RULE_OWN_STATE, RULING_FIRM, 0 };
	}
	if (!denial)
		denial = last_rule(policy, withholds, USUAL, path, directory);
	if (!denial && !made) {
		denial = last_rule(policy, KIND(FILES_DENY), UNLESS_MADE, path, directory);
		if (!denial && last_rule(policy, grants, USUAL, path, directory))
			denial = last_rule(policy, withholds, UNLESS_MADE, path, directory);
		flags = denial ? RULING_UNLESS_MADE : 0;
	}
	if (withholds == KIND(EXEC_DENY))
		grant = last_rule(policy, KIND(EXEC_ALLOW), DIGEST, path, directory);
	if (!grant)
		grant = last_rule(policy, grants, USUAL, path, directory);
	if (grant && !denial)
		return (struct ruling){ grant, RULING_ALLOW, 0 };
	if (last_rule(policy, KIND(AUDIT_QUIET), writes ? WITH_WRITES : USUAL, path, directory))
		flags |= RULING_QUIET;
	return (struct ruling){ denial, flags, 0 };
}

struct ruling naive_path(const struct policy *policy, const char *path, bool directory,
			 unsigned question)
{
	static const struct {
		unsigned grants, withholds;
	} kinds[ACCESS_COUNT] = {
		[ACCESS_READ] = { READERS, 0 },
		[ACCESS_LIST] = { READERS | KIND(FILES_LIST), 0 },
		[ACCESS_WRITE] = { KIND(FILES_WRITE), KIND(FILES_READ_ONLY) },
		[ACCESS_EXEC] = { KIND(EXEC_ALLOW), KIND(EXEC_DENY) },
		[ACCESS_MAP] = { KIND(EXEC_ALLOW) | KIND(EXEC_LIBRARIES), KIND(EXEC_DENY) },
	};

	unsigned access = question & ~AS_MADE;

	return rule_on(policy, kinds[access].grants, kinds[access].withholds, path, directory,
		       question & AS_MADE);
}

struct ruling naive_unix_path(const struct policy *policy, const char *path)
{
	return rule_on(policy, KIND(NETWORK_UNIX), 0, path, false, false);
}
