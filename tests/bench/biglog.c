/*
 * biglog STATE_DIR RECORDS [EACH [varied]]: writes a sealed log as the agent does, of sandboxes
 * under `eval` that run four at a time and have EACH records, or 1,000. They are called run-0,
 * run-1 and so on. Varied ones differ as an eval's do, and the one in the middle starts a program
 * of its own.
 */
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "event/fields.h"
#include "log/store/writer.h"
#include "policy/load/describe.h"
#include "policy/load/load.h"

#define AT_ONCE 4
#define TASKS 500
/* Varied runs are many, and short enough for a busy host to have this many in each checkpoint. */
#define VARIED_PER_SYNC 20

static long sandbox_records = 1000, odd_one;
static bool varied;

static uint64_t scramble(long sandbox)
{
	return (sandbox + 1) * 0x9e3779b97f4a7c15;
}

/* Gives the run its own working directory, sample and command, and one of the tasks. */
static Bailiff__SandboxStart *vary_start(const Bailiff__SandboxStart *common, long sandbox)
{
	static char task[32], sample[32], dir[64];
	static Bailiff__Pair pairs[4], *list[] = { pairs, pairs + 1, pairs + 2, pairs + 3 };
	static ProtobufCBinaryData command[6];
	static Bailiff__SandboxStart start;
	char *const keys[] = { "suite", "task", "sample", "WORKDIR" },
		    *const values[] = { "bench", task, sample, dir },
		    *const words[] = { "python3", "-m", "pytest", "-q", "--rootdir", dir };

	snprintf(task, sizeof(task), "task-%ld", sandbox % TASKS);
	snprintf(sample, sizeof(sample), "%016lx", scramble(sandbox));
	snprintf(dir, sizeof(dir), "/srv/jobs/%s/work", sample);
	for (size_t i = 0; i < COUNT(pairs); i++) {
		bailiff__pair__init(&pairs[i]);
		pairs[i].key = keys[i];
		pairs[i].value = field_of(values[i]);
	}
	for (size_t i = 0; i < COUNT(command); i++)
		command[i] = field_of(words[i]);
	start = *common;
	start.labels = list;
	start.n_labels = 3;
	start.vars = list + 3;
	start.command = command;
	start.n_command = COUNT(command);
	start.host = "bench.test";
	return &start;
}

/* A third of the runs are denied a path of their own, one of their task's, and a common one. */
static void vary_work(Bailiff__Event *event, long sandbox, int step, char *target, size_t size)
{
	if (sandbox == odd_one && step == 20)
		snprintf(target, size, "/usr/bin/nc");
	if (sandbox % 3 == 0 && step < 4) {
		if (step == 1)
			snprintf(target, size, "/srv/jobs/%016lx/answers.json", scramble(sandbox));
		else if (step == 2)
			snprintf(target, size, "/etc/tasks/task-%ld.conf", sandbox % TASKS);
		else
			snprintf(target, size, "/home/user/.netrc");
		event->verdict = BAILIFF__VERDICT__DENIED;
		event->rule = "default";
	}
	event->target = field_of(target);
}

static void describe_work(Bailiff__Event *event, long sandbox, int step, char *target, size_t size)
{
	static Bailiff__Exec exec = BAILIFF__EXEC__INIT;
	static Bailiff__Actor actor = BAILIFF__ACTOR__INIT;
	static ProtobufCBinaryData args[2];

	actor.pid = 1000 + sandbox % 30000;
	actor.exe = field_of("/usr/bin/python3.11");
	event->actor = &actor;
	event->type = "file";
	event->action = "read";
	event->verdict = BAILIFF__VERDICT__ALLOWED;
	event->rule = "exec.allow: /usr";
	if (step % 100 == 0) {
		snprintf(target, size, "/home/user/.ssh/key-%d", step);
		event->verdict = BAILIFF__VERDICT__DENIED;
		event->rule = "default";
	} else if (step % 20 == 0) {
		snprintf(target, size, "/usr/bin/tool%d", step);
		args[0] = field_of(target);
		args[1] = field_of("--verbose");
		exec.args = args;
		exec.n_args = COUNT(args);
		event->type = event->action = "exec";
		event->exec = &exec;
	} else if (step % 10 == 0) {
		snprintf(target, size, "/srv/job/out/%ld-%d.json", sandbox, step);
		event->action = "create";
		event->rule = "files.write: $WORKDIR";
	} else {
		snprintf(target, size, "/usr/lib/python3/dist-packages/pkg%d/module%d.py",
			 step / 16, step);
	}
	event->target = field_of(target);
}

static int append(struct log_writer *log, Bailiff__SandboxStart *start, long sandbox, int step,
		  struct error *err)
{
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	Bailiff__SandboxEnd end = BAILIFF__SANDBOX_END__INIT;
	char id[40], name[32], target[128];
	uint8_t digest[DIGEST_SIZE] = { 0 };

	snprintf(id, sizeof(id), "%016lx%016lx", varied ? scramble(sandbox) : 0, sandbox);
	snprintf(name, sizeof(name), "run-%ld", sandbox);
	event.sandbox_id = id;
	event.type = "sandbox";
	if (step == 0) {
		event.action = "start";
		event.sandbox = name;
		event.policy_digest = (ProtobufCBinaryData){ sizeof(digest), digest };
		event.start = varied ? vary_start(start, sandbox) : start;
	} else if (step == sandbox_records - 1) {
		end.cause = "exited";
		event.action = "end";
		event.end = &end;
	} else {
		describe_work(&event, sandbox, step, target, sizeof(target));
		if (varied)
			vary_work(&event, sandbox, step, target, sizeof(target));
		event.time = time_now_ns();
		event.count = 1;
		return log_append_decision(log, &event, err);
	}
	return log_append(log, &event, err);
}

static int write_log(const char *state_dir, long records, struct error *err)
{
	struct policy_request request = { .name = "eval",
					  .vars = { (char *[]){ "WORKDIR=/srv/job" }, 1, 1 } };
	AUTO(policy_free_auto) struct policy *policy = NULL;
	AUTO(log_writer_close_auto) struct log_writer *log = NULL;
	AUTO_FREE char *json = NULL;
	Bailiff__SandboxStart start = BAILIFF__SANDBOX_START__INIT;
	Bailiff__Pair label = BAILIFF__PAIR__INIT, workdir = BAILIFF__PAIR__INIT;

	if (policy_load(&request, &policy, err) < 0 ||
	    log_writer_open(state_access_new(state_dir), 0, &log, err) < 0)
		return -1;
	json = policy_json(policy);
	label.key = "suite";
	label.value = field_of("bench");
	workdir.key = "WORKDIR";
	workdir.value = field_of("/srv/job");
	start.origin = "run";
	start.mode = "enforce";
	start.policy_name = policy->name;
	start.policy = field_of(json);
	start.labels = (Bailiff__Pair *[]){ &label };
	start.vars = (Bailiff__Pair *[]){ &workdir };
	start.n_labels = start.n_vars = 1;
	for (long first = 0; first < records / sandbox_records; first += AT_ONCE) {
		for (int i = 0; i < sandbox_records * AT_ONCE; i++)
			if (append(log, &start, first + i % AT_ONCE, i / AT_ONCE, err) < 0)
				return -1;
		if ((varied && first % VARIED_PER_SYNC ? log_flush : log_sync)(log, err) < 0)
			return -1;
	}
	return log_sync(log, err);
}

int main(int argc, char **argv)
{
	struct error err;

	if (argc >= 4)
		sandbox_records = strtol(argv[3], NULL, 10);
	varied = argc == 5 && is(argv[4], "varied");
	if (argc < 3 || argc > 4 + varied || sandbox_records < 2) {
		warn("usage: biglog STATE_DIR RECORDS [EACH [varied]]");
		return 2;
	}
	odd_one = strtol(argv[2], NULL, 10) / sandbox_records / 2;
	if (write_log(argv[1], strtol(argv[2], NULL, 10), &err) == 0)
		return 0;
	error_print(&err);
	return 1;
}
