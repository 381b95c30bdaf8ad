/* Serves /metrics and /healthz. */
#pragma once

#include <event2/event.h>

#include "workers/export/metrics.h"

struct metrics_endpoint;

/* Fills in `out` for one request. The endpoint frees its list. */
typedef void vitals_source(void *context, struct vitals *out);

/* Serves on `socket`, which must be listening, and takes ownership of it. */
struct metrics_endpoint *metrics_endpoint_open(struct event_base *loop, int socket,
					       vitals_source *source, void *context);
void metrics_endpoint_close(struct metrics_endpoint *endpoint);
