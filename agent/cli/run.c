#include "cli/run.h"

#include "base/wait.h"
#include "cli/launching.h"
#include "cli/policy_options.h"
#include "cli/probe.h"
#include "cli/report.h"
#include "cli/result.h"
#include "cli/run_notes.h"
#include "control/member.h"
#include "control/table_cache.h"
#include "policy/load/settings.h"
#include "policy/trips.h"
#include "probe/probe.h"
#include "run/background.h"

enum {
	OPTION_NAME = 0x2000,
	OPTION_LABEL,
	OPTION_USER,
	OPTION_AUDIT,
	OPTION_FAIL_ON_DENY,
	OPTION_RESULT,
	OPTION_PROBE,
	OPTION_NO_PROBE,
	OPTION_TIMEOUT,
	OPTION_MEMORY,
	OPTION_ENV,
	OPTION_WORKSPACE,
	OPTION_SHOW_DENIALS,
	OPTION_ON_DENY,
	OPTION_HOLD,
	OPTION_ATTEST,
};

struct arguments {
	struct policy_request policy;
	struct strings labels, env;
	bool attest;
	const char *name, *user, *result, *timeout, *memory, *workspace, *on_deny;
	bool audit_mode, fail_on_deny, show_denials, hold;
	Bailiff__Probing probing;
};

static void arguments_clear(struct arguments *arguments)
{
	policy_options_clear(&arguments->policy);
	strings_clear(&arguments->labels);
	strings_clear(&arguments->env);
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
	case OPTION_SHOW_DENIALS:
		arguments->show_denials = true;
		return 0;
	case OPTION_PROBE:
		arguments->probing = BAILIFF__PROBING__ALWAYS;
		return 0;
	case OPTION_NO_PROBE:
		arguments->probing = BAILIFF__PROBING__NEVER;
		return 0;
	case OPTION_HOLD:
		arguments->hold = true;
		return 0;
	case OPTION_ATTEST:
		arguments->attest = true;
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
	case OPTION_ON_DENY:
		arguments->on_deny = optarg;
		return 0;
	case OPTION_ENV:
		return env_add(&arguments->env, optarg, err);
	default:
		policy_option(option, &arguments->policy);
		return 0;
	}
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
	if (arguments->on_deny && on_deny_set(policy, arguments->on_deny, err) < 0)
		return add_context(err, "--on-deny");
	policy->audit_mode |= arguments->audit_mode;
	policy->for_member = acting_as_member();
	VEC_EACH (entry, &arguments->env)
		environment_put(&policy->env_set, *entry);
	return 0;
}

static int run(const struct arguments *arguments, char **command, struct error *err)
{
	/* It is first so that it is written last, once the layer has gone. */
	AUTO(report_close) struct report report = { 0 };
	AUTO(policy_free_auto) struct policy *policy = NULL;
	AUTO(tables_free_auto) struct tables *tables = NULL;
	AUTO(user_clear) struct user user = { 0 };
	AUTO(result_close) struct result_file result = { .dir = -1 };
	AUTO(run_outcome_clear) struct run_outcome outcome = { 0 };
	AUTO(workspace_end) struct workspace workspace = WORKSPACE_INIT;
	struct run_request request;
	int status, written = 0;

	if (arguments->hold)
		report_open(&report, stdout);
	if ((arguments->result && result_open(arguments->result, &result, err) < 0) ||
	    policy_options_load(&arguments->policy, &policy, err) < 0 ||
	    apply_options(arguments, policy, err) < 0 ||
	    workspace_prepare(&workspace, policy, cli_state_dir(), err) < 0 ||
	    ((arguments->result || arguments->attest || run_notes_need_tables(policy)) &&
	     table_cache_consult(policy, &tables, err) < 0) ||
	    table_cache_check_tools(policy, err) < 0 ||
	    (arguments->user ? user_lookup(arguments->user, &user, err)
			     : user_invoker(&user, err)) < 0) {
		report_failure(&report, err, true);
		return -1;
	}
	user_find_groups(&user);
	if (arguments->result)
		inventory_take(policy, &workspace.view, &result.before);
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
		.attest = arguments->attest,
		.show_denials = arguments->show_denials,
		.fail_on_deny = arguments->fail_on_deny,
		.probing = arguments->probing,
		.probe = probe_before_start,
		.held = arguments->hold,
	};
	if (request.probing == BAILIFF__PROBING__IF_DUE && !probe_is_possible())
		request.probing = BAILIFF__PROBING__NEVER;
	if (!command)
		request.when_ready = request.held ? background_print_name : background_leave_caller;
	if ((!command && !request.held && background_fork(err) < 0) ||
	    run_workload(&request, &outcome, err) < 0) {
		report_failure(&report, err, false);
		return -1;
	}
	status = exit_status(&outcome, arguments->fail_on_deny);
	report_outcome(&report, &outcome, status);
	if (arguments->result)
		written = result_write(&result, &request, &outcome, status, err);
	/* Print last, with signals unblocked, since stderr may be a full pipe that nobody reads. */
	signal_unblock_ending();
	run_notes_after(policy, &outcome);
	result_print_notes(&result);
	return written < 0 ? -1 : status;
}

int run_or_start(const struct command *self, int argc, char **argv, bool with_command)
{
	static const struct option options[] = {
		POLICY_OPTIONS,
		{ "name", required_argument, NULL, OPTION_NAME },
		{ "label", required_argument, NULL, OPTION_LABEL },
		{ "user", required_argument, NULL, OPTION_USER },
		{ "audit", no_argument, NULL, OPTION_AUDIT },
		{ "fail-on-deny", no_argument, NULL, OPTION_FAIL_ON_DENY },
		{ "on-deny", required_argument, NULL, OPTION_ON_DENY },
		{ "show-denials", no_argument, NULL, OPTION_SHOW_DENIALS },
		{ "result", required_argument, NULL, OPTION_RESULT },
		{ "probe", no_argument, NULL, OPTION_PROBE },
		{ "no-probe", no_argument, NULL, OPTION_NO_PROBE },
		{ "timeout", required_argument, NULL, OPTION_TIMEOUT },
		{ "memory", required_argument, NULL, OPTION_MEMORY },
		{ "env", required_argument, NULL, OPTION_ENV },
		{ "workspace", required_argument, NULL, OPTION_WORKSPACE },
		{ "hold", no_argument, NULL, OPTION_HOLD },
		{ "attest", no_argument, NULL, OPTION_ATTEST },
		CLI_COMMON_OPTIONS,
	};
	AUTO(arguments_clear) struct arguments arguments = { .probing = BAILIFF__PROBING__IF_DUE };
	struct error err;
	int option, status;

	open_missing_streams();
	while ((option = cli_option(self, argc, argv, "+" POLICY_LETTERS, options, &status)) !=
	       CLI_END) {
		if (option == CLI_STOP)
			return status;
		if (take_option(option, &arguments, &err) < 0)
			return cli_failure(self, &err);
	}
	if (!with_command && optind < argc)
		return cli_usage_error(self,
				       "unexpected \"%s\"; `bailiff exec` runs a command in it",
				       argv[optind]);
	if (with_command && arguments.hold)
		return cli_usage_error(self, "--hold is for `bailiff start`");
	if (with_command && optind == argc)
		return cli_usage_error(self,
				       "name a command to run, as in `bailiff run -- pytest`");
	status = run(&arguments, with_command ? argv + optind : NULL, &err);
	return status >= 0 ? status : launch_failure(self, &err);
}

static int run_main(const struct command *self, int argc, char **argv)
{
	return run_or_start(self, argc, argv, true);
}

const struct command run_command = {
	.name = "run",
	.summary = "Run a command in a new sandbox",
	.usage = "[OPTION]... -- COMMAND [ARGUMENT]...",
	.help = RUN_HELP "\n" STATUS_HELP,
	.main = run_main,
	.trouble = RUN_FAILURE,
};
