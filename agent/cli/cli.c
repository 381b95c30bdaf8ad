#include "cli/cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"

static const char *state_dir_flag;

const char *cli_state_dir(void)
{
	return state_dir(state_dir_flag);
}

int cli_failure(const struct command *command, const struct error *err)
{
	error_print(err);
	return command->trouble ? command->trouble : STATUS_TROUBLE;
}

int cli_usage_error(const struct command *command, const char *format, ...)
{
	struct error err = { 0 };
	va_list args;
	int status;

	va_start(args, format);
	vsnprintf(err.text, sizeof(err.text), format, args);
	va_end(args);
	status = cli_failure(command, &err);
	fprintf(stderr, "usage: bailiff %s %s\n", command->name, command->usage);
	return status;
}

/* Whether an option may be repeated. These add to a list, in every command that has them. */
static bool may_repeat(const char *name)
{
	static const char *const lists[] = { "checkpoint", "control", "env",     "expect-host",
					     "key",        "label",   "pin",     "policy",
					     "sandbox",    "tool",    "type",    "var",
					     "verdict",    "subject", "witness", "allow-host" };

	for (size_t i = 0; i < COUNT(lists); i++)
		if (strcmp(name, lists[i]) == 0)
			return true;
	return false;
}

/* Returns the option's long name if it takes one value and was already given, or else NULL. */
static const char *repeated(const struct option *options, int option)
{
	static VEC(int) seen;

	while (options->name && options->val != option)
		options++;
	if (!options->name || options->has_arg == no_argument || may_repeat(options->name))
		return NULL;
	VEC_EACH (earlier, &seen)
		if (*earlier == option)
			return options->name;
	VEC_PUSH(&seen, option);
	return NULL;
}

int cli_option(const struct command *command, int argc, char **argv, const char *letters,
	       const struct option *options, int *status)
{
	int in_order = letters[0] == '+';
	AUTO_FREE char *all = xasprintf("%s:h%s", in_order ? "+" : "", letters + in_order);
	const char *name;
	int option;

	opterr = 0;
	for (;;) {
		option = getopt_long(argc, argv, all, options, NULL);
		if (option == CLI_STATE_DIR && *optarg && command->many_hosts)
			return option;
		if ((name = repeated(options, option))) {
			*status = cli_usage_error(command, CLI_REPEATED, name);
			return CLI_STOP;
		}
		if (option != CLI_STATE_DIR || !*optarg)
			break;
		state_dir_flag = optarg;
	}
	switch (option) {
	case 'h':
		printf("usage: bailiff %s %s\n\n%s.\n%s%s", command->name, command->usage,
		       command->summary, *command->help ? "\n" : "", command->help);
		*status = STATUS_YES;
		return CLI_STOP;
	case CLI_STATE_DIR:
		*status = cli_usage_error(command, "--state-dir needs a directory");
		return CLI_STOP;
	case ':':
		*status = cli_usage_error(command, "%s needs a value", argv[optind - 1]);
		return CLI_STOP;
	case '?':
		if (optopt > 0 && optopt < 0x80 && strncmp(argv[optind - 1], "--", 2) != 0)
			*status = cli_usage_error(command, "unknown option -%c", optopt);
		else
			*status = cli_usage_error(command, "unknown option %s", argv[optind - 1]);
		return CLI_STOP;
	default:
		return option;
	}
}

bool cli_lone_flag(const struct command *command, int argc, char **argv, const char *flag,
		   bool *given, int operands, int *status)
{
	const struct option options[] = { { flag, no_argument, NULL, 'f' }, CLI_COMMON_OPTIONS };
	bool seen = false;
	int option;

	while ((option = cli_option(command, argc, argv, "", options + !flag, status)) != CLI_END) {
		if (option == CLI_STOP)
			return false;
		seen = true;
	}
	if (given)
		*given = seen;
	if (argc - optind > operands)
		*status = cli_usage_error(command, "unexpected \"%s\"", argv[optind + operands]);
	else if (argc - optind < operands)
		*status = cli_usage_error(command, "too few arguments");
	return argc - optind == operands;
}

int cli_signing_failed(struct error *err)
{
	if (err->code == EBADMSG)
		error_prefix(err, "the log does not verify, so nothing was made");
	if (err->code == EACCES)
		error_prefix(err, "this needs the log and the host's key, so try sudo");
	error_print(err);
	return err->code == EBADMSG || err->code == ESRCH ? STATUS_NO : STATUS_TROUBLE;
}
