/* Which controls of schemas/controls.json a decision bears on. */
#pragma once

#include "base/json.h"
#include "event.pb-c.h"

/* A new reference to an object that must not be changed: from each framework to its labels. */
json_t *controls_of(const Bailiff__Event *event);
