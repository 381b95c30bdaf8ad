/* Variables, of a policy or of an environment, whose names say that they hold secrets. */
#pragma once

#include "base/memory.h"

#define REDACTED "[redacted]"

/* Each `assignment`, and each item of a list of them, is NAME=VALUE. */
bool assignment_is_secret(const char *assignment);
bool assignment_is_of(const char *assignment, const struct strings *names);
/* Adds the secret values among `assignments` to `values`, except booleans and existing paths. */
void secret_values_add(const struct strings *assignments, struct strings *values);
/*
 * Returns `path` with the value of each secret variable masked, for the caller to free. `escape`
 * converts a text to the form in which `path` is written. A variable that holds an absolute path
 * only says where a secret is, so it is not masked.
 */
char *path_without_secrets(const char *path, const struct strings *vars,
			   char *(*escape)(const char *text));
