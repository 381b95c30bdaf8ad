/* Whether a sandbox may look a name up, and whether a refusal is worth mentioning. */
#pragma once

#include <sys/queue.h>

#include "policy/compile/tables.h"
#include "workers/net/wire.h"

struct alias;

/* The CNAME targets of allowed names, remembered for clients that follow a CNAME themselves. */
struct aliases {
	TAILQ_HEAD(, alias) by_age;
	size_t count;
};

void aliases_init(struct aliases *aliases);
void aliases_clear(struct aliases *aliases);
void aliases_add(struct aliases *aliases, const char *name, const char *origin,
		 uint64_t lifetime_ms);

/* `*origin` gets the name that the answer's addresses will stand for. The caller frees it. */
struct ruling question_judge(const struct question *question, const struct tables *tables,
			     const struct aliases *aliases, const struct strings *search,
			     char **origin);
/*
 * Judges the answer's CNAMEs, and updates `*ruling`. True if one is denied on all of `origin`'s
 * ports.
 */
bool answer_is_denied(const struct answer *answer, const struct tables *tables, const char *origin,
		      struct ruling *ruling);
