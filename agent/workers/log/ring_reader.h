/* Decides when events are read: a lone one at once, and a stream of them in batches. */
#pragma once

#include <event2/event.h>

#include "workers/log/recorder.h"

struct ring_reader {
	struct recorder *recorder;
	struct event *ring, *lookups, *timer; /* the first two are pending, or else the last */
	uint64_t read_ms;
};

/* It reads nothing until it is woken. Call ring_reader_clear() even if this fails. */
int ring_reader_init(struct ring_reader *reader, struct event_base *loop, struct recorder *recorder,
		     struct error *err);
/* Call it when the recorder is no longer held. */
void ring_reader_wake(struct ring_reader *reader);
void ring_reader_clear(struct ring_reader *reader);
