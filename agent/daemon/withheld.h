/*
 * What the agent knows of a live sandbox and keeps out of the log: the secrets to mask in its
 * arguments, and the true values of its variables, for a reload. The next agent finds them in a
 * file under /run, which only root can read and which goes when the sandbox ends.
 */
#pragma once

#include "secrets/redact.h"
#include "control.pb-c.h"

struct entry;

/* All zeroes is one that has not been read yet. */
struct withheld {
	struct strings secrets;
	struct strings vars; /* NAME=VALUE */
	struct redactor *redactor;
};

/* Adds the file's contents to `out`. There need be no file. */
int withheld_read(const char *path, struct withheld *out, struct error *err);
void withheld_clear(struct withheld *withheld);

const struct withheld *withheld_of(struct entry *entry);
/* The host's redactor, with the sandbox's secrets. */
const struct redactor *withheld_redactor(struct entry *entry);
/* Masks the command, labels and variables of the request's record, and keeps what it took. */
int withheld_take(struct entry *entry, Bailiff__StartRequest *request, struct error *err);
void withheld_remove(const struct entry *entry);
