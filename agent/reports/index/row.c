#include "reports/index/row.h"

#include "base/clock.h"
#include "base/text.h"
#include "event/fields.h"
#include "event/render.h"
#include "event/totals.h"
#include "reports/index/cohorts.h"

#define COMMAND_LIMIT 4096

const char *const run_outcomes[] = { "live",     "succeeded", "failed",  "tripped",
				     "timeout",  "memory",    "killed",  "ended",
				     "detached", "abandoned", "unknown", NULL };
/* In the order of their bits. */
static const char *const flaw_names[] = { "lost",   "gap",     "dropped", "damaged",
					  "no-end", "crowded", "probe" };

static const char *outcome_of(const struct run_row *row)
{
	if (!row->ended)
		return "live";
	if (is(row->cause, "exited"))
		return row->status == 0 ? "succeeded" : "failed";
	if (is(row->cause, CAUSE_RULE))
		return "tripped";
	for (const char *const *word = run_outcomes + 1; *word; word++)
		if (is(row->cause, *word))
			return *word;
	return "unknown";
}

static uint64_t denials_of(const struct run_row *row)
{
	uint64_t all = row->totals.denied + row->totals.would_deny;

	return all - MIN(all, row->totals.quiet);
}

void run_row_clear(struct run_row *row)
{
	bailiff__event__free_unpacked(TAKE(row->start), NULL);
	free(TAKE(row->cause));
}

bool run_row_load(struct db *db, uint64_t id, struct run_row *out)
{
	uint64_t *const numbers[] = { &out->log,
				      &out->first.segment,
				      &out->first.offset,
				      &out->last_segment,
				      &out->last_time,
				      &out->sandbox_seq,
				      &out->totals.allowed,
				      &out->totals.denied,
				      &out->totals.would_deny,
				      &out->totals.quiet,
				      &out->totals.lost,
				      &out->totals.gaps };
	sqlite3_stmt *rows = db_rows(
		db,
		"SELECT log, first_segment, first_offset, last_segment, last_time, sandbox_seq,"
		" allowed, denied, would_deny, quiet, lost, gaps, trips, flaws, ended NOTNULL,"
		" status, truncated, cause NOTNULL, cause, trait_bytes, record"
		" FROM runs JOIN starts ON run = id WHERE id = ?",
		db_number(id));
	ProtobufCBinaryData bytes;
	int at = 0;

	*out = (struct run_row){ .id = id, .totals = BAILIFF__TOTALS__INIT };
	if (db_next(db, rows)) {
		for (; at < (int)COUNT(numbers); at++)
			*numbers[at] = column_number(rows, at);
		out->totals.trips = column_number(rows, at++);
		out->flaws = column_number(rows, at++);
		out->ended = column_number(rows, at++);
		out->status = sqlite3_column_int(rows, at++);
		out->truncated = column_number(rows, at++);
		out->cause =
			column_number(rows, at) ? field_text(column_bytes(rows, at + 1)) : NULL;
		bytes = column_bytes(rows, at + 2);
		memcpy(out->trait_bytes, bytes.data, MIN(bytes.len, sizeof(out->trait_bytes)));
		bytes = column_bytes(rows, at + 3);
		out->start = bailiff__event__unpack(NULL, bytes.len, bytes.data);
	}
	if (out->start && out->start->start)
		return true;
	run_row_clear(out);
	db_condemn(db, "a run cannot be read");
	return false;
}

void run_row_save(struct db *db, const struct run_row *row)
{
	const Bailiff__Totals *totals = &row->totals;

	db_run(db,
	       "UPDATE runs SET (ended, outcome, denials, flaws, trips, first_segment,"
	       " first_offset, last_segment, last_time, sandbox_seq, allowed, denied, would_deny,"
	       " quiet, lost, gaps, cause, status, trait_bytes)"
	       " = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
	       row->ended ? db_number(row->last_time) : DB_NULL, db_word(outcome_of(row)),
	       db_number(denials_of(row)), db_number(row->flaws), db_number(totals->trips),
	       db_number(row->first.segment), db_number(row->first.offset),
	       db_number(row->last_segment), db_number(row->last_time), db_number(row->sandbox_seq),
	       db_number(totals->allowed), db_number(totals->denied), db_number(totals->would_deny),
	       db_number(totals->quiet), db_number(totals->lost), db_number(totals->gaps),
	       row->cause ? db_string(row->cause) : DB_NULL,
	       (struct db_value){ SQLITE_INTEGER, .number = row->status },
	       db_bytes((ProtobufCBinaryData){ sizeof(row->trait_bytes),
					       (uint8_t *)row->trait_bytes }),
	       db_number(row->id));
}

static Bailiff__Event *abridge(const Bailiff__Event *record, bool *truncated)
{
	const Bailiff__SandboxStart *whole = record->start;
	AUTO_FREE ProtobufCBinaryData *command = xcalloc(whole->n_command + 1, sizeof(*command));
	Bailiff__SandboxStart start = BAILIFF__SANDBOX_START__INIT;
	Bailiff__Event event = BAILIFF__EVENT__INIT;

	for (size_t room = COMMAND_LIMIT, i = 0; i < whole->n_command && !*truncated; i++) {
		command[start.n_command++] = whole->command[i];
		*truncated = command[i].len >= room;
		command[i].len = MIN(command[i].len, room);
		room -= command[i].len + 1;
	}
	start.command = command;
	start.labels = whole->labels;
	start.n_labels = whole->n_labels;
	start.vars = whole->vars;
	start.n_vars = whole->n_vars;
	start.policy_name = whole->policy_name;
	start.template_digest = whole->template_digest;
	start.mode = whole->mode;
	start.origin = whole->origin;
	start.caller = whole->caller;
	start.pid = whole->pid;
	start.uid = whole->uid;
	start.gid = whole->gid;
	event.time = record->time;
	event.sandbox = record->sandbox;
	event.sandbox_id = record->sandbox_id;
	event.policy_digest = record->policy_digest;
	event.start = &start;
	return event_copy(&event);
}

static void put_word(ProtobufCBinaryData word, char after, FILE *out)
{
	if (word.len)
		fwrite(word.data, 1, word.len, out);
	fputc(after, out);
}

/* No search holds a NUL, so none matches across two of these. */
static void put_words(const Bailiff__Event *record, FILE *out)
{
	const Bailiff__SandboxStart *start = record->start;

	put_word(field_of(record->sandbox), '\0', out);
	put_word(field_of(record->sandbox_id), '\0', out);
	put_word(field_of(start->policy_name), '\0', out);
	for (size_t i = 0; i < start->n_labels; i++) {
		put_word(field_of(start->labels[i]->key), '=', out);
		put_word(start->labels[i]->value, '\0', out);
	}
	if (start->caller) {
		put_word(start->caller->user, '\0', out);
		put_word(start->caller->job, '\0', out);
		put_word(start->caller->pod, '\0', out);
	}
	for (size_t i = 0; i < start->n_command; i++)
		put_word(start->command[i], ' ', out);
}

void run_row_set_start(struct db *db, struct run_row *row, const Bailiff__Event *record)
{
	bool truncated = false;
	Bailiff__Event *start = abridge(record, &truncated);
	AUTO_FREE uint8_t *packed = xcalloc(bailiff__event__get_packed_size(start) + 1, 1);
	AUTO_FREE char *words = NULL;
	size_t size, length = bailiff__event__pack(start, packed);
	FILE *out = open_memstream(&words, &size);

	put_words(start, out);
	fclose(out);
	bailiff__event__free_unpacked(row->start, NULL);
	row->start = start;
	row->truncated |= truncated;
	if (!row->id)
		row->id = db_insert(db,
				    "INSERT INTO runs (log, started, policy, name, sandbox_id)"
				    " VALUES (?, ?, ?, ?, ?)",
				    db_number(row->log), db_number(start->time),
				    db_string(start->start->policy_name), db_string(start->sandbox),
				    db_string(start->sandbox_id));
	db_run(db, "REPLACE INTO starts VALUES (?, ?, ?)", db_number(row->id),
	       db_bytes((ProtobufCBinaryData){ length, packed }), db_number(row->truncated));
	db_run(db, "REPLACE INTO words VALUES (?, ?)", db_number(row->id),
	       db_bytes((ProtobufCBinaryData){ size, (uint8_t *)words }));
	cohorts_join(db, row->id, start);
}

void run_rows_drop(struct db *db, uint64_t log, uint64_t first_segment)
{
	static const char *const steps[] = {
		("DELETE FROM traits WHERE id IN (SELECT trait FROM sightings WHERE run = ?1)"
		 " AND NOT EXISTS (SELECT 1 FROM sightings WHERE trait = id AND run != ?1)"),
		"DELETE FROM sightings WHERE run = ?",
		"DELETE FROM starts WHERE run = ?",
		"DELETE FROM words WHERE run = ?",
	};
	sqlite3_stmt *gone = db_rows(db,
				     "DELETE FROM runs WHERE log = ? AND last_segment < ?"
				     " AND ended NOTNULL RETURNING id",
				     db_number(log), db_number(first_segment));

	while (db_next(db, gone)) {
		cohorts_leave(db, column_number(gone, 0));
		for (size_t i = 0; i < COUNT(steps); i++)
			db_run(db, steps[i], db_number(column_number(gone, 0)));
	}
	db_run(db,
	       "UPDATE runs SET flaws = flaws | ?3, first_segment = ?2, first_offset = 0"
	       " WHERE log = ?1 AND first_segment < ?2",
	       db_number(log), db_number(first_segment), db_number(FLAW_DROPPED));
}

void json_set_column(json_t *object, const char *key, sqlite3_stmt *rows, int column)
{
	ProtobufCBinaryData text = column_bytes(rows, column);

	json_set_bytes(object, key, text.data, text.len);
}

static void add_denial(struct db *db, json_t *run, uint64_t id, const char *target)
{
	sqlite3_stmt *rows = db_rows(db,
				     "SELECT type, action, text, verdict FROM sightings"
				     " CROSS JOIN traits ON id = trait WHERE run = ?"
				     " AND kind BETWEEN ? AND ? AND contains(text, ?)"
				     " ORDER BY kind, seq LIMIT 1",
				     db_number(id), db_number(TRAIT_TARGET),
				     db_number(target ? TRAIT_OTHER_TARGET : TRAIT_TARGET),
				     db_string(target ?: ""));
	json_t *denial;

	if (!db_next(db, rows))
		return;
	denial = json_object();
	json_set_column(denial, "type", rows, 0);
	json_set_column(denial, "action", rows, 1);
	json_set_column(denial, "target", rows, 2);
	json_object_set_new(denial, "verdict", json_string(verdict_name(column_number(rows, 3))));
	json_object_set_new(run, "denial", denial);
}

static json_t *outcome_json(const struct run_row *row)
{
	uint64_t wall = row->last_time - MIN(row->last_time, row->start->time);
	json_t *flaws = json_array();

	for (size_t bit = 0; bit < COUNT(flaw_names); bit++)
		if (row->flaws & 1u << bit)
			json_array_append_new(flaws, json_string(flaw_names[bit]));
	return json_pack("{ss sb so? so? so? so? so so sb so}", "outcome", outcome_of(row), "ended",
			 row->ended, "end_time", row->cause ? json_time(row->last_time) : NULL,
			 "wall_ms", row->cause ? json_count(wall / (NS_PER_SECOND / 1000)) : NULL,
			 "cause", row->cause ? json_text(row->cause, strlen(row->cause)) : NULL,
			 "status",
			 row->cause && row->status >= 0 ? json_integer(row->status) : NULL,
			 "denied", json_count(denials_of(row)), "totals", totals_json(&row->totals),
			 "complete", row->ended && !row->flaws, "flaws", flaws);
}

json_t *run_json(struct db *db, uint64_t id, const char *target)
{
	static const char *const left_out[] = { "seq", "type", "action", "namespaces", "vars" };
	AUTO(run_row_clear) struct run_row row = { 0 };
	sqlite3_stmt *host;
	json_t *run;

	if (!run_row_load(db, id, &row))
		return json_object();
	run = event_json(row.start, NULL);
	for (size_t i = 0; i < COUNT(left_out); i++)
		json_object_del(run, left_out[i]);
	json_object_set_new(run, "time", json_time(row.start->time));
	host = db_rows(db, "SELECT host FROM logs WHERE id = ?", db_number(row.log));
	if (db_next(db, host))
		json_set_column(run, "host", host, 0);
	if (row.truncated)
		json_object_set_new(run, "command_truncated", json_true());
	json_object_update_new(run, outcome_json(&row));
	add_denial(db, run, id, target);
	return run;
}
