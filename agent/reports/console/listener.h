/* The console's listening socket, which is made while a low port can still be had. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct listener {
	int fd;
	char *url; /* with the port that it really has, and no slash at the end */
	bool loopback;
};

int listener_open(const char *address, struct listener *out, struct error *err);
void listener_close(struct listener *listener);
