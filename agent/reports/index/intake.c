#include "reports/index/intake.h"

#include "base/clock.h"
#include "base/text.h"
#include "event/fields.h"
#include "event/totals.h"
#include "log/store/index.h"
#include "reports/index/cohorts.h"
#include "reports/index/row.h"
#include "reports/index/traits.h"

/* No run may fill the disk through the index. Each kind of trait has this room: about 5,000. */
#define TRAIT_ROOM (1 << 20)
#define TRAIT_OVERHEAD 128
#define TOO_MANY "(more than the index keeps)"

struct open_run {
	struct run_row row;
	struct map seen; /* the operations that have been dealt with */
};

static void close_run(struct index_intake *intake, struct open_run *run)
{
	run_row_save(intake->db, &run->row);
	run_row_clear(&run->row);
	map_clear(&run->seen);
	map_remove(&intake->runs, run);
}

static void flush_minute(struct index_intake *intake)
{
	struct minute minute = TAKE_AS(intake->minute, (struct minute){ 0 });
	const Bailiff__Totals *totals = &minute.totals;

	if (minute.segment)
		db_run(intake->db,
		       "INSERT INTO minutes VALUES (?, ?, ?, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)"
		       " ON CONFLICT DO UPDATE SET allowed = allowed + ?4, denied = denied + ?5,"
		       " would_deny = would_deny + ?6, quiet = quiet + ?7, lost = lost + ?8,"
		       " gaps = gaps + ?9, trips = trips + ?10, started = started + ?11",
		       db_number(minute.number), db_number(intake->log), db_number(minute.segment),
		       db_number(totals->allowed), db_number(totals->denied),
		       db_number(totals->would_deny), db_number(minute.quiet),
		       db_number(totals->lost), db_number(totals->gaps), db_number(minute.trips),
		       db_number(minute.started));
}

void index_intake_flush(struct index_intake *intake)
{
	while (map_count(&intake->runs))
		close_run(intake, map_first(&intake->runs));
	flush_minute(intake);
}

static void count_in_minute(struct index_intake *intake, const Bailiff__Event *event,
			    uint64_t segment)
{
	uint64_t number = event->time / (60 * NS_PER_SECOND);
	struct minute *minute = &intake->minute;

	if (number != minute->number || segment != minute->segment)
		flush_minute(intake);
	minute->number = number;
	minute->segment = segment;
	minute->trips += event->trip != NULL;
	minute->started += event_starts_sandbox(event);
	if (event->quiet)
		minute->quiet += event->count;
	else
		totals_add(&minute->totals, event);
}

/* A run that is new has no start yet. Returns NULL if the index is damaged. */
static struct open_run *find_run(struct index_intake *intake, const char *sandbox_id)
{
	struct open_run *run = map_find_text(&intake->runs, sandbox_id);
	struct run_row row = { .log = intake->log, .totals = BAILIFF__TOTALS__INIT };
	uint64_t id;

	if (run)
		return run;
	id = db_run(intake->db, "SELECT id FROM runs WHERE sandbox_id = ? AND log = ?",
		    db_string(sandbox_id), db_number(intake->log));
	if (id && !run_row_load(intake->db, id, &row))
		return NULL;
	run = map_add_text(&intake->runs, sandbox_id, sizeof(*run));
	run->row = row;
	return run;
}

static void take_start(struct index_intake *intake, struct run_row *row,
		       const Bailiff__Event *record, struct log_position at)
{
	Bailiff__SandboxStart start = BAILIFF__SANDBOX_START__INIT;
	Bailiff__Event event = *record;

	if (!row->start) {
		row->first = at;
		event.start = record->start ?: &start;
		run_row_set_start(intake->db, row, &event);
		return;
	}
	if (!record->start)
		return;
	event = *row->start;
	start = *event.start;
	event.start = &start;
	/* `bailiff label` can only add some. */
	if (record->start->n_labels > start.n_labels) {
		start.labels = record->start->labels;
		start.n_labels = record->start->n_labels;
	}
	/* A run that was ever in audit mode may have done what it is listed as denied. */
	if (is(record->start->mode, "audit"))
		start.mode = record->start->mode;
	if (start.n_labels != row->start->start->n_labels ||
	    !is(start.mode, row->start->start->mode))
		run_row_set_start(intake->db, row, &event);
}

/* The writer's own totals include records that are no longer there. */
static void take_totals(struct run_row *row, const Bailiff__Totals *stated)
{
	uint64_t gaps = row->totals.gaps;

	if (stated)
		row->totals = totals_without_hits(stated);
	row->totals.gaps = MAX(gaps, row->totals.gaps);
	row->flaws |= (row->totals.lost ? FLAW_LOST : 0) | (row->totals.gaps ? FLAW_GAP : 0);
}

static unsigned flaw_of_missing_start(const struct index_intake *intake)
{
	return intake->after_damage ? FLAW_DAMAGED : FLAW_DROPPED;
}

static void store_trait(struct db *db, struct run_row *row, const struct trait *trait,
			const char *pattern, const char *manner, const Bailiff__Event *event)
{
	ProtobufCBinaryData text = pattern ? field_of(pattern) : trait->value,
			    family = pattern ? trait_family(trait->kind, pattern) : field_of("");
	/* A host's pattern is no looser than its record, and has the port. */
	bool exact = trait->kind == TRAIT_HOST ||
		     (text.len == trait->value.len &&
		      (!text.len || memcmp(text.data, trait->value.data, text.len) == 0));
	uint64_t id = db_run(db, "SELECT id FROM traits WHERE kind = ? AND text = ? AND manner = ?",
			     db_number(trait->kind), db_bytes(text), db_string(manner));

	if (!id)
		id = db_insert(db, "INSERT INTO traits VALUES (NULL, ?, ?, ?, ?)",
			       db_number(trait->kind),
			       db_number(hash_on(trait->kind, family.data, family.len)),
			       db_bytes(text), db_string(manner));
	if (!db_change(db, "INSERT OR IGNORE INTO sightings VALUES (?, ?, ?, ?, ?, ?, ?)",
		       db_number(row->id), db_number(id), db_number(event->seq),
		       db_string(event->type), db_string(event->action), db_number(event->verdict),
		       exact ? DB_NULL : db_bytes(trait->value)))
		return;
	row->trait_bytes[trait->kind] += TRAIT_OVERHEAD + text.len + (exact ? 0 : trait->value.len);
	if (pattern)
		cohorts_note(db, row->id, id);
}

static void take_trait(struct db *db, struct run_row *row, const struct trait *trait,
		       const Bailiff__Event *event)
{
	bool compared = trait->kind <= TRAIT_DENIAL;
	AUTO_FREE char *pattern = NULL, *manner = NULL;

	if (row->trait_bytes[trait->kind] >= TRAIT_ROOM)
		return;
	if (compared) {
		pattern = trait_pattern(trait, event, row->start->start);
		manner = trait_manner(event);
	}
	store_trait(db, row, trait, pattern, manner ?: "", event);
	if (row->trait_bytes[trait->kind] < TRAIT_ROOM)
		return;
	/* No run may hide behind a flood, so this one is new whatever earlier runs had. */
	row->flaws |= FLAW_CROWDED;
	if (compared)
		store_trait(db, row, &(struct trait){ trait->kind, field_of(TOO_MANY) }, TOO_MANY,
			    event->sandbox_id, event);
}

/* Whether an operation with the same traits has been dealt with. It has been from now on. */
static bool is_repeat(struct open_run *run, const Bailiff__Event *event)
{
	const ProtobufCBinaryData parts[] = { event->target, event->destination, event->name };
	const size_t head[] = { event_action(event), event->verdict, event->quiet, parts[0].len,
				parts[1].len };
	AUTO_FREE char *key = xcalloc(sizeof(head) + parts[0].len + parts[1].len + parts[2].len, 1);
	char *end = mempcpy(key, head, sizeof(head));

	for (size_t i = 0; i < COUNT(parts); i++)
		end = parts[i].len ? mempcpy(end, parts[i].data, parts[i].len) : end;
	return TAKE_AS(*(bool *)map_add(&run->seen, key, end - key, sizeof(bool)), true);
}

static void take_traits(struct db *db, struct open_run *run, const Bailiff__Event *event)
{
	struct trait traits[TRAITS_PER_RECORD];
	size_t count = traits_of_record(event, traits);

	if (!count || is_repeat(run, event))
		return;
	for (size_t i = 0; i < count; i++)
		take_trait(db, &run->row, &traits[i], event);
}

void index_intake_record(struct index_intake *intake, const Bailiff__Event *event,
			 struct log_position at)
{
	struct open_run *run = *event->sandbox_id ? find_run(intake, event->sandbox_id) : NULL;
	struct run_row *row;

	if (!run)
		return;
	row = &run->row;
	if (!row->start && !event_starts_sandbox(event)) {
		row->flaws |= flaw_of_missing_start(intake);
		at.offset = 0;
	} else if (row->start && event->sandbox_seq && event->sandbox_seq != row->sandbox_seq + 1) {
		row->flaws |= FLAW_DAMAGED;
	}
	if (!row->start || event->start)
		take_start(intake, row, event, at);
	row->sandbox_seq = event->sandbox_seq;
	row->last_segment = at.segment;
	row->last_time = event->time;
	count_in_minute(intake, event, at.segment);
	if (!totals_add(&row->totals, event))
		take_totals(row, event->end ? event->end->totals : NULL);
	if (probe_failed(event->probe))
		row->flaws |= FLAW_PROBE;
	take_traits(intake->db, run, event);
	if (!event->end)
		return;
	row->ended = true;
	free(row->cause);
	row->cause = xstrdup(event->end->cause);
	row->status = event->end->status;
	close_run(intake, run);
}

void index_intake_header(struct index_intake *intake, const Bailiff__SegmentHeader *header,
			 uint64_t segment)
{
	for (size_t i = 0; i < header->n_live; i++) {
		const Bailiff__LiveSandbox *live = header->live[i];
		struct open_run *run =
			live->start ? find_run(intake, live->start->sandbox_id) : NULL;

		if (!run)
			continue;
		if (!run->row.start) {
			run->row.flaws |= flaw_of_missing_start(intake);
			run->row.last_time = live->start->time;
		} else if (run->row.sandbox_seq != live->sandbox_seq) {
			run->row.flaws |= FLAW_DAMAGED;
		}
		take_start(intake, &run->row, live->start, (struct log_position){ segment, 0 });
		take_totals(&run->row, run->row.flaws ? live->totals : NULL);
		run->row.sandbox_seq = live->sandbox_seq;
		run->row.last_segment = segment;
	}
	if (header->continued)
		return;
	/* A run that the header does not list has ended in records that could not be read. */
	index_intake_flush(intake);
	db_run(intake->db,
	       "UPDATE runs SET ended = last_time, outcome = 'unknown', flaws = flaws | ?"
	       " WHERE ended ISNULL AND log = ? AND last_segment < ?",
	       db_number(FLAW_NO_END), db_number(intake->log), db_number(segment));
}
