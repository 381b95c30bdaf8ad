/*
 * What the threads that follow the logs tell the event loop: each host's health, the latest denials
 * and trips, and the numbered messages of the live stream. Any thread may call these.
 *
 * A message's id is this process's mark and the message's number. The last few thousand are kept,
 * so a client's id is all that the server needs to know of it.
 */
#pragma once

#include <event2/buffer.h>

#include "base/json.h"

struct live;

struct live *live_new(size_t hosts);

/* These take the object. Past `good_until_ms`, a health is shown as a problem. */
void live_set_health(struct live *live, size_t host, json_t *health, uint64_t good_until_ms);
void live_post(struct live *live, const char *kind, json_t *data);
/* Posts a denial or a trip, and keeps it among the latest. */
void live_post_record(struct live *live, const char *kind, json_t *record, uint64_t time);

/* Returns `hosts`, `latest`, and the `stream_id` from which the stream continues them. */
json_t *live_snapshot(struct live *live);

/* The number that `id` stands for: the newest for NULL, and one that is too old if it is not ours.
 */
uint64_t live_number(struct live *live, const char *id);
/* Adds the messages after `*number`, or else a reset, until `out` has `size` bytes. */
void live_read(struct live *live, uint64_t *number, size_t size, struct evbuffer *out);
/* Adds a message with every host's health, which has no id. */
void live_read_health(struct live *live, struct evbuffer *out);
