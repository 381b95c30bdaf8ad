/* Turns one log's records into rows. It lasts for one transaction, and only saves it work. */
#pragma once

#include "event.pb-c.h"
#include "log/files.h"
#include "reports/index/database.h"

/* Set `db` and `log`, and the rest to zero. */
struct index_intake {
	struct db *db;
	uint64_t log;
	bool after_damage; /* then damage explains a missing start, and otherwise retention does */
	struct map runs;   /* by their sandboxes' ids */
	struct minute {
		uint64_t number, segment, quiet, trips, started;
		Bailiff__Totals totals; /* of what was not quiet */
	} minute;
};

/* `at` is where the record's frame begins. */
void index_intake_record(struct index_intake *intake, const Bailiff__Event *event,
			 struct log_position at);
/* Call it for each part of a header. */
void index_intake_header(struct index_intake *intake, const Bailiff__SegmentHeader *header,
			 uint64_t segment);
/* Saves and frees what it holds. */
void index_intake_flush(struct index_intake *intake);
