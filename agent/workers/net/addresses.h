/* Which addresses stand for which names in each sandbox, and for how long. */
#pragma once

#include <sys/queue.h>

#include "base/map.h"
#include "kernel/names.h"

#define GRANT_SANDBOX_LIMIT 4096
#define FOREVER UINT64_MAX

struct name_grants {
	struct grant_pool *pool;
	uint64_t cgroup;
	struct map by_address; /* the one granted longest ago comes first */
	size_t count;          /* of slots */
	LIST_ENTRY(name_grants) link;
};

/* All zeroes but for `maps` is an empty one. */
struct grant_pool {
	const struct name_maps *maps;
	LIST_HEAD(, name_grants) sandboxes;
	size_t count;
};

void name_grants_init(struct name_grants *grants, struct grant_pool *pool, uint64_t cgroup);
/* Without `revoke` they stay in the kernel, for the next agent. */
void name_grants_clear(struct name_grants *grants, bool revoke);
/*
 * Once this returns 0, the kernel knows. At a limit, the sandbox's own oldest grants make room or,
 * if the host is full, those of the sandbox that has the most. Only a grant FOREVER, which is one
 * from /etc/hosts, can be of a local address.
 */
int name_grants_add(struct name_grants *grants, const struct endpoint *address, const char *name,
		    uint64_t lifetime_ms);

/* Takes over those in the kernel, and removes those of no sandbox. */
void grant_pool_adopt(struct grant_pool *pool);
void grant_pool_sweep(struct grant_pool *pool);
