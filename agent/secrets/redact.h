/* Takes secrets out of command lines before they are recorded. */
#pragma once

#include "secrets/variables.h"

struct redactor;

/*
 * `extra_patterns`, which may be NULL, are POSIX extended regular expressions to apply beside the
 * built-in rules. Each match loses its first group, or else the whole of it.
 */
int redactor_new(const struct strings *extra_patterns, struct redactor **out, struct error *err);
/* One that also masks `values`, as they are at each use. Both arguments must outlive it. */
struct redactor *redactor_with_values(const struct redactor *host, const struct strings *values);
void redactor_free(struct redactor *redactor);
DEFINE_AUTO(struct redactor, redactor_free)

/* `args` is a whole command line, from argv[0]. Changed items are freed and replaced. */
void redact_args(const struct redactor *redactor, struct strings *args);
/* What may be stored of the value in NAME=VALUE. The caller frees it. */
char *redact_value(const struct redactor *redactor, const char *assignment);
