#include "run/supervise.h"

#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/wait.h"

/* A workload that ends this soon after a signal is taken to have obeyed it. */
#define OBEYED_MS 10000

static int terminal(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (tcgetpgrp(fd) >= 0)
			return fd;
	return -1;
}

int supervisor_begin(struct supervisor *supervisor, sigset_t *mask, struct error *err)
{
	static const int passed[] = { SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
				      SIGUSR2, SIGALRM, SIGWINCH, SIGCONT, SIGCHLD };
	sigset_t set;

	/* If SIGCHLD were ignored, the kernel would discard the workload's status. */
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&set);
	for (size_t i = 0; i < COUNT(passed); i++)
		sigaddset(&set, passed[i]);
	supervisor->foreground = tcgetpgrp(terminal()) == getpgrp();
	supervisor->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	/* A closed stderr must not end us before the sandbox's end is recorded. */
	sigaddset(&set, SIGPIPE);
	if (supervisor->signals < 0 || sigprocmask(SIG_BLOCK, &set, mask) < 0)
		return fail_errno(err, "cannot take over signals");
	return 0;
}

/* Ignores SIGTTIN and SIGTTOU, or a workload could stop our whole group and evade the deadline. */
void supervisor_keep_time(struct supervisor *supervisor, uint64_t deadline_ms)
{
	supervisor->deadline_ms = deadline_ms;
	signal(SIGTTIN, SIG_IGN);
	signal(SIGTTOU, SIG_IGN);
}

static void pass_signals(struct supervisor *supervisor, pid_t workload)
{
	struct signalfd_siginfo got;

	while (read(supervisor->signals, &got, sizeof(got)) == sizeof(got)) {
		if (signal_is_ending((int)got.ssi_signo)) {
			supervisor->ending_signal = (int)got.ssi_signo;
			supervisor->ending_ms = monotonic_ms();
		}
		/*
		 * Terminal signals reach the workload directly, except SIGHUP, which goes only to
		 * the leader.
		 */
		if (got.ssi_signo != SIGCHLD &&
		    (got.ssi_code != SI_KERNEL || got.ssi_signo == SIGHUP))
			kill(workload, got.ssi_signo);
	}
}

static bool has_exited(struct supervisor *supervisor, pid_t workload)
{
	struct rusage usage;
	int status;

	if (wait4(workload, &status, WNOHANG | WUNTRACED, &usage) <= 0)
		return false;
	if (WIFSTOPPED(status)) {
		/*
		 * Stop when the workload does, so that the shell sees the job as stopped. Not under
		 * a time limit, which we could not enforce while stopped.
		 */
		if (supervisor->foreground && !supervisor->deadline_ms &&
		    WSTOPSIG(status) == SIGTSTP)
			raise(SIGTSTP);
		return false;
	}
	supervisor->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	supervisor->max_resident = usage.ru_maxrss * 1024;
	supervisor->exited_ms = monotonic_ms();
	/*
	 * The signal was meant for us too. Raise it again, blocked, so that later waits end early.
	 */
	if (supervisor->ending_signal && supervisor->exited_ms - supervisor->ending_ms < OBEYED_MS)
		kill(getpid(), supervisor->ending_signal);
	return true;
}

bool supervisor_step(struct supervisor *supervisor, pid_t workload)
{
	if (!supervisor->exited) {
		pass_signals(supervisor, workload);
		supervisor->exited = has_exited(supervisor, workload);
	}
	return supervisor->exited;
}

/* Warns if the sandbox is frozen, which would look like a hang. False if the cgroup is gone. */
static bool tell_if_frozen(int cgroup_events)
{
	char text[256] = "";

	if (pread(cgroup_events, text, sizeof(text) - 1, 0) < 0)
		return false;
	if (strstr(text, "frozen 1"))
		warn("the sandbox has been frozen, as after a gap in enforcement; see `bailiff "
		     "events --type loss`, and end it with `bailiff kill`");
	return true;
}

enum wake supervisor_wait(struct supervisor *supervisor, pid_t workload, int watched)
{
	struct pollfd fds[] = {
		{ supervisor->signals, POLLIN, 0 },
		{ watched, POLLIN, 0 },
		{ supervisor->cgroup_events, POLLPRI, 0 },
	};

	while (!supervisor_step(supervisor, workload)) {
		int64_t left = supervisor->deadline_ms
				       ? (int64_t)(supervisor->deadline_ms - monotonic_ms())
				       : INT_MAX;

		if (left <= 0)
			return WAKE_TIMEOUT;
		if (poll(fds, COUNT(fds), left < INT_MAX ? left : INT_MAX) > 0 && fds[1].revents)
			return WAKE_READABLE;
		if (fds[2].revents && !tell_if_frozen(fds[2].fd))
			fds[2].fd = -1;
	}
	return WAKE_EXITED;
}

void supervisor_end(struct supervisor *supervisor)
{
	pid_t group = tcgetpgrp(terminal());

	close_descriptor(&supervisor->signals);
	/*
	 * If the foreground group still exists, it is the shell's: the user has put us in the
	 * background.
	 */
	if (!supervisor->foreground || group <= 0 || group == getpgrp() || kill(-group, 0) == 0)
		return;
	signal(SIGTTOU, SIG_IGN);
	tcsetpgrp(terminal(), getpgrp());
}
