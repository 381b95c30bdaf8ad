/* The part of a host's health that is about its exporters and witnesses. */
#pragma once

#include "log/query/host_status.h"
#include "reports/console/findings.h"

/* All zeroes to begin with. */
struct recipients {
	struct map exporters, witnesses; /* by name */
	uint64_t witnesses_due_ms;
	char *log_id;
	uint64_t newest_time;
	bool agent_stopped; /* the newest record says so, and nothing will send that */
};

/* Call it with each frame of the log. */
void recipients_note(struct recipients *recipients, const struct log_item *item);
/* These look at the disk, and return new lists. */
json_t *exporters_json(struct recipients *recipients, const struct host_status *status,
		       struct findings *findings);
json_t *witnesses_json(struct recipients *recipients, const struct host_status *status,
		       struct findings *findings);
