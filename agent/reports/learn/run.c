#include "reports/learn/run.h"

#include <string.h>

const char *run_var(const struct run *run, const char *name)
{
	return policy_var(&(struct policy){ .vars = run->vars }, name);
}
