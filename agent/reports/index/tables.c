#include "reports/index/tables.h"

const char index_tables[] =
	/*
	 * A log's id is its place among the state directories. `frames` of `segment` have been
	 * read, and `fingerprint` is their hash. `built` says that its end has been reached once.
	 */
	"CREATE TABLE logs (id INTEGER PRIMARY KEY, host, state_dir, first_segment, segment,"
	" frames, fingerprint, seq, built, damage, damaged_segment, fault);"
	/* How the files of the earlier segments looked when they were read. */
	"CREATE TABLE segments (log, number, compressed, stamp, PRIMARY KEY (log, number))"
	" WITHOUT ROWID;"

	/*
	 * Searches scan this, so it is narrow. `ended` is NULL while the run is live, and `denials`
	 * leaves out the quiet ones.
	 */
	"CREATE TABLE runs (id INTEGER PRIMARY KEY, log, started, ended, outcome, denials, flaws,"
	" trips, policy, name, sandbox_id, first_segment, first_offset, last_segment, last_time,"
	" sandbox_seq, allowed, denied, would_deny, quiet, lost, gaps, cause, status, trait_bytes);"
	"CREATE UNIQUE INDEX runs_by_id ON runs (sandbox_id, log);"
	"CREATE INDEX runs_by_start ON runs (started);"
	"CREATE INDEX runs_by_end ON runs (ended);"
	"CREATE INDEX runs_in_doubt ON runs (id) WHERE flaws;"
	/* The start record with only the fields that a list shows; the text that `q` searches. */
	"CREATE TABLE starts (run INTEGER PRIMARY KEY, record, truncated);"
	"CREATE TABLE words (run INTEGER PRIMARY KEY, text);"

	/*
	 * `manner` tells apart what was done with one text. `example` is the first record's own
	 * text, where the trait's is a pattern for it.
	 */
	"CREATE TABLE traits (id INTEGER PRIMARY KEY, kind, family, text, manner,"
	" UNIQUE (kind, text, manner));"
	"CREATE TABLE sightings (run INT, trait INT, seq, type, action, verdict, example,"
	" PRIMARY KEY (run, trait)) WITHOUT ROWID;"
	"CREATE INDEX sightings_by_trait ON sightings (trait);"

	/* cohorts.h explains these three. */
	"CREATE TABLE cohorts (id INTEGER PRIMARY KEY, key, value, template, runs, began,"
	" UNIQUE (key, value, template));"
	"CREATE TABLE members (run INT, cohort INT, started, compared, PRIMARY KEY (run, cohort))"
	" WITHOUT ROWID;"
	"CREATE INDEX members_by_cohort ON members (cohort, started);"
	"CREATE TABLE firsts (cohort INT, trait INT, run INT, started, runs,"
	" PRIMARY KEY (cohort, trait)) WITHOUT ROWID;"
	"CREATE INDEX firsts_by_start ON firsts (cohort, started, run);"

	"CREATE TABLE minutes (minute, log, segment, allowed, denied, would_deny, quiet, lost,"
	" gaps, trips, started, PRIMARY KEY (minute, log, segment)) WITHOUT ROWID;";
