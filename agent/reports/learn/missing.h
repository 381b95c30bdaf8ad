/* What needs.c shares with its parts for paths and for sockets. */
#pragma once

#include <string.h>

#include "base/text.h"
#include "reports/learn/needed.h"

#define CONTROL_SOCKET "a control socket, which starts programs outside the sandbox"

/* An operation that the parents do not allow. */
struct lack {
	struct needs *needs;
	const struct run *run;
	const struct operation *operation;
	const char *home;
	struct error *err;
};

/* Why someone has decided against it already, or NULL. */
const char *lack_refusal(const struct lack *lack, struct ruling parents);
/* Adds a grant; with a reason, a comment; and for a quiet denial, a line of audit.quiet. */
int lack_add_rule(const struct lack *lack, const char *key, const char *text, const char *reason);
/* tree_place(), with an error past its limit. */
struct place *lack_place(const struct lack *lack, const char *path, bool exact, size_t *length);

int need_path(const struct lack *lack, const char *path);
/* Notes what a change made or removed, whoever allowed it. */
int note_lives(const struct lack *lack);

/* `reason` is lack_refusal()'s. */
int need_unix(const struct lack *lack, const char *reason);
int need_endpoint(const struct lack *lack, const char *reason);
int need_listen(const struct lack *lack, const char *reason);
int need_lookup(const struct lack *lack, const char *reason);
