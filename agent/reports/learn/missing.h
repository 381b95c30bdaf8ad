/* What needs.c shares with its parts for paths and for sockets. */
#pragma once

#include <string.h>

#include "base/text.h"
#include "reports/learn/needed.h"

#define CONTROL_SOCKET "a control socket, which starts programs outside the sandbox"

/* An operation that the parent policies do not allow, with what is needed to write its rule. */
struct lack {
	struct needs *needs;
	const struct run *run;
	const struct operation *operation;
	const char *home;
	struct error *err;
};

/* Returns why the operation should not get a rule, such as a parent's deny; or NULL. */
const char *lack_refusal(const struct lack *lack, struct ruling parents);
/*
 * Adds a rule. With a `reason` it is commented out, and for a quiet denial it goes in audit.quiet.
 */
int lack_add_rule(const struct lack *lack, const char *key, const char *text, const char *reason);
/* Calls tree_place(), and sets an error if the tree is full. */
struct place *lack_place(const struct lack *lack, const char *path, bool exact, size_t *length);

int need_path(const struct lack *lack, const char *path);
/* Notes the files that an operation created or removed, even if a parent allows it. */
int note_lives(const struct lack *lack);

/* Each adds a rule for one kind of operation. `reason` comes from missing_refusal(). */
int need_unix(const struct lack *lack, const char *reason);
int need_endpoint(const struct lack *lack, const char *reason);
int need_listen(const struct lack *lack, const char *reason);
int need_lookup(const struct lack *lack, const char *reason);
