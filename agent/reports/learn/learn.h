/* From recorded runs to a short policy. */
#pragma once

#include "reports/learn/needs.h"

struct lesson_request {
	struct policy_request parent; /* with no name, shipped parents are chosen */
	bool pin;
};

struct lesson {
	char *text; /* the policy, in YAML */
	struct needs needs;
	struct coverage coverage;
	struct strings warnings; /* beyond those of the coverage, and what was withheld */
};

int learn_policy(const struct run_choice *choice, const struct lesson_request *request,
		 struct lesson *out, struct error *err);
void lesson_clear(struct lesson *lesson);
