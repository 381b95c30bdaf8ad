/* Writes a bundle's records; proof.c reads them. */
#include <string.h>

#include "event/actions.h"
#include "reports/evidence/manifest.h"
#include "reports/evidence/proof.h"

struct extract {
	struct choice *choice;
	const struct saved_checkpoints *saved;
	FILE *out;
	uint8_t *frame;
	size_t capacity;

	size_t seen, ended; /* how many of the chosen sandboxes were seen, and have ended */
	bool starts_missing;

	/*
	 * The subtrees that cover the records omitted since the last one written. Their heights
	 * rise and then fall, so twice the tree's height is enough.
	 */
	struct subtree {
		uint64_t first;
		unsigned height;
		uint8_t hash[HASH_SIZE];
	} gap[2 * 64];
	size_t gap_count;
};

static void extract_clear(struct extract *extract)
{
	if (extract->out)
		fclose(extract->out);
	free(extract->frame);
}

static void put(struct extract *extract, Bailiff__Frame__KindCase kind,
		const ProtobufCMessage *message, const void *bytes, size_t size)
{
	size = message ? protobuf_c_message_get_packed_size(message) : size;
	if (size + FRAME_OVERHEAD > extract->capacity) {
		extract->capacity = 2 * (size + FRAME_OVERHEAD);
		extract->frame = xreallocarray(extract->frame, extract->capacity, 1);
	}
	fwrite(extract->frame, 1, frame_put(extract->frame, kind, message, bytes, size),
	       extract->out);
}

static void leave_out(struct extract *extract, uint64_t first, unsigned height, const uint8_t *hash)
{
	struct subtree *last = &extract->gap[extract->gap_count++];

	*last = (struct subtree){ .first = first, .height = height };
	memcpy(last->hash, hash, HASH_SIZE);
	while (last > extract->gap && last[-1].height == last->height &&
	       last[-1].first % (2ull << last->height) == 0 && last->height < HEIGHT_LIMIT) {
		last--;
		merkle_join(last->hash, last[1].hash, last->hash);
		last->height++;
		extract->gap_count--;
	}
}

static void put_gap(struct extract *extract)
{
	for (size_t i = 0; i < extract->gap_count; i++) {
		Bailiff__Subtree subtree = BAILIFF__SUBTREE__INIT;

		subtree.height = extract->gap[i].height;
		subtree.hash = (ProtobufCBinaryData){ HASH_SIZE, extract->gap[i].hash };
		put(extract, BAILIFF__FRAME__KIND_SUBTREE, &subtree.base, NULL, 0);
	}
	extract->gap_count = 0;
}

static void leave_out_earlier(struct extract *extract, const struct merkle *tree)
{
	uint64_t first = 0;

	for (size_t i = 0; first < tree->size; i++) {
		unsigned height = 63 - __builtin_clzll(tree->size - first);

		leave_out(extract, first, height, tree->frontier[i]);
		first += 1ull << height;
	}
}

/* Keeps the chosen sandboxes' records, and the host's, which tell of the agent and of the log. */
static bool is_wanted(struct extract *extract, const Bailiff__Event *event)
{
	bool needed = choice_needs(extract->choice, event);
	struct listing *listing;

	if (!*event->sandbox_id && event->shared_probe)
		return needed ||
		       (extract->ended < extract->choice->count &&
			map_find_text(&extract->choice->probes, event->shared_probe->sandbox_id));
	if (!*event->sandbox_id)
		return needed ||
		       (event->seq >= extract->choice->agent_seq &&
			(extract->ended < extract->choice->count ||
			 (extract->starts_missing && event_is(event, ACTION_AGENT_RETENTION))));
	listing = map_find_text(&extract->choice->sandboxes, event->sandbox_id);
	if (!listing)
		return needed;
	if (!listing->seen) {
		*listing = (struct listing){ event->sandbox_seq == 1 ? HAS_START : 0, true };
		extract->starts_missing |= event->sandbox_seq != 1;
		extract->seen++;
	}
	if (event->end) {
		listing->extent |= HAS_END;
		extract->ended++;
	}
	return true;
}

/* All of a batch is of one sandbox, so its first record speaks for it. */
static void on_frame(void *context, const struct log_state *log_state,
		     const struct segment *segment)
{
	struct extract *extract = context;

	if (!segment) {
		leave_out_earlier(extract, &log_state->tree);
	} else if (is_wanted(extract, segment->event)) {
		put_gap(extract);
		put(extract, segment->frame->kind_case, NULL, segment->leaf.data,
		    segment->leaf.len);
	} else {
		leave_out(extract, segment->event->seq - 1, 0, log_state->leaf);
		MERKLE_EACH_SUBTREE (at, height, segment->event->seq, log_state->tree.size)
			leave_out(extract, at, height, merkle_empty(height));
	}
	/* End the gap at a saved checkpoint's size, so that a reader can compute the root there. */
	VEC_EACH (saved, extract->saved)
		if (saved->checkpoint.size == log_state->tree.size)
			put_gap(extract);
}

/* Whether is_wanted() could take a record of the segment, or the choice could be wrong about it. */
static bool needs_segment(const struct extract *extract, const struct log_state *log_state,
			  const Bailiff__SegmentIndex *index, uint64_t last_seq)
{
	const struct choice *choice = extract->choice;
	const struct listing *listing;

	if (index->n_host_actions && last_seq >= choice->agent_seq &&
	    extract->ended < choice->count)
		return true;
	if (index_has_approval(index) ||
	    (extract->seen && (stored_index_has_action(index, ACTION_AGENT_ACCEPT) ||
			       stored_index_has_action(index, ACTION_AGENT_APPLY))))
		return true;
	VEC_EACH (name, choice->names)
		if (stored_index_may_start(index, *name))
			return true;
	MAP_EACH (listing, &choice->sandboxes)
		if (accounts_find(&log_state->accounts, map_key(listing)))
			return true;
	return false;
}

static bool pass_over(void *context, const struct log_state *log_state,
		      const Bailiff__SegmentIndex *index, uint64_t last_seq)
{
	struct extract *extract = context;
	const ProtobufCBinaryData *root = index->subtrees;

	if (needs_segment(extract, log_state, index, last_seq))
		return false;
	MERKLE_EACH_SUBTREE (at, height, log_state->tree.size, last_seq)
		leave_out(extract, at, height, root++->data);
	return true;
}

int proof_write(const char *state_dir, struct choice *choice, struct log_check *check,
		struct output *output, struct error *err)
{
	AUTO(extract_clear)
	struct extract extract = { choice, check->saved, .out = output_open(output, RECORDS_FILE) };
	Bailiff__SegmentHeader header = BAILIFF__SEGMENT_HEADER__INIT;

	header.version = LOG_VERSION;
	header.log_id = choice->log_id;
	header.number = header.first_seq = 1;
	fputs(SEGMENT_MAGIC, extract.out);
	put(&extract, BAILIFF__FRAME__KIND_HEADER, &header.base, NULL, 0);
	check->from_segment = choice->from_segment;
	check->until_seq = choice->sealed;
	check->on_frame = on_frame;
	/* Only names are in the index, so any other selection takes all the records to confirm. */
	check->pass_over = choice->names->count ? pass_over : NULL;
	check->context = &extract;
	if (log_verify(state_dir, check, err) < 0)
		return -1;
	if (check->last.size != check->last_seq)
		return fail(err, "the log changed while it was being read; try again");
	put_gap(&extract);
	return extract.seen || !choice->count
		       ? 0
		       : fail(err, "retention has dropped all of their records");
}
