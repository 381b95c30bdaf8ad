/* If a credential in the working directory or a home is a symlink, denies its target too. */
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "policy/pattern.h"
#include "policy/request.h"
#include "policy/survey/survey.h"

/* Adds the files directly in `top` that the patterns for any depth match. */
static void find_at_top(const struct survey *survey, const struct strings *patterns,
			const char *top, struct strings *out)
{
	VEC_EACH (pattern, patterns)
		if (strncmp(*pattern, "**/", strlen("**/")) == 0)
			survey_glob(survey, top, *pattern + strlen("**"), out);
}

static bool is_excepted(const struct survey *survey, const struct rule *rule, const char *top,
			const char *path)
{
	AUTO(strings_clear) struct strings excepted = { 0 };

	find_at_top(survey, &rule->excepts, top, &excepted);
	VEC_EACH (other, &excepted)
		if (strcmp(*other, path) == 0)
			return true;
	return false;
}

/*
 * Whether to deny a link's target. An earlier run could plant a link to block the next run, so
 * system files and the directories above the work are never denied.
 */
static bool may_be_credential(const struct survey *survey, const struct strings *tops,
			      const char *path)
{
	bool is_systems = path_is_within(path, "/usr");
	unsigned type = survey_type(survey, path);

	VEC_EACH (top, tops) {
		if (path_is_within(*top, path))
			return false;
		/* A working directory such as /usr/src/app is not a system directory. */
		if (path_is_within(*top, "/usr") && path_is_within(path, *top))
			is_systems = false;
	}
	return (!type || type == S_IFREG || type == S_IFDIR || type == S_IFIFO) && !is_systems &&
	       !path_is_within(path, "/proc") && strcmp(path, "/etc") != 0;
}

static void cover_top(const struct survey *survey, const struct rule *rule,
		      const struct strings *tops, const char *top, struct strings *patterns)
{
	AUTO(strings_clear) struct strings found = { 0 };
	size_t at_top;

	find_at_top(survey, &rule->targets, top, &found);
	at_top = found.count;
	for (size_t i = 0; i < found.count; i++) {
		AUTO_FREE char *real = survey_resolve(survey, found.items[i]);

		if (!real || !may_be_credential(survey, tops, real))
			continue;
		if (strcmp(real, found.items[i]) != 0 &&
		    !is_excepted(survey, rule, top, found.items[i]))
			VEC_PUSH(patterns, pattern_escape(real));
		/*
		 * Dotfile managers link single files, such as ~/.aws/credentials, so look inside
		 * too.
		 */
		if (i < at_top && !rule->only_files)
			survey_glob(survey, real, "/*", &found);
	}
}

void cover_credential_links(struct survey *survey)
{
	static const char *const names[] = { "WORKDIR", "PROJECT", "USER_HOME", "HOME" };
	AUTO(strings_clear) struct strings tops = { 0 };

	for (size_t i = 0; i < COUNT(names); i++) {
		char *top = survey_resolve(survey, policy_var(survey->policy, names[i]));

		if (top && strcmp(top, PRIVATE_HOME) != 0)
			VEC_PUSH(&tops, TAKE(top));
		free(top);
	}
	strings_sort_unique(&tops);
	VEC_EACH (rule, &survey->policy->rules) {
		AUTO(strings_clear) struct strings patterns = { 0 };

		if (rule->kind != FILES_DENY || !rule->unless_made)
			continue;
		VEC_EACH (top, &tops)
			cover_top(survey, rule, &tops, *top, &patterns);
		VEC_EACH (pattern, &patterns)
			strings_add(&rule->targets, *pattern);
		strings_sort_unique(&rule->targets);
	}
}
