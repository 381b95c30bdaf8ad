/* One host's health, from its log's latest records and from the files beside the log. */
#pragma once

#include "reports/console/recipients.h"

#define HEALTH_NOTICES 5

struct health {
	struct host_status status;
	struct recipients recipients;
	uint64_t first_time, last_time;   /* of the records that were read */
	uint64_t noticed[HEALTH_NOTICES]; /* when each kind was last logged */
	uint64_t segment;
	bool agent_running;
	uint64_t agent_due_ms,
		agent_seq; /* when to look again; the newest record at the last look */
};

void health_init(struct health *health, const char *state_dir);
/* As host_status_next(). */
bool health_next(struct health *health, struct log_item *item);
/* The host's name, or its state directory until a record has named it. */
const char *health_host(const struct health *health);
/* Looks at the disk, and returns a new object. docs/console-api.md has its keys. */
json_t *health_json(struct health *health);
