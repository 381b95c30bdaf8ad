/*
 * crowd STATE_DIR POLICY COUNT: starts sandboxes as `run` does but with no process in them, says
 * "ready", and keeps them until stdin ends. As many `run`s would take a counting guest too long.
 */
#include <sys/resource.h>

#include "control/client.h"
#include "control/start.h"
#include "control/table_cache.h"
#include "policy/load/load.h"
#include "run/launch.h"

/* The connection stays open, since the sandbox goes with it. */
static int add_sandbox(const char *state_dir, const struct start *start, struct error *err)
{
	Bailiff__Request request = BAILIFF__REQUEST__INIT;
	int agent = client_connect_or_start(state_dir, err);

	request.kind_case = BAILIFF__REQUEST__KIND_CREATE;
	request.create = "";
	if (agent < 0 || client_call(agent, &request, NULL, err) < 0)
		return -1;
	request.kind_case = BAILIFF__REQUEST__KIND_START;
	return start_send(agent, start, &request, &request.start, NULL, err);
}

static int gather(const struct policy_request *request, long count, struct error *err)
{
	AUTO(policy_free_auto) struct policy *policy = NULL;
	AUTO(tables_free_auto) struct tables *tables = NULL;
	AUTO(name_config_clear) struct name_config names = { 0 };
	struct start start = { .origin = ORIGIN_RUN, .names = &names, .pid = getpid() };
	struct rlimit files = { count + 64, count + 64 };

	if (setrlimit(RLIMIT_NOFILE, &files) < 0)
		return fail_errno(err, "cannot have %ld descriptors", count);
	if (policy_load(request, &policy, err) < 0 ||
	    table_cache_compile(TABLE_CACHE_DIR, policy, &tables, err) < 0 ||
	    name_config_read_root("/", &names, err) < 0)
		return -1;
	start.policy = policy;
	start_settings(policy, 0, &start.settings);
	while (count-- > 0)
		if (add_sandbox(request->state_dir, &start, err) < 0)
			return -1;
	return 0;
}

int main(int argc, char **argv)
{
	struct error err;

	if (argc != 4) {
		warn("usage: crowd STATE_DIR POLICY COUNT");
		return 2;
	}
	if (gather(&(struct policy_request){ .state_dir = argv[1], .name = argv[2] },
		   strtol(argv[3], NULL, 10), &err) < 0) {
		error_print(&err);
		return 1;
	}
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	return 0;
}
