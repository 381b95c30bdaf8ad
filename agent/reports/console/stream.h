/*
 * /api/stream, as server-sent events. A client gets more only when it has taken what it was sent,
 * so a slow one costs a bounded buffer, and is told to reset once it has fallen too far behind.
 */
#pragma once

#include <event2/event.h>
#include <event2/http.h>

#include "reports/console/live.h"

struct streams;

struct streams *streams_new(struct event_base *loop, struct live *live);
/* Takes the request, and sends what follows the id `after`, or with NULL what is yet to come. */
void streams_add(struct streams *streams, struct evhttp_request *request, const char *after);
