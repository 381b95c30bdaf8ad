/* A state directory's exporters, as a reader knows them: by their cursors. */
#pragma once

#include "log/query/cursor.h"

struct outlet {
	char *name;
	struct cursor cursor;
};

/* In order of name. All zeroes is an empty list. */
struct outlets {
	struct outlet *items;
	size_t count, capacity;
};

/* Replaces the list. If some cursor cannot be read it fails, and still lists the others. */
int outlets_load(const char *state_dir, struct outlets *outlets, struct error *err);
void outlets_clear(struct outlets *outlets);
