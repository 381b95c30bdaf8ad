/*
 * Works out what overlayfs would show, and lists where that differs from the real directory. It
 * looks only where the layer has something, so the size of the rest does not matter.
 */
#pragma once

#include "workspace/sides.h"

/* Fills `sides->list` and `sides->even_moves`, which must be empty. */
int compare_sides(struct sides *sides, struct error *err);
