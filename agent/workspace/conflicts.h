/* Looks at the real directory as it is now, for what has changed there since the list was made. */
#pragma once

#include "workspace/sides.h"

/* Sets `now`, `made_already` and `clashes` of each change. */
int conflicts_find(struct sides *sides, struct error *err);
