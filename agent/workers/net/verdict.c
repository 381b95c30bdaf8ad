#include "workers/net/verdict.h"

#include <string.h>

#include "base/clock.h"
#include "policy/compile/lookups.h"

#define ALIAS_LIMIT 256

struct alias {
	char *name, *origin;
	uint64_t expires_ms;
	TAILQ_ENTRY(alias) link;
};

void aliases_init(struct aliases *aliases)
{
	TAILQ_INIT(&aliases->by_age);
}

static void forget(struct aliases *aliases, struct alias *alias)
{
	TAILQ_REMOVE(&aliases->by_age, alias, link);
	aliases->count--;
	free(alias->name);
	free(alias->origin);
	free(alias);
}

void aliases_clear(struct aliases *aliases)
{
	struct alias *alias = TAILQ_FIRST(&aliases->by_age), *next;

	for (; alias; alias = next) {
		next = TAILQ_NEXT(alias, link);
		forget(aliases, alias);
	}
}

static struct alias *find(const struct aliases *aliases, const char *name)
{
	struct alias *alias;

	TAILQ_FOREACH (alias, &aliases->by_age, link)
		if (strcmp(alias->name, name) == 0)
			return alias;
	return NULL;
}

void aliases_add(struct aliases *aliases, const char *name, const char *origin,
		 uint64_t lifetime_ms)
{
	struct alias *alias = xcalloc(1, sizeof(*alias)), *known = find(aliases, name);

	alias->name = xstrdup(name);
	alias->origin = xstrdup(origin);
	alias->expires_ms = monotonic_ms() + lifetime_ms;
	TAILQ_INSERT_TAIL(&aliases->by_age, alias, link);
	if (++aliases->count > ALIAS_LIMIT && !known)
		known = TAILQ_FIRST(&aliases->by_age);
	if (known)
		forget(aliases, known);
}

static bool resolves(const struct tables *tables, const char *name)
{
	return tables_judge_lookup(tables, name).flags & RULING_ALLOW;
}

struct ruling question_judge(const struct question *question, const struct tables *tables,
			     const struct aliases *aliases, const struct strings *search,
			     char **origin)
{
	struct ruling ruling =
		lookup_judge(tables, question->name, question->type == LDNS_RR_TYPE_PTR, search);
	const struct alias *alias =
		ruling.flags & RULING_ALLOW ? NULL : find(aliases, question->name);

	if (alias && alias->expires_ms > monotonic_ms() && resolves(tables, alias->origin)) {
		*origin = xstrdup(alias->origin);
		return tables_judge_alias(tables, alias->origin, question->name);
	}
	*origin = xstrdup(question->name);
	return ruling;
}

bool answer_is_denied(const struct answer *answer, const struct tables *tables, const char *origin,
		      struct ruling *ruling)
{
	for (size_t i = 0; i < answer->aliases.count && ruling->flags & RULING_ALLOW; i++)
		*ruling = tables_judge_alias(tables, origin, answer->aliases.items[i].name);
	return !(ruling->flags & RULING_ALLOW);
}
