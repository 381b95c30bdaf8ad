/*
 * This folder is the console's server. server.c routes requests on an event loop that never waits
 * for a disk. guard.h says who may ask, connections.h bounds what a client can hold, and files.h
 * has the pages.
 */
#pragma once

#include "reports/console/guard.h"

/* Serves on a listening socket until SIGINT or SIGTERM. */
int server_run(int socket, const struct guard *guard, const struct strings *state_dirs,
	       struct error *err);
