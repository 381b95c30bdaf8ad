#include "log/store/index.h"

#include <string.h>

#include "event/actions.h"

/* More than the number of start records that fit in a segment of the default size. */
#define STARTS_LIMIT 8192

bool event_starts_sandbox(const Bailiff__Event *event)
{
	return event->start && !event_is(event, ACTION_SANDBOX_RELOAD);
}

void segment_index_add(struct segment_index *index, const Bailiff__Event *event)
{
	if (event->time > index->latest)
		index->latest = event->time;
	if (!event_starts_sandbox(event))
		return;
	index->incomplete = index->started.count == 2 * STARTS_LIMIT;
	if (index->incomplete)
		return;
	strings_add(&index->started, event->sandbox);
	strings_add(&index->started, event->sandbox_id);
}

Bailiff__SegmentIndex segment_index_describe(const struct segment_index *index)
{
	Bailiff__SegmentIndex stored = BAILIFF__SEGMENT_INDEX__INIT;

	stored.started = index->started.items;
	stored.n_started = index->incomplete ? 0 : index->started.count;
	stored.incomplete = index->incomplete;
	stored.latest = index->latest;
	return stored;
}

void segment_index_clear(struct segment_index *index)
{
	strings_clear(&index->started);
	*index = (struct segment_index){ 0 };
}
