/* Works out what a recorded policy allows. It uses the text alone, so that any machine agrees. */
#pragma once

#include "event.pb-c.h"
#include "reports/evidence/mapping.h"

struct grants {
	fact_set facts;
	struct strings writable; /* paths on the host, up to the first wildcard */
	struct strings named;    /* "process.allow: mount", and likewise for capabilities */
	json_t *digests;         /* an object whose keys are digests in hex */
	struct strings data;     /* readable paths that are no part of the system */
	json_t *causes;          /* for some of the facts, [fact, the grant that shows it] */
};

void grants_read(const Bailiff__SandboxStart *start, struct grants *out);
void grants_clear(struct grants *grants);
/* Whether the rule, as events name it, allows something. */
bool rule_is_grant(const char *rule);
/* Adds the grants of a recorded policy that no event has as its rule: `named` above. */
void grants_list_named(json_t *document, struct strings *out);
/* The grant that an allowed operation uses, besides any secrets; or NULL. The caller frees it. */
char *grant_used_by(const Bailiff__Event *event);
