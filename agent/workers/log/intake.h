/* The kernel's events and the network worker's lookups, on their way to the log in order of time.
 */
#pragma once

#include "workers/log/recorder.h"

/* An event_handler, whose context is the recorder. */
void intake_on_event(void *context, const struct raw_event *event, size_t size);
/* Moves a batch of events to the log. Folded repeats wait for recorder_release(). */
void intake_read(struct recorder *recorder);
/* Whether events come so fast that the next batch should not wait. */
bool intake_is_flooded(const struct recorder *recorder);
/* Moves everything so far to the log, repeats included. */
void intake_collect(struct recorder *recorder);
/* Reads a batch though the disk is full, into the log's reserve. False once that is too low. */
bool intake_read_into_reserve(struct recorder *recorder);
