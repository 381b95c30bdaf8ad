/*
 * Takes the steps of an `apply`, or takes them back. Each is one call. The stage, a directory
 * beside the real files, shows which have been taken, so either direction can go on after a kill,
 * whatever the user has done meanwhile.
 *
 * Step N's file there is named N. It starts as the layer's version and ends as the real one, so
 * that nothing is destroyed until every step has been taken. A directory that is renamed or removed
 * has a stand-in there: an empty one with its owner, group and attributes.
 */
#pragma once

#include "workspace/sides.h"

#define STEP_NAME_SIZE 32

char *step_name(size_t number, char name[STEP_NAME_SIZE]);
char *step_stand_in_name(size_t number, char name[STEP_NAME_SIZE]);
/* Takes the step unless it has been taken. It fails if the real file has changed since the plan. */
int step_take(const struct sides *sides, int stage, size_t number, struct error *err);
/*
 * Takes the step back if it has been taken. What the user has changed since stays, and the old file
 * then goes into a directory beside the stage, with a warning.
 */
int step_undo(const struct sides *sides, int stage, size_t number, struct error *err);
