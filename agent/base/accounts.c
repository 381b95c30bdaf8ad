#include "base/accounts.h"

#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/output.h"
#include "base/portable.h"

#define GETENT "/usr/bin/getent"

/* Returns getent's answer. Returns NULL if libc can answer by itself, or if there is no getent. */
static FILE *ask_host(const char *database, const char *key)
{
	char *const words[] = { "getent", "--", (char *)database, (char *)key, NULL };

	return portable_in_use() ? output_of(GETENT, words) : NULL;
}

/* getent would take such a name as "4294967296" or "+0" for a number, and give root. */
static bool looks_numeric(const char *name)
{
	return !name[strspn(name, "0123456789+- \t\n\v\f\r")];
}

static const struct passwd *ask_for_user(const char *key)
{
	AUTO(fclose_auto) FILE *answer = ask_host("passwd", key);

	return answer ? fgetpwent(answer) : NULL;
}

const struct passwd *account_by_id(uid_t uid)
{
	AUTO_FREE char *key = xasprintf("%u", uid);

	return getpwuid(uid) ?: ask_for_user(key);
}

const struct passwd *account_by_name(const char *name)
{
	return getpwnam(name) ?: looks_numeric(name) ? NULL : ask_for_user(name);
}

const struct group *account_group(const char *name)
{
	const struct group *group = getgrnam(name);
	AUTO(fclose_auto)
	FILE *answer = group || looks_numeric(name) ? NULL : ask_host("group", name);

	return answer ? fgetgrent(answer) : group;
}

void account_memberships(const char *name, gid_t primary, struct group_ids *out)
{
	AUTO(fclose_auto) FILE *answer = ask_host("initgroups", name);
	int count = NGROUPS_MAX;
	AUTO_FREE gid_t *ids = NULL;

	/* The answer is the name, and then the groups' numbers. */
	if (answer && fseek(answer, (long)strlen(name), SEEK_SET) == 0) {
		VEC_PUSH(out, primary);
		for (char word[16]; fscanf(answer, "%15s", word) == 1;)
			if (looks_numeric(word) && strtoul(word, NULL, 10) != primary)
				VEC_PUSH(out, strtoul(word, NULL, 10));
		return;
	}
	ids = xcalloc(NGROUPS_MAX, sizeof(*ids));
	getgrouplist(name, primary, ids, &count);
	for (int i = 0; i < count && i < NGROUPS_MAX; i++)
		VEC_PUSH(out, ids[i]);
}
