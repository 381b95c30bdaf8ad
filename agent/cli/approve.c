#include "cli/declare.h"
#include "reports/evidence/manifest.h"

static int approve_main(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = { { "because", required_argument, NULL, 'b' },
						 { "withdraw", no_argument, NULL, 'w' },
						 CLI_COMMON_OPTIONS };
	Bailiff__DeclareRequest body = BAILIFF__DECLARE_REQUEST__INIT;
	AUTO(json_decref_auto) json_t *parsed = json_object();
	struct error err;
	int option, status;

	while ((option = cli_option(self, argc, argv, "", options, &status)) != CLI_END) {
		if (option == CLI_STOP)
			return status;
		if (option == 'w')
			body.withdraw = true;
		else
			body.because = optarg;
	}
	if (optind == argc)
		return cli_usage_error(self, "give at least one KIND=SHA256");
	for (int i = optind; i < argc; i++)
		if (approvals_add(parsed, argv[i], &err) < 0)
			return cli_failure(self, &err);
	if (because_check(body.because, &err) < 0)
		return cli_failure(self, &err);
	body.targets = argv + optind;
	body.n_targets = argc - optind;
	return declare_send(self, &body);
}

const struct command approve_command = {
	.name = "approve",
	.summary = "Record that a policy, a program or an agent is approved",
	.usage = "[--withdraw] KIND=SHA256... --because TEXT",
	.help = "  --because TEXT  the reason, such as the review that it passed\n"
		"  --withdraw      record that these are no longer approved\n"
		"\n"
		"KIND is policy, program or bailiff. The evidence counts an approval only for "
		"what\n"
		"starts after it. It changes nothing that a sandbox may do.\n",
	.main = approve_main,
};
