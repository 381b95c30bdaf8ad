/* The part of the agent's settings that is about containers. */
#pragma once

#include "policy/load/document.h"

struct container_settings {
	char *policy, *runtime; /* NULL for the defaults */
	struct strings choices; /* the policies that an annotation may pick */
	bool report;            /* record containers that run without a sandbox */
};

int container_settings_read(const struct node *section, struct container_settings *out,
			    struct error *err);
void container_settings_clear(struct container_settings *settings);
