/* The parts of a request's address, decoded. */
#pragma once

#include "base/memory.h"

/* Adds a KEY=VALUE for each parameter of `query`, which may be NULL. */
int parameters_parse(const char *query, struct strings *out, struct error *err);
/* Adds each name between the slashes of `path`. */
int path_parse(const char *path, struct strings *out, struct error *err);
