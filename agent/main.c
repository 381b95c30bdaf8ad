/*
 * The entry point of `bailiff`, which dispatches to a command in cli/ or to a worker in workers/.
 * The other files here are those of further programs. The main header of each folder
 * says what the folder does, and scripts/check_includes.py lists the folders in order of
 * dependency.
 */
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/memory.h"
#include "base/portable.h"
#include "cli/cli.h"
#include "workers/log/orders.h"
#include "workers/net/orders.h"

/* The commands, in the order of `bailiff --help`. */
#define COMMANDS(ROW)                                                                              \
	ROW(run_command)                                                                           \
	ROW(start_command)                                                                         \
	ROW(exec_command)                                                                          \
	ROW(attach_command)                                                                        \
	ROW(ps_command)                                                                            \
	ROW(reload_command)                                                                        \
	ROW(label_command)                                                                         \
	ROW(detach_command)                                                                        \
	ROW(kill_command)                                                                          \
	ROW(diff_command)                                                                          \
	ROW(apply_command)                                                                         \
	ROW(discard_command)                                                                       \
	ROW(oci_hook_command)                                                                      \
	ROW(oci_runtime_command)                                                                   \
	ROW(check_command)                                                                         \
	ROW(why_command)                                                                           \
	ROW(learn_command)                                                                         \
	ROW(replay_command)                                                                        \
	ROW(show_command)                                                                          \
	ROW(events_command)                                                                        \
	ROW(top_command)                                                                           \
	ROW(serve_command)                                                                         \
	ROW(export_command)                                                                        \
	ROW(probe_command)                                                                         \
	ROW(approve_command)                                                                       \
	ROW(accept_command)                                                                        \
	ROW(evidence_command)                                                                      \
	ROW(attest_command)                                                                        \
	ROW(verify_command)                                                                        \
	ROW(agent_command)                                                                         \
	ROW(doctor_command)                                                                        \
	ROW(unload_command)

#define DECLARATION(name) extern const struct command name;
#define ADDRESS(name) &(name),

COMMANDS(DECLARATION)
static const struct command *const commands[] = { COMMANDS(ADDRESS) };

static void print_help(FILE *out)
{
	fputs("usage: bailiff COMMAND [OPTION]...\n\n"
	      "Confine a workload with eBPF, and record each decision.\n\n",
	      out);
	for (size_t i = 0; i < COUNT(commands); i++)
		fprintf(out, "  %-12s %s\n", commands[i]->name, commands[i]->summary);
	fputs("\nEvery command takes --help, and --state-dir DIR (or BAILIFF_STATE_DIR).\n"
	      "Start with: sudo bailiff run -- pytest\n",
	      out);
}

/* Lets --state-dir stand before the command's name too. Returns the name's position. */
static int find_name(int argc, char **argv)
{
	int at = 1;

	if (strcmp(argv[1], "--state-dir") == 0)
		at = 3;
	else if (strncmp(argv[1], "--state-dir=", strlen("--state-dir=")) == 0)
		at = 2;
	return at < argc ? at : 1;
}

static int dispatch(int argc, char **argv)
{
	int at = find_name(argc, argv);
	char *name = argv[at];

	if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
		print_help(stdout);
		return STATUS_YES;
	}
	if (strcmp(name, "--version") == 0) {
		puts("bailiff " BAILIFF_VERSION);
		return STATUS_YES;
	}
	memmove(argv + 2, argv + 1, (at - 1) * sizeof(*argv));
	argv[1] = name;
	for (size_t i = 0; i < COUNT(commands); i++)
		if (strcmp(name, commands[i]->name) == 0)
			return commands[i]->main(commands[i], argc - 1, argv + 1);
	warn("unknown command \"%s\"; `bailiff --help` lists them", name);
	return STATUS_TROUBLE;
}

int main(int argc, char **argv)
{
	int status;

	/* The BPF programs shield processes of this name from every workload. */
	prctl(PR_SET_NAME, "bailiff");
	portable_init();
	/* Engines can pass no extra argument to a runtime, and BuildKit runs only "runc". */
	if (argc && (strcmp(basename(argv[0]), "bailiff-oci-runtime") == 0 ||
		     strcmp(basename(argv[0]), "runc") == 0))
		return oci_runtime_command.main(&oci_runtime_command, argc, argv);
	/* The agent starts two of its workers from this program, as `bailiff --worker NAME`. */
	if (argc == 3 && strcmp(argv[1], "--worker") == 0)
		return strcmp(argv[2], "log") == 0 ? log_worker_main() : net_worker_main();
	if (argc < 2) {
		print_help(stderr);
		return STATUS_TROUBLE;
	}
	status = dispatch(argc, argv);
	if (fflush(stdout) != 0 || ferror(stdout)) {
		warn("cannot write the output");
		return STATUS_TROUBLE;
	}
	return status;
}
