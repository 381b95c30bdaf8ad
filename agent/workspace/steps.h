/*
 * Takes the steps of an `apply`, or takes them back. Each is one call. The stage, a directory
 * beside the real files, shows which have been taken, so either direction can go on after a kill,
 * whatever the user has done meanwhile.
 *
 * Step N's file there is named N. It starts as the layer's version and ends as the real one, so
 * that nothing is destroyed until every step has been taken.
 */
#pragma once

#include "workspace/sides.h"

#define STEP_NAME_SIZE 24

char *step_name(size_t number, char name[STEP_NAME_SIZE]);
/* Takes the step unless it has been taken. It fails if the real file has changed since the plan. */
int step_take(const struct sides *sides, int stage, size_t number, struct error *err);
/* Takes the step back if it has been taken. A file that the user has edited since stays. */
int step_undo(const struct sides *sides, int stage, size_t number, struct error *err);
