/* The index's tables, and the numbers that are stored in them. */
#pragma once

/* Raise it when the tables change, or what is put in them. An index of another version is rebuilt.
 */
#define INDEX_VERSION 2

extern const char index_tables[];

/* Why a run's records may not tell all that it did. */
enum flaw {
	FLAW_LOST = 1,
	FLAW_GAP = 2,
	FLAW_DROPPED = 4, /* by retention */
	FLAW_DAMAGED = 8,
	FLAW_NO_END = 16,
	FLAW_CROWDED = 32, /* it had more traits than the index keeps */
	FLAW_PROBE = 64,   /* it failed its probe */
};

/* Runs are compared by the first three kinds, and found by all. */
enum trait_kind {
	TRAIT_PROGRAM,
	TRAIT_HOST,
	TRAIT_DENIAL,
	TRAIT_TARGET,       /* the exact target of an unexpected denial */
	TRAIT_OTHER_TARGET, /* that of a quiet one, or a denial's destination or host name */
	TRAIT_KINDS,
};
