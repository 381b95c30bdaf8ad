/* Prepares an `apply`: copies the chosen files into the stage, and lists the steps (steps.h). */
#pragma once

#include "workspace/sides.h"

/* Fills `sides->list.steps`. It changes nothing of the real directory but the stage. */
int plan_steps(struct sides *sides, int stage, struct error *err);
