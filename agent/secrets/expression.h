/* Refuses the regular expressions that the C library could need unbounded time or memory for. */
#pragma once

#include "base/error.h"

/* Limits on an expression. Parts and anchors are counted with its repeats written out. */
#define EXPRESSION_PARTS 500
#define EXPRESSION_ANCHORS 4
#define EXPRESSION_DEPTH 16

/* Checks a POSIX extended regular expression. Syntax errors are left for regcomp() to report. */
int expression_check(const char *pattern, struct error *err);
