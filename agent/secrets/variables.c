#include "secrets/variables.h"

#include <string.h>

#include "secrets/words.h"

bool assignment_is_secret(const char *assignment)
{
	const char *sign = strchr(assignment, '=');

	return sign && sign[1] && name_is_secret((struct span){ assignment, sign }, NAME_ASSIGNED);
}

bool assignment_is_of(const char *assignment, const struct strings *names)
{
	size_t length = strcspn(assignment, "=");

	VEC_EACH (name, names)
		if (strncmp(*name, assignment, length) == 0 && !(*name)[length])
			return true;
	return false;
}

static bool is_switch(const char *value)
{
	static const char *const words[] = { "0",  "1",  "true", "false", "yes",
					     "no", "on", "off",  "none",  REDACTED };

	for (size_t i = 0; i < COUNT(words); i++)
		if (strcasecmp(value, words[i]) == 0)
			return true;
	return false;
}

void secret_values_add(const struct strings *assignments, struct strings *values)
{
	VEC_EACH (assignment, assignments) {
		const char *value = strchrnul(*assignment, '=') + 1;

		/*
		 * Require that the path exists, since a key in base64 may start with a slash too.
		 */
		if (assignment_is_secret(*assignment) && !is_switch(value) &&
		    !(*value == '/' && access(value, F_OK) == 0))
			strings_add(values, value);
	}
}

char *path_without_secrets(const char *path, const struct strings *vars,
			   char *(*escape)(const char *text))
{
	char *result = xstrdup(path);

	VEC_EACH (var, vars) {
		const char *value = strchrnul(*var, '=') + 1, *at;
		AUTO_FREE char *secret = NULL, *marker = NULL;

		if (!assignment_is_secret(*var) || *value == '/')
			continue;
		secret = escape(value);
		marker = escape(REDACTED);
		for (size_t from = 0; (at = value_find(result, result + from, secret));) {
			AUTO_FREE char *before = result;

			from = at - before + strlen(marker);
			result = xasprintf("%.*s%s%s", (int)(at - before), before, marker,
					   at + strlen(secret));
		}
	}
	return result;
}
