/*
 * This folder takes secrets out of command lines and variables before they are recorded. This
 * header is the interface for command lines, and variables.h the one for variables.
 *
 * scan.c looks through each argument, using the names and token shapes in words.h and the password
 * forms in logins.h; text.h has their shared state. expression.h vets the user's own patterns.
 */
#pragma once

#include "secrets/variables.h"

struct redactor;

/*
 * `extra_patterns`, which may be NULL, are POSIX extended regular expressions to apply beside the
 * built-in rules. Each match loses its first group, or else the whole of it.
 */
int redactor_new(const struct strings *extra_patterns, struct redactor **out, struct error *err);
/* Makes a redactor that also masks `values`, which may change. Both arguments must outlive it. */
struct redactor *redactor_with_values(const struct redactor *host, const struct strings *values);
void redactor_free(struct redactor *redactor);
DEFINE_AUTO(struct redactor, redactor_free)

/* `args` is a whole command line, from argv[0]. Changed items are freed and replaced. */
void redact_args(const struct redactor *redactor, struct strings *args);
/* Returns the value of NAME=VALUE with any secret masked. The caller frees it. */
char *redact_value(const struct redactor *redactor, const char *assignment);
