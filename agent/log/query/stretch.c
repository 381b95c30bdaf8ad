/*
 * A checkpoint signs the root of the tree over all earlier records. So one signature proves a whole
 * segment, and with it the frontier in that segment's unsigned header. That a sandbox's records are
 * all there follows from their own numbers, which are signed with them.
 */
#include "log/query/stretch.h"

#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "event/fields.h"
#include "log/query/feed.h"
#include "log/query/reader.h"
#include "log/seal/checkpoint.h"
#include "log/store/log_state.h"

/* The agent signs within a second. */
#define SIGNING_NS (10 * NS_PER_SECOND)

struct pass {
	struct stretch *stretch;
	struct log_dir dir;
	struct public_keys keys;
	struct checkpoint latest; /* the copy in the state directory */
	uint64_t sandbox_seq;     /* of the last record that was read, or found missing */
	bool seen;
	bool sealed; /* a segment is of the kind that has checkpoints */

	struct merkle tree;
	bool tree_broken;         /* by damage, until the next header */
	struct checkpoint newest; /* it matches the tree, and its signature has yet to be checked */
	uint64_t matched;         /* how many of the sandbox's records await that */
	uint64_t unmatched, first_unmatched; /* those that no checkpoint has followed yet */
	uint64_t unmatched_since;
};

static void pass_clear(struct pass *pass)
{
	log_dir_close(&pass->dir);
	public_keys_clear(&pass->keys);
	checkpoint_clear(&pass->latest);
	checkpoint_clear(&pass->newest);
}

void stretch_clear(struct stretch *stretch)
{
	message_free_auto(&stretch->listed);
	free(stretch->log_id);
	free(stretch->damage);
	free(stretch->reason);
	free(stretch->signer);
}

/* Takes over `reason`. The first failure is the one to tell. */
static void refute(struct pass *pass, char *reason)
{
	struct stretch *stretch = pass->stretch;

	pass->unmatched = 0;
	if (stretch->proof == PROOF_FAILED || !pass->keys.count) {
		free(reason);
		return;
	}
	stretch->proof = PROOF_FAILED;
	stretch->reason = reason;
}

static void note_damage(struct pass *pass, const struct error *err)
{
	if (!pass->stretch->damage)
		pass->stretch->damage = xstrdup(err->text);
	pass->tree_broken = true;
	if (pass->unmatched)
		refute(pass, xstrdup(err->text));
}

static void reach(struct pass *pass, uint64_t sandbox_seq)
{
	if (sandbox_seq <= pass->sandbox_seq)
		return;
	pass->stretch->missing += sandbox_seq - pass->sandbox_seq;
	pass->sandbox_seq = sandbox_seq;
}

static void take_record(struct pass *pass, const Bailiff__Event *event)
{
	struct stretch *stretch = pass->stretch;

	if (event->sandbox_seq > pass->sandbox_seq) {
		reach(pass, event->sandbox_seq - 1);
		pass->sandbox_seq++;
	}
	if (!pass->unmatched++) {
		pass->first_unmatched = event->seq;
		pass->unmatched_since = event->time;
	}
	pass->seen = true;
	stretch->records++;
	stretch->forgotten = false;
	stretch->ended = event->end;
	stretch->on_record(stretch->context, event);
}

static void take_frame(struct pass *pass, struct segment *segment)
{
	struct stretch *stretch = pass->stretch;
	uint8_t leaf[HASH_SIZE];

	if (pass->keys.count) {
		merkle_append(&pass->tree, segment->leaf.data, segment->leaf.len, leaf);
		merkle_pad(&pass->tree, segment->records - 1);
	}
	if (stretch->ended || !is(segment->event->sandbox_id, stretch->sandbox_id))
		return;
	do
		take_record(pass, segment->event);
	while (segment_next_record(segment));
	if (pass->tree_broken)
		refute(pass, xstrdup(stretch->damage));
}

/* Even one that follows no record of the sandbox counts: an altered record may have been its own.
 */
static void take_checkpoint(struct pass *pass, const struct segment *segment)
{
	AUTO(checkpoint_clear) struct checkpoint found = { 0 };
	const ProtobufCBinaryData *note = &segment->frame->checkpoint;
	struct error ignored;

	if (!pass->seen || !pass->keys.count || pass->tree_broken)
		return;
	if (checkpoint_parse(note->data, note->len, &found, &ignored) < 0 ||
	    !is(found.log_id, segment->log_id) || !checkpoint_matches(&found, &pass->tree)) {
		refute(pass, xasprintf("the records in %s are not those that were signed",
				       segment->path));
		return;
	}
	checkpoint_clear(&pass->newest);
	pass->newest = TAKE_AS(found, (struct checkpoint){ 0 });
	pass->matched += TAKE_AS(pass->unmatched, 0);
}

static void check_signature(struct pass *pass, const struct segment *segment)
{
	const struct public_key *signer;

	if (!pass->newest.note)
		return;
	signer = checkpoint_signer(&pass->newest, &pass->keys);
	if (signer) {
		pass->stretch->signed_records += pass->matched;
		free(pass->stretch->signer);
		pass->stretch->signer = public_key_fingerprint(signer);
	} else {
		refute(pass, xasprintf("a checkpoint in %s is not signed by this host's key",
				       segment->path));
	}
	pass->matched = 0;
	checkpoint_clear(&pass->newest);
}

static int enter(struct pass *pass, struct segment *segment, struct error *err)
{
	AUTO(log_state_clear) struct log_state stated = { 0 };
	struct stretch *stretch = pass->stretch;
	const struct account *account;

	if (log_state_restore(&stated, segment, err) < 0)
		return -1;
	/* Only a log that takes a new id leaves records for the next segment to sign. */
	if (pass->unmatched &&
	    (!*segment->previous_log_id || !merkle_equal(&stated.tree, &pass->tree)))
		refute(pass, xasprintf("the segment before %s does not end in a checkpoint",
				       segment->path));
	pass->sealed |= segment->summed;
	pass->tree = stated.tree;
	pass->tree_broken = false;
	free(stretch->log_id);
	stretch->log_id = xstrdup(segment->log_id);
	account = accounts_find(&stated.accounts, stretch->sandbox_id);
	stretch->forgotten = pass->seen && !account && !stretch->ended;
	if (!account || stretch->ended)
		return 0;
	if (!pass->seen)
		stretch->listed = event_copy(account->sandbox.start);
	pass->seen = true;
	reach(pass, account->sandbox_seq);
	return 0;
}

static bool is_done(const struct pass *pass)
{
	return pass->stretch->ended && (!pass->unmatched || !pass->keys.count);
}

static int read_segment(struct pass *pass, uint64_t number, struct error *err)
{
	AUTO(segment_close_auto) struct segment *segment = NULL;
	int result = SEGMENT_FRAME;

	if (segment_open(&pass->dir, number, &segment, err) < 0 || enter(pass, segment, err) < 0)
		return -1;
	while (result == SEGMENT_FRAME && !is_done(pass)) {
		result = segment_read_frame(segment, err);
		if (result < 0 && err->code == EBADMSG) {
			note_damage(pass, err);
			result = segment_skip_damage(segment) ? SEGMENT_FRAME : SEGMENT_END;
		} else if (result == SEGMENT_FRAME && segment->event) {
			take_frame(pass, segment);
		} else if (result == SEGMENT_FRAME &&
			   segment->frame->kind_case == BAILIFF__FRAME__KIND_CHECKPOINT) {
			take_checkpoint(pass, segment);
		}
	}
	check_signature(pass, segment);
	return result < 0 ? -1 : 0;
}

/*
 * Whether, by the next header, the sandbox has no record in this segment. A header that lied would
 * leave a hole in the sandbox's numbers.
 */
static bool can_pass_over(const struct pass *pass, uint64_t number)
{
	AUTO(segment_close_auto) struct segment *next = NULL;
	AUTO(log_state_clear) struct log_state stated = { 0 };
	const struct account *account;
	struct error ignored;

	if (!pass->sandbox_seq || (pass->unmatched && pass->keys.count) ||
	    segment_open(&pass->dir, number + 1, &next, &ignored) < 0 ||
	    log_state_restore(&stated, next, &ignored) < 0)
		return false;
	account = accounts_find(&stated.accounts, pass->stretch->sandbox_id);
	return account && account->sandbox_seq == pass->sandbox_seq;
}

/* At the end of the log, the saved checkpoint tells what is not yet signed from what was cut off.
 */
static void conclude(struct pass *pass)
{
	struct stretch *stretch = pass->stretch;
	const struct checkpoint *latest = &pass->latest;
	bool comparable = latest->note && is(stretch->log_id, latest->log_id);
	uint64_t now = time_now_ns(), since = pass->unmatched_since;

	if (comparable && !is_done(pass) && !pass->tree_broken && latest->size > pass->tree.size)
		refute(pass, xasprintf("the log was cut back: it ends at record %" PRIu64
				       ", and its checkpoint signs %" PRIu64,
				       pass->tree.size, latest->size));
	else if (comparable && pass->unmatched && latest->size >= pass->first_unmatched)
		refute(pass, xstrdup("the checkpoint that signed them is not in the log"));
	if (pass->keys.count && stretch->proof != PROOF_FAILED)
		stretch->proof = pass->unmatched ? PROOF_PENDING : PROOF_SIGNED;
	if (stretch->proof == PROOF_PENDING)
		stretch->overdue = (since < now ? now - since : since - now) > SIGNING_NS;
	else if (stretch->proof == PROOF_UNCHECKED)
		stretch->overdue = pass->sealed || latest->note;
	if (stretch->ended && !stretch->missing)
		free(TAKE(stretch->damage));
}

static int read_segments(const char *state_dir, struct pass *pass, struct error *err)
{
	struct segment_span span;

	/* First, so that a running agent cannot make it newer than the segments. */
	checkpoint_read_latest(state_dir, &pass->latest);
	if (public_keys_of_host(state_dir, &pass->keys, err) < 0) {
		public_keys_clear(&pass->keys);
		pass->stretch->reason = xstrdup(err->text);
	}
	/* A segment that starts later is left alone, as the one before it may have grown unseen. */
	if (log_dir_open(state_dir, &pass->dir, err) < 0 ||
	    log_dir_span(&pass->dir, pass->stretch->first_segment ?: 1, UINT64_MAX, &span, err) < 0)
		return -1;
	for (uint64_t number = span.first; number && number <= span.last && !is_done(pass);
	     number++) {
		/* Records that went with a segment show as missing. */
		if (!segment_exists(&pass->dir, number)) {
			if (log_dir_span(&pass->dir, number + 1, span.last, &span, err) < 0)
				return -1;
			number = span.first - 1;
			continue;
		}
		if ((number < span.last && can_pass_over(pass, number)) ||
		    read_segment(pass, number, err) == 0)
			continue;
		if (err->code != EBADMSG && err->code != ENOENT)
			return -1;
		note_damage(pass, err);
	}
	conclude(pass);
	return 0;
}

static int read_feed(struct pass *pass, struct error *err)
{
	AUTO(log_reader_close_auto) struct log_reader *reader = NULL;
	struct stretch *stretch = pass->stretch;
	const Bailiff__Event *event;
	int result;

	stretch->reason =
		xstrdup("a signature covers other users' records too, so that takes sudo");
	if (log_reader_open(NULL, &(struct log_position){ stretch->first_segment, 0 }, &reader,
			    err) < 0)
		return -1;
	while (!stretch->ended && (result = log_read(reader, &event, err)) != 0) {
		if (result < 0 && err->code != EBADMSG)
			return -1;
		if (result < 0)
			note_damage(pass, err);
		else if (is(event->sandbox_id, stretch->sandbox_id))
			take_record(pass, event);
	}
	stretch->log_id = xstrdup(log_reader_id(reader));
	conclude(pass);
	return 0;
}

int stretch_read(const char *state_dir, struct stretch *stretch, struct error *err)
{
	AUTO(pass_clear) struct pass pass = { .stretch = stretch, .dir = LOG_DIR_INIT };

	return feed_open ? read_feed(&pass, err) : read_segments(state_dir, &pass, err);
}
