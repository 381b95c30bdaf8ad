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
	struct map by_address; /* oldest first */
	size_t count;          /* slots in use */
	LIST_ENTRY(name_grants) link;
};

/* The state shared by all sandboxes. To initialise, set `maps` and zero the rest. */
struct grant_pool {
	const struct name_maps *maps;
	LIST_HEAD(, name_grants) sandboxes;
	size_t count;
};

void name_grants_init(struct name_grants *grants, struct grant_pool *pool, uint64_t cgroup);
/* Without `revoke`, the addresses stay in the kernel for the next worker. */
void name_grants_clear(struct name_grants *grants, bool revoke);
/*
 * Tells the kernel that `address` stands for `name`. At a limit, this evicts the sandbox's oldest
 * address or, if the host is full, one of the sandbox that has the most. A local address is
 * accepted only with a lifetime of FOREVER, which means that it comes from /etc/hosts.
 */
int name_grants_add(struct name_grants *grants, const struct endpoint *address, const char *name,
		    uint64_t lifetime_ms);

/* Takes over the entries that are in the kernel, and removes those that belong to no sandbox. */
void grant_pool_adopt(struct grant_pool *pool);
void grant_pool_sweep(struct grant_pool *pool);
