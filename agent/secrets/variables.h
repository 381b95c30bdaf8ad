/* Variables, of a policy or of an environment, whose names say that they hold secrets. */
#pragma once

#include "base/memory.h"

#define REDACTED "[redacted]"

/* Each `assignment`, and each item of a list of them, is NAME=VALUE. */
bool assignment_is_secret(const char *assignment);
bool assignment_is_of(const char *assignment, const struct strings *names);
/* Adds the secrets among `assignments` to `values`, but for switches and the paths of files. */
void secret_values_add(const struct strings *assignments, struct strings *values);
/*
 * `path` with a marker for the value of each secret one of `vars`, where `spell` gives a text as
 * `path` would have it. A variable that holds an absolute path says where a secret is, and is
 * none. The caller frees the result.
 */
char *path_without_secrets(const char *path, const struct strings *vars,
			   char *(*spell)(const char *text));
