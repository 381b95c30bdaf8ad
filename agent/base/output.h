/* What another program prints. */
#pragma once

#include <stdio.h>

/*
 * Runs a program with no environment, and waits for it. Returns what it printed, or NULL if that
 * is nothing.
 */
FILE *output_of(const char *program, char *const *words);
