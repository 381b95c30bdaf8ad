#include "reports/evidence/choose.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/progress.h"
#include "base/text.h"
#include "event/started.h"
#include "log/store/index.h"
#include "log/store/segment.h"

/*
 * This pass does not verify what it reads. proof_write() then verifies all that the choice rests
 * on.
 */
struct search {
	const struct selection *selection;
	struct choice *choice;
	/*
	 * A "place" is a JSON array: [id, seq of its start, segment and seq of its agent's start,
	 * its `probed_in`].
	 */
	json_t *live;    /* by id, the places of matching sandboxes that have not ended */
	json_t *newest;  /* by name, the place of the newest sandbox */
	json_t *lacking; /* as `live`, for those that lack a label and may yet be given it */
	uint64_t seq, agent_segment, agent_seq;
	/* The first with an approval, and the one with the start of the agent as the period began.
	 */
	uint64_t approval_segment, first_agent_segment, first_agent_seq;
	struct segment_span span;
	struct progress progress;
	struct error damage; /* the last damage that was found */
	/*
	 * The segment of that damage, and the seq and time of the first record in a later segment.
	 */
	uint64_t damaged_segment, sound_seq, sound_time;
	uint64_t first_start; /* the least seq of a chosen sandbox's start */

	bool by_index; /* segments may be passed over */
	/* Those that were, and have records of the host since the agent's last start. */
	VEC(uint64_t) put_off;
	uint64_t passed_seq; /* the last record that was passed over */
};

static void search_clear(struct search *search)
{
	progress_end(&search->progress);
	json_decref(search->live);
	json_decref(search->newest);
	json_decref(search->lacking);
	free(search->put_off.items);
}

/* Notes a sandbox if it matches. `in_header` means that its start came from a segment's header. */
static void consider(struct search *search, const Bailiff__Event *start, bool in_header)
{
	const struct selection *selection = search->selection;
	AUTO(json_decref_auto) json_t *place = NULL;
	bool named = !selection->names.count;

	if (!start || !start->start || json_object_get(search->live, start->sandbox_id))
		return;
	place = json_incref(json_object_get(search->lacking, start->sandbox_id));
	if (!place && start->seq >= search->choice->period.before)
		return;
	if (!place)
		place = json_pack("[oIIIo]", json_string_nocheck(start->sandbox_id),
				  (json_int_t)start->seq,
				  (json_int_t)(in_header ? 0 : search->agent_segment),
				  (json_int_t)(in_header ? 0 : search->agent_seq),
				  json_string_nocheck(start->start->probed_in));
	VEC_EACH (label, &selection->labels)
		if (!start_has_label(start->start, *label)) {
			json_object_set_nocheck(search->lacking, start->sandbox_id, place);
			return;
		}
	VEC_EACH (name, &selection->names) {
		if (strcmp(*name, start->sandbox) != 0 && strcmp(*name, start->sandbox_id) != 0)
			continue;
		json_object_set_nocheck(search->newest, *name, place);
		named = true;
	}
	if (named)
		json_object_set_nocheck(search->live, start->sandbox_id, place);
}

/* Adds a sandbox to the choice. Returns whether its start record has been signed yet. */
static bool choose(struct search *search, json_t *place)
{
	struct choice *choice = search->choice;
	size_t before = map_count(&choice->sandboxes);
	json_int_t seq = 0, segment = 0, agent_seq = 0;
	const char *id = "", *probed_in = "";

	json_unpack(place, "[sIIIs]", &id, &seq, &segment, &agent_seq, &probed_in);
	if (*probed_in)
		map_add_text(&choice->probes, probed_in, 1);
	map_add_text(&choice->sandboxes, id, sizeof(struct listing));
	choice->count += map_count(&choice->sandboxes) > before && (uint64_t)seq <= choice->sealed;
	choice->from_segment = MIN(choice->from_segment, (uint64_t)segment);
	choice->agent_seq = MIN(choice->agent_seq, (uint64_t)agent_seq);
	search->first_start = MIN(search->first_start, (uint64_t)seq);
	return (uint64_t)seq <= choice->sealed;
}

static void take_end(struct search *search, const Bailiff__Event *end)
{
	const struct selection *selection = search->selection;
	json_t *place = json_object_get(search->live, end->sandbox_id);
	bool earlier = end->seq <= search->choice->period.after;

	if (place && !earlier && !selection->names.count)
		choose(search, place);
	VEC_EACH (name, &selection->names)
		if (earlier && json_object_get(search->newest, *name) == place)
			json_object_del(search->newest, *name);
	json_object_del(search->live, end->sandbox_id);
	json_object_del(search->lacking, end->sandbox_id);
}

static void take_record(struct search *search, const Bailiff__Event *event, uint64_t segment)
{
	search->seq = event->seq;
	if (!search->sound_seq) {
		search->sound_seq = event->seq;
		search->sound_time = event->time;
	}
	if (event_is_approval(event))
		search->approval_segment = MIN(search->approval_segment ?: segment, segment);
	if (event->agent && event_is(event, ACTION_AGENT_START)) {
		search->agent_segment = segment;
		search->agent_seq = event->seq;
		if (event->seq <= search->choice->period.after) {
			search->first_agent_segment = segment;
			search->first_agent_seq = event->seq;
		}
	}
	if (event_starts_sandbox(event) ||
	    (event->start && json_object_get(search->lacking, event->sandbox_id)))
		consider(search, event, false);
	if (event->end)
		take_end(search, event);
}

static bool is_full(const struct search *search)
{
	return map_count(&search->choice->sandboxes) > BUNDLE_SANDBOX_LIMIT ||
	       json_object_size(search->live) > BUNDLE_SANDBOX_LIMIT;
}

static int search_segment(struct search *search, const struct log_dir *dir, uint64_t number,
			  struct error *err)
{
	AUTO(segment_close_auto) struct segment *segment = NULL;
	int result = SEGMENT_FRAME;

	if (segment_open(dir, number, &segment, err) < 0)
		return -1;
	for (; result == SEGMENT_FRAME && !is_full(search);
	     result = segment_read_frame(segment, err)) {
		const Bailiff__Frame *frame = segment->frame;

		progress_update(&search->progress, number - search->span.first,
				search->span.last - search->span.first + 1);
		if (segment->event) {
			take_record(search, segment->event, number);
			search->seq += segment->records - 1;
		}
		if (frame->kind_case == BAILIFF__FRAME__KIND_HEADER)
			for (size_t i = 0; i < frame->header->n_live; i++)
				consider(search, frame->header->live[i]->start, true);
		if (frame->kind_case == BAILIFF__FRAME__KIND_CHECKPOINT) {
			search->choice->sealed = search->seq;
			search->choice->count = map_count(&search->choice->sandboxes);
			free(TAKE_AS(search->choice->log_id, xstrdup(segment->log_id)));
		}
	}
	if (result == SEGMENT_PARTIAL && number < search->span.last)
		return segment_damaged(segment, "a frame is cut short", err);
	return result < 0 ? -1 : 0;
}

bool index_has_approval(const Bailiff__SegmentIndex *index)
{
	return stored_index_has_action(index, ACTION_AGENT_APPROVE) ||
	       stored_index_has_action(index, ACTION_AGENT_WITHDRAW);
}

/* Whether the next header's index shows that no sandbox with one of the names is in the segment. */
static bool pass_over(struct search *search, const struct log_dir *dir, uint64_t number)
{
	AUTO(segment_close_auto) struct segment *next = NULL;
	const Bailiff__SegmentIndex *index;
	struct error ignored;

	if (!search->by_index || number == search->span.first || json_object_size(search->live) ||
	    json_object_size(search->lacking) ||
	    segment_open(dir, number + 1, &next, &ignored) < 0 ||
	    !next->frame->header->previous_signature.len)
		return false;
	index = next->frame->header->previous;
	VEC_EACH (name, &search->selection->names)
		if (stored_index_may_start(index, *name))
			return false;
	if (!search->approval_segment && index_has_approval(index))
		search->approval_segment = number;
	if (stored_index_has_action(index, ACTION_AGENT_START))
		search->put_off.count = 0;
	if (index->n_host_actions)
		VEC_PUSH(&search->put_off, number);
	search->passed_seq = next->first_seq - 1;
	free(TAKE_AS(search->choice->log_id, xstrdup(next->log_id)));
	return true;
}

static int visit_segment(struct search *search, const struct log_dir *dir, uint64_t number,
			 struct error *err)
{
	if (pass_over(search, dir, number))
		return 0;
	for (size_t i = 0, count = TAKE_AS(search->put_off.count, 0); i < count; i++)
		if (search_segment(search, dir, search->put_off.items[i], err) < 0)
			return -1;
	/* A segment whose index is signed ends in a checkpoint. */
	if (search->passed_seq)
		search->choice->sealed = search->seq = TAKE_AS(search->passed_seq, 0);
	return search_segment(search, dir, number, err);
}

static void note_damage(struct search *search, uint64_t segment, const struct error *damage)
{
	search->damage = *damage;
	search->damaged_segment = segment;
	search->sound_seq = 0;
}

/*
 * Starts verifying after a damaged segment, which is possible because each header restates the
 * tree. We do so only if no selected sandbox can lie earlier. Otherwise verifying fails at the
 * damage.
 */
static void start_after_damage(struct search *search)
{
	const struct selection *selection = search->selection;
	struct choice *choice = search->choice;
	char time[TIME_TEXT_SIZE];

	if (!search->damaged_segment || !search->sound_seq)
		return;
	if (search->first_start >= search->sound_seq &&
	    (selection->names.count || selection->since > search->sound_time))
		choice->from_segment = MAX(choice->from_segment, search->damaged_segment + 1);
	if (choice->from_segment > search->damaged_segment)
		warn("%s; these sandboxes began later, so the log is verified from record %" PRIu64,
		     search->damage.text, search->sound_seq);
	else
		warn("the log is damaged before record %" PRIu64
		     "; for sandboxes that began later, "
		     "use --sandbox, or --since %s",
		     search->sound_seq, time_format(search->sound_time + 1, 9, time));
}

int choice_check(const struct selection *selection, const struct strings *found, size_t count,
		 struct error *err)
{
	VEC_EACH (name, &selection->names) {
		bool known = false;

		VEC_EACH (other, found)
			known = known || is(*other, *name);
		if (known)
			continue;
		error_set(err, ESRCH,
			  "the signed log has no sandbox \"%s\" that meets the selection", *name);
		return -1;
	}
	if (!count)
		error_set(err, ESRCH, "the signed log has no sandbox that meets the selection");
	return count ? 0 : -1;
}

static int settle(struct search *search, struct error *err)
{
	const struct selection *selection = search->selection;
	struct choice *choice = search->choice;
	const char *id;
	json_t *place;

	VEC_EACH (name, &selection->names) {
		place = json_object_get(search->newest, *name);
		if (place && choose(search, place))
			strings_add(&choice->found, *name);
	}
	if (!selection->names.count) {
		json_object_foreach (search->live, id, place)
			choose(search, place);
		/* Verify the whole period, since tampering anywhere in it could hide a sandbox. */
		choice->from_segment = MIN(choice->from_segment, choice->period.segment);
	}
	if (choice->every || !choice->count) {
		choice->from_segment = MIN(choice->from_segment, search->first_agent_segment);
		choice->agent_seq = MIN(choice->agent_seq, search->first_agent_seq);
		choice->first_agent_seq = search->first_agent_seq;
	}
	if (is_full(search))
		return fail(err, TOO_MANY_SANDBOXES, BUNDLE_SANDBOX_LIMIT);
	choice->from_segment = MIN(choice->from_segment, search->approval_segment ?: UINT64_MAX);
	if (choice->from_segment <= search->span.first)
		choice->from_segment = 0;
	/* What was not found may lie in the damage. */
	if (search->damage.code &&
	    (!choice->count || choice->found.count < selection->names.count)) {
		*err = search->damage;
		return -1;
	}
	if (!choice->log_id) {
		error_set(err, ESRCH, "nothing in the log is signed");
		return -1;
	}
	start_after_damage(search);
	return 0;
}

/* Advances `rest` past missing segments. If an older one remains, this is damage, not retention. */
static int pass_missing(struct search *search, const struct log_dir *dir, struct segment_span *rest,
			struct error *err)
{
	uint64_t missing = rest->first;
	char name[SEGMENT_NAME_SIZE];

	if (log_dir_span(dir, missing, search->span.last, rest, err) < 0)
		return -1;
	if (rest->first && segment_exists(dir, missing - 1)) {
		error_set(err, EBADMSG, "the segment %s/%s is missing", dir->path,
			  segment_name(missing, false, name));
		note_damage(search, rest->first - 1, err);
	}
	return 0;
}

/* Returns 1 if it went `by_index` and met damage, whose extent only reading all can tell. */
static int search_log(const char *state_dir, const struct selection *selection, bool by_index,
		      struct choice *out, struct error *err)
{
	AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;
	AUTO(search_clear)
	struct search search = { selection,
				 out,
				 json_object(),
				 json_object(),
				 json_object(),
				 .first_start = UINT64_MAX,
				 .by_index = by_index,
				 .progress.label = "choosing sandboxes" };

	*out = (struct choice){ .names = &selection->names,
				.from_segment = UINT64_MAX,
				.agent_seq = UINT64_MAX,
				.every = !selection->names.count && !selection->labels.count,
				.accepted = json_object() };
	if (log_dir_open(state_dir, &dir, err) < 0 ||
	    period_find(state_dir, selection->since, selection->until, &out->period, err) < 0 ||
	    log_dir_span(&dir, 1, UINT64_MAX, &search.span, err) < 0)
		return -1;
	for (struct segment_span rest = search.span; rest.first;) {
		if (visit_segment(&search, &dir, rest.first, err) < 0) {
			if (err->code != EBADMSG && err->code != ENOENT)
				return -1;
			/*
			 * A segment that has vanished since the listing was dropped by retention.
			 */
			note_damage(&search, err->code == EBADMSG ? rest.first : 0, err);
		}
		if (is_full(&search) || ++rest.first > search.span.last)
			break;
		if (!segment_exists(&dir, rest.first) &&
		    pass_missing(&search, &dir, &rest, err) < 0)
			return -1;
	}
	return by_index && search.damage.code ? 1 : settle(&search, err);
}

int choose_sandboxes(const char *state_dir, const struct selection *selection, struct choice *out,
		     struct error *err)
{
	int result = search_log(state_dir, selection, selection->names.count, out, err);

	if (result <= 0)
		return result;
	choice_clear(out);
	return search_log(state_dir, selection, false, out, err);
}

bool choice_needs(struct choice *choice, const Bailiff__Event *event)
{
	const Bailiff__Accepted *accepted = event->accepted;
	bool of_host = !*event->sandbox_id;
	bool inside = choice->every && event->seq >= choice->period.after &&
		      event->seq <= choice->period.before;
	const struct listing *listing =
		of_host && (accepted || event->applied)
			? map_find_text(&choice->sandboxes, accepted ? accepted->sandbox_id
								     : event->applied->sandbox_id)
			: NULL;

	if (inside)
		choice->stretch = (struct stretch){ choice->stretch.first ?: event->seq,
						    MIN(choice->period.before, choice->sealed) };
	if (listing && listing->seen && accepted && event_is(event, ACTION_AGENT_ACCEPT))
		acceptances_add(choice->accepted, accepted->sandbox_id, accepted->controls,
				accepted->n_controls);
	return inside || (listing && listing->seen) || event->seq == choice->first_agent_seq ||
	       (of_host && event_is_approval(event));
}

json_t *choice_describe(const struct choice *choice, json_t *head)
{
	json_t *copy = json_copy(head);

	if (choice->stretch.first)
		json_object_set_new(copy, "stretch",
				    json_pack("{sI sI}", "first", (json_int_t)choice->stretch.first,
					      "last", (json_int_t)choice->stretch.last));
	if (json_object_size(choice->accepted))
		json_object_set(copy, "accepted", choice->accepted);
	return copy;
}

void choice_clear(struct choice *choice)
{
	strings_clear(&choice->found);
	json_decref(TAKE(choice->accepted));
	map_clear(&choice->sandboxes);
	map_clear(&choice->probes);
	free(TAKE(choice->log_id));
}

char *selection_describe(const struct selection *selection)
{
	char time[TIME_TEXT_SIZE], *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	fputs(selection->names.count ? "the newest named" : "all", out);
	VEC_EACH (name, &selection->names)
		fprintf(out, "%s %s", name > selection->names.items ? "," : "", *name);
	VEC_EACH (label, &selection->labels)
		fprintf(out, ", with the label %s", *label);
	if (selection->since)
		fprintf(out, ", alive since %s", time_format(selection->since, 0, time));
	if (selection->until)
		fprintf(out, ", started by %s", time_format(selection->until, 0, time));
	fclose(out);
	return text;
}

void selection_clear(struct selection *selection)
{
	strings_clear(&selection->names);
	strings_clear(&selection->labels);
}
