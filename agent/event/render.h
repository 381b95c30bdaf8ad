/* A record as people and programs read it. docs/events.md lists the keys. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/json.h"
#include "event.pb-c.h"

/* Returns a record as a new JSON object. A NULL `log_id` leaves that key out. */
json_t *event_json(const Bailiff__Event *event, const char *log_id);
/* Sets the keys that keys.h does not list. */
void event_json_add_parts(json_t *object, const Bailiff__Event *event);
/* Gives a record the labels of its sandbox's `start`, if that has any. */
void event_json_add_labels(json_t *record, const Bailiff__SandboxStart *start);
/* Prints what json_print() would of event_json(), with the labels of `labelled` unless it is NULL.
 */
void event_print_json(const Bailiff__Event *event, const char *log_id,
		      const Bailiff__SandboxStart *labelled, FILE *out);
/* Returns the totals as a new object, without the per-rule counts. */
json_t *totals_json(const Bailiff__Totals *totals);
/* A limit that is not in force is null. */
json_t *limits_json(const Bailiff__RecordedLimits *limits);
/* With NULL, each value is null. */
json_t *resources_json(const Bailiff__Resources *used);
/* One line, with everything that a workload or a user chose escaped. */
void event_print_text(const Bailiff__Event *event, FILE *out, bool colour);
/* allowed, denied or would-deny; "" for a lifecycle record; "unknown" for a later version's. */
const char *verdict_name(Bailiff__Verdict verdict);
