#include "cli/policy_options.h"

bool policy_option(int option, struct policy_request *request)
{
	if (option == 'p')
		request->name = optarg;
	else if (option == OPTION_VAR)
		strings_add(&request->vars, optarg);
	else
		return false;
	return true;
}

int policy_options_load(const struct policy_request *request, struct policy **out,
			struct error *err)
{
	struct policy_request full = *request;

	if (!full.name)
		full.name = DEFAULT_POLICY;
	full.state_dir = cli_state_dir();
	return policy_load(&full, out, err);
}

void policy_options_clear(struct policy_request *request)
{
	strings_clear(&request->vars);
}

void policy_print_warnings(const struct policy *policy)
{
	for (size_t i = 0; i < policy->warnings.count; i++)
		warn("warning: %s", policy->warnings.items[i]);
}
