#include "workers/net/addresses.h"

#include <string.h>

#include "base/clock.h"
#include "policy/names.h"

/* An address. Its names are in the kernel alone. */
struct granted {
	struct resolved_key key; /* its `slot` is how many are in use */
	uint64_t expires;        /* when the last of them does */
};

void name_grants_init(struct name_grants *grants, struct grant_pool *pool, uint64_t cgroup)
{
	*grants = (struct name_grants){ .pool = pool, .cgroup = cgroup };
	LIST_INSERT_HEAD(&pool->sandboxes, grants, link);
}

static void forget(struct name_grants *grants, struct granted *granted, bool revoke)
{
	grants->count -= granted->key.slot;
	grants->pool->count -= granted->key.slot;
	while (revoke && granted->key.slot-- > 0)
		kernel_remove_resolved(grants->pool->maps, &granted->key);
	map_remove(&grants->by_address, granted);
}

/* Forgets those that expire before `limit` or with it. */
static void forget_until(struct name_grants *grants, uint64_t limit, bool revoke)
{
	struct granted *granted = map_first(&grants->by_address), *next;

	for (; granted; granted = next) {
		next = map_next(granted);
		if (granted->expires <= limit)
			forget(grants, granted, revoke);
	}
}

void name_grants_clear(struct name_grants *grants, bool revoke)
{
	forget_until(grants, FOREVER, revoke);
	LIST_REMOVE(grants, link);
}

static bool evict(struct name_grants *grants)
{
	struct granted *granted;

	MAP_EACH (granted, &grants->by_address)
		if (granted->expires != FOREVER) {
			forget(grants, granted, true);
			return true;
		}
	return false;
}

static bool make_room(struct name_grants *grants)
{
	struct name_grants *largest = grants, *other;

	if (grants->count >= GRANT_SANDBOX_LIMIT)
		return evict(grants);
	if (grants->pool->count < RESOLVED_HOST_LIMIT)
		return true;
	LIST_FOREACH (other, &grants->pool->sandboxes, link)
		if (other->count > largest->count)
			largest = other;
	return evict(largest) || evict(grants);
}

/* Finds or makes the address's entry, as the newest. */
static struct granted *touch(struct name_grants *grants, const __u32 address[4])
{
	struct granted *granted = map_add(&grants->by_address, address,
					  sizeof(granted->key.address), sizeof(*granted));

	granted->key.cgroup = grants->cgroup;
	memcpy(granted->key.address, address, sizeof(granted->key.address));
	map_move_to_end(&grants->by_address, granted);
	return granted;
}

static void count_slot(struct name_grants *grants, struct granted *granted, uint64_t slot,
		       uint64_t expires)
{
	size_t added = slot >= granted->key.slot ? slot + 1 - granted->key.slot : 0;

	granted->key.slot += added;
	grants->count += added;
	grants->pool->count += added;
	if (expires > granted->expires)
		granted->expires = expires;
}

/* The name's own slot, or one that has expired, or a new one, or the next to expire. */
static uint64_t choose_slot(const struct name_grants *grants, const struct granted *granted,
			    struct resolved_name *grant)
{
	uint64_t soonest = FOREVER, weakest = NAME_SLOTS;
	struct resolved_key key = granted->key;
	struct resolved_name held;

	for (key.slot = 0; key.slot < granted->key.slot; key.slot++) {
		if (!kernel_find_resolved(grants->pool->maps, &key, &held))
			return key.slot;
		if (held.size == grant->size && memcmp(held.key, grant->key, grant->size) == 0) {
			grant->expires =
				held.expires > grant->expires ? held.expires : grant->expires;
			return key.slot;
		}
		if (held.expires < soonest) {
			soonest = held.expires;
			weakest = key.slot;
		}
	}
	return soonest > grant->resolved_at && key.slot < NAME_SLOTS ? key.slot : weakest;
}

int name_grants_add(struct name_grants *grants, const struct endpoint *address, const char *name,
		    uint64_t lifetime_ms)
{
	struct resolved_name grant = { .resolved_at = boot_clock_ns() };
	bool local = endpoint_is_local(address);
	struct granted *granted;
	struct resolved_key key;

	grant.expires =
		lifetime_ms == FOREVER ? FOREVER : grant.resolved_at + lifetime_ms * 1000000;
	grant.size = name_key(name, local, grant.key);
	if (!grant.size || !endpoint_is_host(address) || (local && lifetime_ms != FOREVER))
		return 0;
	if (!make_room(grants))
		return -1;
	granted = touch(grants, address->address);
	key = granted->key;
	key.slot = choose_slot(grants, granted, &grant);
	if (key.slot == NAME_SLOTS || kernel_set_resolved(grants->pool->maps, &key, &grant) < 0)
		return -1;
	count_slot(grants, granted, key.slot, grant.expires);
	return 0;
}

static struct name_grants *find_sandbox(struct grant_pool *pool, uint64_t cgroup)
{
	struct name_grants *grants;

	LIST_FOREACH (grants, &pool->sandboxes, link)
		if (grants->cgroup == cgroup)
			return grants;
	return NULL;
}

void grant_pool_adopt(struct grant_pool *pool)
{
	struct resolved_key key, next;

	for (bool more = kernel_next_resolved(pool->maps, NULL, &key); more; key = next) {
		struct name_grants *grants = find_sandbox(pool, key.cgroup);
		struct resolved_name grant;

		more = kernel_next_resolved(pool->maps, &key, &next);
		if (grants && kernel_find_resolved(pool->maps, &key, &grant))
			count_slot(grants, touch(grants, key.address), key.slot, grant.expires);
		else
			kernel_remove_resolved(pool->maps, &key);
	}
}

void grant_pool_sweep(struct grant_pool *pool)
{
	uint64_t now = boot_clock_ns();
	struct name_grants *grants;

	LIST_FOREACH (grants, &pool->sandboxes, link)
		forget_until(grants, now, true);
}
