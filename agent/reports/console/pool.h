/* A few threads that work out answers, and hand them back to the event loop to send. */
#pragma once

#include <event2/event.h>
#include <event2/http.h>

#include "reports/console/answers.h"

/* How long a client may wait for its answer and take over reading it. */
#define ANSWER_SECONDS 60

struct pool;

/* Each thread gets a copy of `sources`, with a handle of its own on the index. */
int pool_start(struct event_base *loop, size_t threads, struct sources sources,
	       const char *index_path, struct pool **out, struct error *err);
/* Takes the request and the question. If too many wait, it answers with 503 at once. */
void pool_ask(struct pool *pool, struct evhttp_request *request, answerer *answer,
	      struct question question);

static inline void question_clear(struct question *question)
{
	strings_clear(&question->names);
	strings_clear(&question->parameters);
}
