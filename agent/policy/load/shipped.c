#include "policy/load/shipped.h"

#include <string.h>

const struct shipped shipped_policies[] = {
#include "shipped.inc"
	{ 0 },
};

const struct shipped *shipped_find(const char *name)
{
	for (const struct shipped *policy = shipped_policies; policy->name; policy++)
		if (strcmp(policy->name, name) == 0)
			return policy;
	return NULL;
}
