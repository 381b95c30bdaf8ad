/* Opens the host's files as a workload sees them, which is through its layer if it has one. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct view {
	char *directory; /* that the layer lies over, or NULL */
	int top;         /* of the overlay, which this keeps mounted after the workload has gone */
	bool midway; /* earlier commands may have changed the layer, so what is beneath is no guide
		      */
};

#define VIEW_INIT ((struct view){ .top = -1 })

/* `pid` is a process of the sandbox that cannot have changed its mounts or its root. */
int view_take(struct view *view, pid_t pid, const char *directory, struct error *err);
void view_clear(struct view *view);

bool view_covers(const struct view *view, const char *path);
/* As open_no_links(). */
int view_open(const struct view *view, const char *path, int flags);
/*
 * Whether a path that the layer covers has the same contents, mode, owner and time there as beneath
 * it. Overlayfs copies a file as soon as it is opened for writing, which gives it a new ctime.
 */
bool view_is_as_beneath(const struct view *view, const char *path);
