/* One file's part of a patch, in git's format. */
#pragma once

#include "workspace/sides.h"

/* A patch holds its files in memory, so it leaves larger ones out. */
#define PATCH_FILE_LIMIT (256u << 20)

struct line_counts {
	size_t added, deleted;
	bool binary;
};

struct patch_output {
	FILE *out;    /* NULL only to count the lines */
	bool comment; /* start each line with "# ", and give no binary data */
	bool inert;   /* escape what a terminal would act on */
	struct line_counts counts;
};

/* Returns `prefix` and `path`, in quotes and with git's escapes unless all is plain ASCII. */
char *patch_quote(const char *prefix, const char *path);
int patch_file(const struct sides *sides, const struct file_change *change,
	       struct patch_output *output, struct error *err);
void patch_rename(const struct file_change *change, struct patch_output *output);
