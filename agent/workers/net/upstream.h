/* Asks a sandbox's resolvers one question, without ever blocking. */
#pragma once

#include "host/resolver_files.h"
#include "workers/net/site.h"
#include "workers/net/wire.h"

struct resolvers {
	struct sockaddr_storage addresses[RESOLVER_LIMIT];
	socklen_t sizes[RESOLVER_LIMIT];
	size_t count;
};

struct upstream;

/* Called once, with SERVFAIL if no resolver answers in time. It may free the upstream. */
typedef void answer_handler(void *context, const struct answer *answer);

/* `site`, `resolvers` and `question` must outlive the result. */
struct upstream *upstream_ask(const struct site *site, const struct resolvers *resolvers,
			      const struct question *question, answer_handler *handler,
			      void *context);
void upstream_free(struct upstream *upstream);
