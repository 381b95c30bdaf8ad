/* What a command may ask of the agent. */
#pragma once

#include "daemon/connection.h"

/* A handler returns this if it has answered already, or will when a sandbox has ended. */
#define LATER 1

/* Returns -1 with an error, 0 with the response filled in, or LATER. */
int request_handle(struct connection *connection, const Bailiff__Request *request,
		   Bailiff__Response *response, struct error *err);
