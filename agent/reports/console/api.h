/* The JSON API, which docs/console-api.md describes. */
#pragma once

#include <event2/event.h>
#include <event2/http.h>

#include "base/memory.h"

#define API_PREFIX "/api/"
#define API_STREAM API_PREFIX "stream"

struct api;

/* Starts the threads. `state_dirs` must last as long as the process. */
int api_start(struct event_base *loop, const struct strings *state_dirs, const char *index_path,
	      struct api **out, struct error *err);
/* Answers now or later. The request has shown the token, and `path` starts with the prefix. */
void api_take(struct api *api, struct evhttp_request *request, const char *path);
