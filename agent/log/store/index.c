#include "log/store/index.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

/* More than the number of start records that fit in a segment of the default size. */
#define STARTS_LIMIT 8192
/* More than there are. */
#define ACTIONS_LIMIT 64

static bool is_listed(char *const *words, size_t count, const char *word)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(words[i], word) == 0)
			return true;
	return false;
}

static void add_host_action(struct segment_index *index, const char *action)
{
	if (is_listed(index->host_actions.items, index->host_actions.count, action))
		return;
	if (index->host_actions.count == ACTIONS_LIMIT)
		index->incomplete = true;
	else
		strings_add(&index->host_actions, action);
}

bool event_starts_sandbox(const Bailiff__Event *event)
{
	return event->start && !event_is(event, ACTION_SANDBOX_RELOAD);
}

void segment_index_add(struct segment_index *index, const Bailiff__Event *event)
{
	if (event->time > index->latest)
		index->latest = event->time;
	/* A summary lies beside the starts that need it, so no search needs to know of it. */
	if (!*event->sandbox_id && !event->shared_probe)
		add_host_action(index, event->action ?: "");
	if (!event_starts_sandbox(event))
		return;
	index->incomplete |= index->started.count == 2 * STARTS_LIMIT;
	if (index->incomplete)
		return;
	strings_add(&index->started, event->sandbox);
	strings_add(&index->started, event->sandbox_id);
}

void segment_index_add_batch(struct segment_index *index, const Bailiff__Batch *batch)
{
	uint64_t time = 0;

	for (size_t i = 0; i < batch->n_time_steps; i++) {
		time += batch->time_steps[i];
		if (time > index->latest)
			index->latest = time;
	}
}

void segment_index_describe(const struct segment_index *index, const struct merkle *tree,
			    struct stored_index *out)
{
	Bailiff__SegmentIndex stored = BAILIFF__SEGMENT_INDEX__INIT;

	stored.started = index->started.items;
	stored.n_started = index->incomplete ? 0 : index->started.count;
	stored.incomplete = index->incomplete;
	stored.latest = index->latest;
	stored.host_actions = index->host_actions.items;
	stored.n_host_actions = index->host_actions.count;
	stored.first_seq = tree->mark + 1;
	stored.subtrees = out->subtrees;
	MERKLE_EACH_SUBTREE (at, height, tree->mark, tree->size)
		out->subtrees[stored.n_subtrees++] =
			(ProtobufCBinaryData){ HASH_SIZE,
					       (uint8_t *)merkle_since_mark(tree, at, height) };
	out->message = stored;
}

void segment_index_clear(struct segment_index *index)
{
	strings_clear(&index->started);
	strings_clear(&index->host_actions);
	*index = (struct segment_index){ 0 };
}

void stored_index_digest(const Bailiff__SegmentIndex *index, uint8_t out[HASH_SIZE])
{
	AUTO_FREE uint8_t *bytes = xcalloc(bailiff__segment_index__get_packed_size(index) + 1, 1);

	sha256_pair(bytes, bailiff__segment_index__pack(index, bytes), "", 0, out);
}

/* Its first word keeps it apart from a checkpoint, and from all else that the key signs. */
static char *signed_text(const char *log_id, uint64_t size, const uint8_t digest[HASH_SIZE])
{
	AUTO_FREE char *hex = text_hex(digest, HASH_SIZE);

	return xasprintf("bailiff-index %s %" PRIu64 " %s", log_id, size, hex);
}

void index_sign(const struct host_key *key, const char *log_id, uint64_t size,
		const uint8_t digest[HASH_SIZE], uint8_t signature[SIGNATURE_SIZE])
{
	AUTO_FREE char *text = signed_text(log_id, size, digest);

	host_key_sign(key, text, strlen(text), signature);
}

bool index_is_signed(const Bailiff__SegmentHeader *header, const struct public_keys *keys)
{
	AUTO_FREE char *text = NULL;
	uint8_t digest[HASH_SIZE];

	if (!header->previous || header->previous_signature.len != SIGNATURE_SIZE)
		return false;
	stored_index_digest(header->previous, digest);
	text = signed_text(header->log_id, header->first_seq - 1, digest);
	VEC_EACH (key, keys)
		if (public_key_verify(key, text, strlen(text), header->previous_signature.data))
			return true;
	return false;
}

bool stored_index_holds(const Bailiff__SegmentIndex *stated, const Bailiff__SegmentIndex *actual)
{
	Bailiff__SegmentIndex expected = *actual;
	uint8_t digests[2][HASH_SIZE];

	if (!stated || stated->latest < actual->latest)
		return !stated;
	if (stated->incomplete)
		return true;
	/* An index may say less in these ways. The last is that of format 1. */
	expected.base = stated->base;
	expected.latest = stated->latest;
	if (!stated->first_seq)
		expected.first_seq = expected.n_subtrees = expected.n_host_actions = 0;
	stored_index_digest(stated, digests[0]);
	stored_index_digest(&expected, digests[1]);
	return memcmp(digests[0], digests[1], HASH_SIZE) == 0;
}

bool stored_index_may_start(const Bailiff__SegmentIndex *index, const char *name_or_id)
{
	return !index || index->incomplete ||
	       is_listed(index->started, index->n_started, name_or_id);
}

bool stored_index_has_action(const Bailiff__SegmentIndex *index, enum action host_action)
{
	return is_listed(index->host_actions, index->n_host_actions, action_name(host_action));
}
