/* The files of policies/, built into the binary. */
#pragma once

struct shipped {
	const char *name, *text;
};

/* Ends with a NULL name. */
extern const struct shipped shipped_policies[];

const struct shipped *shipped_find(const char *name);
