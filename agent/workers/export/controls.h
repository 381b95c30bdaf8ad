/* Which controls of schemas/controls.json a decision bears on. */
#pragma once

#include "base/json.h"
#include "event.pb-c.h"

/* Returns a new reference to a shared, read-only object from each framework to its controls. */
json_t *controls_of(const Bailiff__Event *event);
