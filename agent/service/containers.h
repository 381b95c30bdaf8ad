/* Containers: the host's settings for them, and confining one from its runtime's hook. */
#pragma once

#include "policy/document.h"
#include "policy/load.h"
#include "sandbox/oci.h"

struct container_settings {
	char *policy, *runtime; /* NULL for the usual ones */
	struct strings choices; /* the policies that an annotation may pick */
	bool report;            /* those that run without a sandbox */
};

int container_settings_read(const struct node *section, struct container_settings *out,
			    struct error *err);
void container_settings_clear(struct container_settings *settings);

/* `policy->name` is the policy from the command line, or NULL. */
int container_confine(const struct container *container, const struct container_settings *settings,
		      const struct policy_request *policy, struct error *err);
