#include "log/store/shares.h"

#include <string.h>

/* More than write to a segment of the default size, and few enough for one record. */
#define SHARES_LIMIT 32768

/* Returns the list's length if there is no room. */
static size_t place_of(struct shares *shares, const char *id, const char *name)
{
	json_t *known = json_object_get(shares->places, id);
	Bailiff__Share *share;

	if (known)
		return json_integer_value(known);
	if (shares->list.count == SHARES_LIMIT)
		return SHARES_LIMIT;
	share = xcalloc(1, sizeof(*share));
	bailiff__share__init(share);
	share->sandbox_id = xstrdup(id);
	share->sandbox = xstrdup(name ? name : "");
	shares->places = shares->places ? shares->places : json_object();
	json_object_set_new_nocheck(shares->places, id,
				    json_integer((json_int_t)shares->list.count));
	VEC_PUSH(&shares->list, share);
	return shares->list.count - 1;
}

static void count(struct shares *shares, size_t place, uint64_t records, uint64_t bytes)
{
	shares->bytes += bytes;
	if (place >= shares->list.count) {
		shares->incomplete = true;
		return;
	}
	shares->list.items[place]->records += records;
	shares->list.items[place]->bytes += bytes;
}

void shares_add(struct shares *shares, const Bailiff__Event *event, size_t size, size_t *place)
{
	size_t at = place ? *place : SHARES_LIMIT;

	if (at >= shares->list.count ||
	    strcmp(shares->list.items[at]->sandbox_id, event->sandbox_id) != 0)
		at = place_of(shares, event->sandbox_id, event->sandbox);
	if (place)
		*place = at;
	count(shares, at, 1, size);
	shares->retention |= event->retention != NULL;
}

void shares_merge(struct shares *shares, const Bailiff__SegmentUsage *usage)
{
	shares->incomplete |= !usage || usage->incomplete;
	for (size_t i = 0; usage && i < usage->n_shares; i++) {
		const Bailiff__Share *share = usage->shares[i];

		count(shares, place_of(shares, share->sandbox_id, share->sandbox), share->records,
		      share->bytes);
	}
}

static void share_free(Bailiff__Share *share)
{
	free(share->sandbox_id);
	free(share->sandbox);
	free(share);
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

	VEC_EACH (share, &shares->list) {
		if (*(*share)->sandbox_id)
			shares->list.items[kept++] = *share;
		else
			share_free(*share);
	}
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
	VEC_EACH (share, &shares->list)
		share_free(*share);
	free(shares->list.items);
	json_decref(shares->places);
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
