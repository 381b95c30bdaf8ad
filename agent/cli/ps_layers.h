/* The kept layers, as `ps --layers` lists them. */
#pragma once

#include "base/json.h"

/* Gives the key `layer` to the rows of live sandboxes that have one, and adds rows for the rest. */
int ps_layers_add(json_t *rows, struct error *err);
/* Prints a table of its own, if there is any layer. */
int ps_layers_print(struct error *err);
