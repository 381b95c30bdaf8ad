#include "cli/run_options.h"

#include <string.h>

void run_option(int option, struct run_choice *choice)
{
	if (option == OPTION_SANDBOX)
		strings_add(&choice->names, optarg);
	else if (option == OPTION_RUN_LABEL)
		strings_add(&choice->labels, optarg);
}

bool run_options_finish(const struct command *command, int argc, char **argv,
			struct run_choice *choice)
{
	struct error err = { 0 };

	if (!choice->names.count && (optind < argc || !choice->labels.count)) {
		cli_usage_error(command, "choose the recorded runs with --sandbox or --label");
		return false;
	}
	for (int i = optind; i < argc; i++)
		strings_add(&choice->names, argv[i]);
	VEC_EACH (label, &choice->labels) {
		if (!strchr(*label, '=')) {
			cli_usage_error(command, "--label %s is not NAME=VALUE", *label);
			return false;
		}
	}
	if (runs_find(cli_state_dir(), choice, &err) < 0) {
		cli_failure(command, &err);
		return false;
	}
	return true;
}
