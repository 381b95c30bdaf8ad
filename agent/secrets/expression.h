/* Refuses the regular expressions that the C library could need unbounded time or memory for. */
#pragma once

#include "base/error.h"

/* Both count the parts of an expression with its repeats written out. */
#define EXPRESSION_PARTS 500
#define EXPRESSION_ANCHORS 4
#define EXPRESSION_DEPTH 16

/* Of a POSIX extended one. Faults of syntax are left for regcomp() to name. */
int expression_check(const char *pattern, struct error *err);
