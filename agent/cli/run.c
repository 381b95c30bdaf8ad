#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/wait.h"
#include "cli/policy_options.h"
#include "cli/probe.h"
#include "cli/result.h"
#include "cli/run_notes.h"
#include "control/control.h"
#include "control/table_cache.h"
#include "policy/load/settings.h"

enum {
	OPTION_NAME = 0x2000,
	OPTION_LABEL,
	OPTION_USER,
	OPTION_AUDIT,
	OPTION_FAIL_ON_DENY,
	OPTION_RESULT,
	OPTION_PROBE,
	OPTION_TIMEOUT,
	OPTION_MEMORY,
	OPTION_ENV,
	OPTION_WORKSPACE,
};

struct arguments {
	struct policy_request policy;
	struct strings labels, env;
	const char *name, *user, *result, *timeout, *memory, *workspace;
	bool audit_mode, fail_on_deny, probe;
};

static void arguments_clear(struct arguments *arguments)
{
	policy_options_clear(&arguments->policy);
	strings_clear(&arguments->labels);
	strings_clear(&arguments->env);
}

/* No message quotes the argument, which may be a secret. */
static int env_add(struct strings *env, const char *entry, struct error *err)
{
	AUTO_FREE char *name = xmemdup(entry, strcspn(entry, "="));
	size_t count = env->count;

	if (!strchr(entry, '=') || !env_name_is_valid(name, false))
		return fail(err, "--env takes NAME=VALUE, with a name of letters, digits and _");
	environment_put(env, entry);
	return env->count == count ? fail(err, "--env sets %s twice", name) : 0;
}

static int take_option(int option, struct arguments *arguments, struct error *err)
{
	switch (option) {
	case OPTION_NAME:
		arguments->name = optarg;
		return sandbox_name_check(optarg, err);
	case OPTION_LABEL:
		return label_add(&arguments->labels, optarg, err);
	case OPTION_USER:
		arguments->user = optarg;
		return 0;
	case OPTION_AUDIT:
		arguments->audit_mode = true;
		return 0;
	case OPTION_FAIL_ON_DENY:
		arguments->fail_on_deny = true;
		return 0;
	case OPTION_PROBE:
		arguments->probe = true;
		return 0;
	case OPTION_RESULT:
		arguments->result = optarg;
		return 0;
	case OPTION_TIMEOUT:
		arguments->timeout = optarg;
		return 0;
	case OPTION_MEMORY:
		arguments->memory = optarg;
		return 0;
	case OPTION_WORKSPACE:
		arguments->workspace = optarg;
		return 0;
	case OPTION_ENV:
		return env_add(&arguments->env, optarg, err);
	default:
		policy_option(option, &arguments->policy);
		return 0;
	}
}

/*
 * Opens /dev/null on closed standard streams, or the workload would inherit our descriptors there.
 */
static void open_missing_streams(void)
{
	for (int fd = 0; fd < STREAM_COUNT; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			break;
}

/* Merges the options into the policy, so that the record shows what was in force. */
static int apply_options(const struct arguments *arguments, struct policy *policy,
			 struct error *err)
{
	if (arguments->timeout &&
	    limit_set(&policy->limits, "timeout", arguments->timeout, err) < 0)
		return add_context(err, "--timeout");
	if (arguments->memory && limit_set(&policy->limits, "memory", arguments->memory, err) < 0)
		return add_context(err, "--memory");
	if (arguments->workspace && workspace_set(policy, arguments->workspace, err) < 0)
		return add_context(err, "--workspace");
	policy->audit_mode |= arguments->audit_mode;
	VEC_EACH (entry, &arguments->env)
		environment_put(&policy->env_set, *entry);
	return 0;
}

static int exit_status(const struct arguments *arguments, const struct run_outcome *outcome)
{
	const struct summary *summary = &outcome->summary;

	/* A lost event may have been a denial. */
	if (arguments->fail_on_deny && !outcome->status &&
	    (summary->denied || summary->lost || summary->gap))
		return RUN_DENIALS;
	return outcome->status;
}

static int run(const struct arguments *arguments, char **command, struct error *err)
{
	AUTO(policy_free_auto) struct policy *policy = NULL;
	AUTO(tables_free_auto) struct tables *tables = NULL;
	AUTO(user_clear) struct user user = { 0 };
	AUTO(result_close) struct result_file result = { .dir = -1 };
	AUTO(run_outcome_clear) struct run_outcome outcome = { 0 };
	AUTO(workspace_end) struct workspace workspace = WORKSPACE_INIT;
	struct run_request request;
	int status, written = 0;

	if ((arguments->result && result_open(arguments->result, &result, err) < 0) ||
	    policy_options_load(&arguments->policy, &policy, err) < 0 ||
	    apply_options(arguments, policy, err) < 0 ||
	    workspace_prepare(&workspace, policy, cli_state_dir(), err) < 0 ||
	    table_cache_consult(policy, &tables, err) < 0 ||
	    (arguments->user ? user_lookup(arguments->user, &user, err)
			     : user_invoker(&user, err)) < 0)
		return -1;
	user_find_groups(&user);
	if (arguments->result)
		inventory_take(policy, &result.before);
	run_notes_before(policy, tables);
	request = (struct run_request){
		.state_dir = cli_state_dir(),
		.name = arguments->name ? arguments->name : "",
		.policy = policy,
		.tables = tables,
		.user = &user,
		.labels = &arguments->labels,
		.workspace = &workspace,
		.command = command,
		.record_changes = arguments->result,
		.before_start = arguments->probe ? probe_before_start : NULL,
	};
	if (run_workload(&request, &outcome, err) < 0)
		return -1;
	status = exit_status(arguments, &outcome);
	if (arguments->result)
		written = result_write(&result, &request, &outcome, status, err);
	/* Print last, with signals unblocked, since stderr may be a full pipe that nobody reads. */
	signal_unblock_ending();
	run_notes_after(policy, &outcome);
	result_print_notes(&result);
	return written < 0 ? -1 : status;
}

static int run_main(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = {
		POLICY_OPTIONS,
		{ "name", required_argument, NULL, OPTION_NAME },
		{ "label", required_argument, NULL, OPTION_LABEL },
		{ "user", required_argument, NULL, OPTION_USER },
		{ "audit", no_argument, NULL, OPTION_AUDIT },
		{ "fail-on-deny", no_argument, NULL, OPTION_FAIL_ON_DENY },
		{ "result", required_argument, NULL, OPTION_RESULT },
		{ "probe", no_argument, NULL, OPTION_PROBE },
		{ "timeout", required_argument, NULL, OPTION_TIMEOUT },
		{ "memory", required_argument, NULL, OPTION_MEMORY },
		{ "env", required_argument, NULL, OPTION_ENV },
		{ "workspace", required_argument, NULL, OPTION_WORKSPACE },
		CLI_COMMON_OPTIONS,
	};
	AUTO(arguments_clear) struct arguments arguments = { 0 };
	struct error err;
	int option, status, signal_number;

	open_missing_streams();
	while ((option = cli_option(self, argc, argv, "+" POLICY_LETTERS, options, &status)) !=
	       CLI_END) {
		if (option == CLI_STOP)
			return status;
		if (take_option(option, &arguments, &err) < 0)
			return cli_failure(self, &err);
	}
	if (optind == argc)
		return cli_usage_error(self,
				       "name a command to run, as in `bailiff run -- pytest`");
	status = run(&arguments, argv + optind, &err);
	if (status >= 0)
		return status;
	signal_number = err.code == EINTR ? signal_pending_ending() : 0;
	signal_unblock_ending();
	status = cli_failure(self, &err);
	return signal_number ? 128 + signal_number : status;
}

const struct command run_command = {
	.name = "run",
	.summary = "Run a command in a new sandbox",
	.usage = "[OPTION]... -- COMMAND [ARGUMENT]...",
	.help = POLICY_HELP
	"  --name NAME          what to call the sandbox\n"
	"  --label NAME=VALUE   record this with it\n"
	"  --user USER[:GROUP]  run as this user (default: whoever ran sudo)\n"
	"  --env NAME=VALUE     give the workload this variable, whose value is never recorded\n"
	"  --workspace KIND     direct (the default), keep or discard\n"
	"  --timeout DURATION   kill it after this long, such as 90s or 10m\n"
	"  --memory SIZE        limit its memory, such as 2G or none (default: 80% of the host's)\n"
	"  --audit              record what would be denied, and allow it\n"
	"  --fail-on-deny       exit with 123 in place of 0 if anything was denied or lost\n"
	"  --probe              test the sandbox's boundary first, and start only if it holds\n"
	"  --result FILE        write the status, denials, resource use and changed files as JSON\n"
	"\n"
	"Exits with the command's status, or 124 for a time-out, 125 for a failure of its own,\n"
	"126 if the command is denied and 127 if it is missing.\n",
	.main = run_main,
	.trouble = RUN_FAILURE,
};
