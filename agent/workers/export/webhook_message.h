/*
 * Groups any number of records into one message of a bounded size. Every record is counted and
 * every trip is listed. Of the other records, only the first few of the first few sandboxes are.
 */
#pragma once

#include "base/json.h"
#include "base/map.h"
#include "log/query/follow.h"

struct message_counts {
	uint64_t trips, alarms, unconfined, denied, would_deny, allowed, lost, gaps, other;
};

/* All zeroes is an empty message. */
struct webhook_message {
	struct map groups; /* by sandbox id, which is "" for the host's own records */
	struct message_counts counts;
	size_t listed;                /* sandboxes that are listed without having tripped */
	uint64_t first_seq, last_seq; /* 0 if it only tells of records that are missing */
	uint64_t time;                /* of the last record */
};

/* Where a message comes from. `console_url` may be NULL. */
struct message_origin {
	const char *log_id, *host, *console_url;
};

void webhook_message_add(struct webhook_message *message, const struct log_item *item);
bool webhook_message_is_urgent(const struct webhook_message *message);
/* Whether it has as many trips as it can list, so that nothing more may be added. */
bool webhook_message_is_full(const struct webhook_message *message);
/* The body that docs/monitoring.md describes. A `bare` one has no text that a workload chose. */
json_t *webhook_message_json(const struct webhook_message *message,
			     const struct message_origin *origin, bool bare);
void webhook_message_clear(struct webhook_message *message);
