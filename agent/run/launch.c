#include "run/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/wait.h"
#include "host/cgroup.h"
#include "policy/load/load.h"
#include "run/private.h"
#include "run/privilege.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"
#define NOTICE_SECONDS 20
#define LIMIT_SECONDS 300

static void set_environment(const struct policy *policy)
{
	struct strings entries = { 0 };

	environment_list(policy, &entries);
	VEC_PUSH(&entries, NULL);
	environ = entries.items;
}

static int set_up(const struct launch *launch, struct error *err)
{
	AUTO_FREE char *directory = getcwd(NULL, 0);
	pid_t parent = getppid();

	if (!directory)
		return fail_errno(err, "cannot find the current directory");
	if (private_dirs_mount(launch->policy, launch->layer, launch->tmp_bytes, launch->user,
			       err) < 0)
		return -1;
	/* Enter it again by name, since a private directory may just have been mounted over it. */
	if (chdir(directory) < 0)
		return fail_errno(err, "cannot enter %s", directory);
	set_environment(launch->policy);
	if (privilege_drop(launch->policy, launch->user, err) < 0)
		return -1;
	if (close_range(STREAM_COUNT, ~0u, CLOSE_RANGE_CLOEXEC) < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		return fail_errno(err, "cannot prepare the workload's process");
	return 0;
}

/*
 * As execvp(), but an unsearchable directory in PATH gives ENOENT, so it does not look like a
 * denial.
 */
static int execute(char **command)
{
	const char *search = getenv("PATH");
	AUTO_FREE char *folders = xstrdup(search ? search : DEFAULT_PATH);
	int code = ENOENT;

	if (strchr(command[0], '/')) {
		execvp(command[0], command);
		return errno;
	}
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *path = xasprintf("%s/%s", *folder ? folder : ".", command[0]);
		struct stat status;

		if (stat(path, &status) < 0 || S_ISDIR(status.st_mode))
			continue;
		execvp(path, command);
		code = errno;
		if (code != EACCES)
			break;
	}
	return code;
}

/* Runs in the child. Reports that it is ready, waits for the go-ahead, and executes the command. */
static enum run_status become_workload(const struct launch *launch, int channel, struct error *err)
{
	char go;

	if (set_up(launch, err) < 0)
		return RUN_FAILURE;
	*err = (struct error){ 0 };
	if (send(channel, err, sizeof(*err), MSG_NOSIGNAL) < 0 ||
	    TEMP_FAILURE_RETRY(read(channel, &go, 1)) != 1)
		_exit(RUN_FAILURE);
	sigprocmask(SIG_SETMASK, &launch->signal_mask, NULL);
	if (privilege_filter_syscalls(launch->policy, err) < 0)
		return RUN_FAILURE;
	errno = execute(launch->command);
	error_set_errno(err, "cannot run %s", launch->command[0]);
	return err->code == ENOENT || err->code == ENOTDIR ? RUN_MISSING : RUN_DENIED;
}

/* Waits with a time limit, as the child may be stopped, or stuck in a dead filesystem. */
static int await_child(const struct launch *launch, int channel, struct error *err)
{
	struct wait wait = { .what = "the workload to start",
			     .pid = launch->pid,
			     .notice_seconds = NOTICE_SECONDS,
			     .limit_seconds = LIMIT_SECONDS };

	return wait_for_fd(&wait, channel, POLLIN, err);
}

int launch_prepare(struct launch *launch, struct error *err)
{
	AUTO_CLOSE int ours = -1;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(err, "cannot make a socket pair");
	ours = pair[0];
	launch->pid = cgroup_fork(launch->cgroup, CLONE_NEWNS | CLONE_NEWIPC, err);
	if (launch->pid == 0) {
		enum run_status status;

		close(pair[0]);
		status = become_workload(launch, pair[1], err);
		_exit(write(pair[1], err, sizeof(*err)) < 0 ? RUN_FAILURE : status);
	}
	close(pair[1]);
	if (launch->pid < 0 || await_child(launch, ours, err) < 0)
		return -1;
	if (TEMP_FAILURE_RETRY(read(ours, err, sizeof(*err))) != sizeof(*err))
		return fail(err, "the workload's process died while it was being set up; is "
				 "limits.memory too small?");
	if (err->text[0])
		return -1;
	launch->channel = TAKE_FD(ours);
	return 0;
}

int launch_release(struct launch *launch, struct error *err)
{
	AUTO_CLOSE int channel = TAKE_FD(launch->channel);

	if (send(channel, "", 1, MSG_NOSIGNAL) < 0)
		return fail_errno(err, "cannot start the workload");
	if (await_child(launch, channel, err) < 0)
		return -1;
	return TEMP_FAILURE_RETRY(read(channel, err, sizeof(*err))) == sizeof(*err) ? -1 : 0;
}
