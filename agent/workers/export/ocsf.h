/* Records in the Open Cybersecurity Schema Framework, version 1.8. */
#pragma once

#include "base/json.h"
#include "log/query/follow.h"

/* Whether OCSF has a class for the record: a decision on a file, program, address or name. */
bool ocsf_has_class(const Bailiff__Event *event);

/*
 * Converts a record from event_json() to a new OCSF object, which modifies and refers to it. A
 * record with no class becomes a base event. `item` may hold no event.
 */
json_t *ocsf_json(json_t *record, uint64_t time, const struct log_item *item);
