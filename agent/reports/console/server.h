/*
 * This folder is the console's server. server.c takes requests on an event loop that never waits
 * for a disk. guard.h says who may ask, connections.h bounds what a client can hold, files.h has
 * the pages, and api.h routes the rest.
 *
 * Threads do the reading. watch.h follows each log and its host's health.h into live.h, from which
 * stream.h feeds the browsers. indexer.h keeps the index up to date, and pool.h works out
 * answers.h.
 */
#pragma once

#include "reports/console/guard.h"

struct server;

/* Takes a listening socket, and needs SIGPIPE ignored. The server and the arguments last as long as
 * the process. */
int server_start(int socket, const struct guard *guard, const struct strings *state_dirs,
		 const char *index_path, struct server **out, struct error *err);
/* Returns only if it fails. */
int server_run(struct server *server, struct error *err);
