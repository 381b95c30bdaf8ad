#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"

#define SLICE_MS 100
/* Waits shorter than this skip the checks for signals and stopped processes. */
#define BRIEF_MS 1000
/* After a signal, what is still making progress may take this long to finish. */
#define SIGNAL_GRACE_MS 5000

static const int ending_signals[] = { SIGTERM, SIGINT, SIGHUP, SIGQUIT };

static struct {
	void (*call)(void *context);
	void *context;
} current_duty;

void wait_set_duty(void (*duty)(void *context), void *context)
{
	current_duty.call = duty;
	current_duty.context = context;
}

/* Excludes ignored signals, as under nohup, which still show as pending while blocked. */
bool signal_is_ending(int number)
{
	struct sigaction action;

	for (size_t i = 0; i < COUNT(ending_signals); i++)
		if (number == ending_signals[i])
			return sigaction(number, NULL, &action) == 0 &&
			       action.sa_handler != SIG_IGN;
	return false;
}

int signal_pending_ending(void)
{
	sigset_t pending;

	sigpending(&pending);
	for (size_t i = 0; i < COUNT(ending_signals); i++)
		if (sigismember(&pending, ending_signals[i]) && signal_is_ending(ending_signals[i]))
			return ending_signals[i];
	return 0;
}

void signal_unblock_ending(void)
{
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < COUNT(ending_signals); i++)
		sigaddset(&set, ending_signals[i]);
	while (sigtimedwait(&set, NULL, &(struct timespec){ 0 }) > 0)
		;
	sigprocmask(SIG_UNBLOCK, &set, NULL);
}

static bool is_stopped(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", pid), *text = NULL;
	struct error ignored;

	return pid && file_read(AT_FDCWD, path, 1 << 20, &text, NULL, &ignored) == 0 &&
	       strstr(text, "\nState:\tT");
}

/* The wait's subject, with what the user can do about it. The caller frees it. */
static char *subject(const struct wait *wait, bool stopped)
{
	if (stopped)
		return xasprintf("%s, but process %d is stopped; `kill -CONT %d` resumes it",
				 wait->what, wait->pid, wait->pid);
	return wait->pid ? xasprintf("%s (process %d)", wait->what, wait->pid)
			 : xstrdup(wait->what);
}

static void tell(struct wait *wait, bool stopped)
{
	AUTO_FREE char *text = subject(wait, stopped);

	/* Print only if stderr has room, since a full pipe would block us. */
	if (poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, 0) == 1)
		warn("waiting for %s", text);
	wait->told = true;
}

static int give_up(const struct wait *wait, bool stopped, int signal_number, struct error *err)
{
	AUTO_FREE char *text = subject(wait, stopped);

	if (signal_number)
		error_set(err, EINTR, "SIG%s ended the wait for %s", sigabbrev_np(signal_number),
			  text);
	else
		error_set(err, ETIMEDOUT, "gave up after %u seconds of waiting for %s",
			  (unsigned)((monotonic_ms() - wait->began_ms) / 1000), text);
	return -1;
}

int wait_check(struct wait *wait, struct error *err)
{
	uint64_t now = monotonic_ms(), waited;
	int signal_number;
	bool stopped;

	if (now == wait->checked_ms)
		return 0;
	wait->checked_ms = now;
	if (current_duty.call)
		current_duty.call(current_duty.context);
	if (!wait->began_ms)
		wait->began_ms = wait->running_ms = now;
	waited = now - wait->began_ms;
	if (waited < BRIEF_MS)
		return 0;
	if (!is_stopped(wait->pid))
		wait->running_ms = now;
	stopped = now - wait->running_ms >= BRIEF_MS;
	signal_number = signal_pending_ending();
	if (!signal_number)
		wait->signalled_ms = 0;
	else if (!wait->signalled_ms)
		wait->signalled_ms = now;
	if (signal_number && (stopped || now - wait->signalled_ms >= SIGNAL_GRACE_MS))
		return give_up(wait, stopped, signal_number, err);
	if (now - wait->running_ms >= WAIT_STOPPED_SECONDS * 1000ull ||
	    (wait->limit_seconds && waited >= wait->limit_seconds * 1000ull))
		return give_up(wait, stopped, 0, err);
	if (!wait->told && (stopped || waited >= wait->notice_seconds * 1000ull))
		tell(wait, stopped);
	return 0;
}

int wait_for_fd(struct wait *wait, int fd, short events, struct error *err)
{
	struct pollfd source = { fd, events, 0 };

	do {
		if (wait_check(wait, err) < 0)
			return -1;
	} while (poll(&source, 1, SLICE_MS) <= 0 && fd >= 0);
	return 0;
}

bool wait_given_up(const struct error *err)
{
	return err->code == ETIMEDOUT || err->code == EINTR;
}
