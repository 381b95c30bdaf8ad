/* Programs that come with bailiff, so that the command need not link their libraries. */
#pragma once

#include "base/error.h"

#define EXPORT_PROGRAM "bailiff-export"
#define DIFF_PROGRAM "bailiff-diff"
#define TOP_PROGRAM "bailiff-top"
#define GATEWAY_PROGRAM "bailiff-gateway"
#define CONSOLE_PROGRAM "bailiff-console"

/*
 * Finds the program beside this one, as in the build directory, or else in ../libexec/bailiff, as
 * installed. Returns a descriptor that can be executed.
 */
int helper_open(const char *name, struct error *err);
/* Replaces this process with the program, and returns only if that fails. It sets argv[0]. */
void helper_execute(const char *name, char **argv, struct error *err);
