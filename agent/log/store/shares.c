#include "log/store/shares.h"

#include <string.h>

/* More sandboxes than can write to a default segment, yet few enough to list in one record. */
#define SHARES_LIMIT 32768

static void count(struct shares *shares, const char *id, const char *name, uint64_t records,
		  uint64_t bytes)
{
	Bailiff__Share *share = map_find_text(&shares->by_id, id);

	shares->bytes += bytes;
	if (!share && shares->list.count == SHARES_LIMIT) {
		shares->incomplete = true;
		return;
	}
	if (!share) {
		share = map_add_text(&shares->by_id, id, sizeof(*share));
		bailiff__share__init(share);
		share->sandbox_id = (char *)map_key(share);
		share->sandbox = xstrdup(name ? name : "");
		VEC_PUSH(&shares->list, share);
	}
	share->records += records;
	share->bytes += bytes;
}

void shares_add(struct shares *shares, const Bailiff__Event *event, size_t size)
{
	count(shares, event->sandbox_id, event->sandbox, 1, size);
	shares->retention |= event->retention != NULL;
}

void shares_merge(struct shares *shares, const Bailiff__SegmentUsage *usage)
{
	shares->incomplete |= !usage || usage->incomplete;
	for (size_t i = 0; usage && i < usage->n_shares; i++) {
		const Bailiff__Share *share = usage->shares[i];

		count(shares, share->sandbox_id, share->sandbox, share->records, share->bytes);
	}
}

static int compare_sizes(const void *one, const void *other)
{
	const Bailiff__Share *left = *(Bailiff__Share *const *)one;
	const Bailiff__Share *right = *(Bailiff__Share *const *)other;

	if (left->bytes != right->bytes)
		return left->bytes > right->bytes ? -1 : 1;
	return strcmp(left->sandbox_id, right->sandbox_id);
}

void shares_rank(struct shares *shares)
{
	size_t kept = 0;

	VEC_EACH (share, &shares->list)
		if (*(*share)->sandbox_id)
			shares->list.items[kept++] = *share;
	shares->list.count = kept;
	if (kept)
		qsort(shares->list.items, kept, sizeof(*shares->list.items), compare_sizes);
}

Bailiff__SegmentUsage shares_describe(const struct shares *shares)
{
	Bailiff__SegmentUsage usage = BAILIFF__SEGMENT_USAGE__INIT;

	usage.shares = shares->list.items;
	usage.n_shares = shares->list.count;
	usage.incomplete = shares->incomplete;
	usage.retention = shares->retention;
	return usage;
}

void shares_clear(struct shares *shares)
{
	Bailiff__Share *share;

	MAP_EACH (share, &shares->by_id)
		free(share->sandbox);
	free(shares->list.items);
	map_clear(&shares->by_id);
	*shares = (struct shares){ 0 };
}

char *retention_blame(const Bailiff__Retention *retention)
{
	const Bailiff__Share *largest = retention->n_largest ? retention->largest[0] : NULL;

	if (!largest || !retention->bytes)
		return NULL;
	return xasprintf("%s (%s) wrote %.0f%% of the log", largest->sandbox, largest->sandbox_id,
			 100.0 * (double)largest->bytes / (double)retention->bytes);
}
