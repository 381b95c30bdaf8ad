#include "daemon/export_worker.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "event/fields.h"
#include "base/clock.h"
#include "workers/export/link.h"

#define RESTART_FIRST_MS 1000
#define RESTART_LIMIT_MS 300000
#define EXIT_PATIENCE_MS (LINK_DRAIN_MS + 2000)

struct export_child {
	const struct export_settings *settings;
	const char *state_dir;
	struct log_writer *log;
	pid_t pid; /* 0 while there is none */
	int link;
	bool behind;
	uint64_t started_ms, restart_ms, pause_ms;
};

static void record(const struct export_child *child, Bailiff__Event *event)
{
	struct error err;

	if (log_append(child->log, event, &err) < 0)
		warn("cannot record a notice about export: %s", err.text);
}

static void record_failure(struct export_child *child, const char *why)
{
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	uint64_t now = monotonic_ms();

	warn("%s", why);
	event.type = "agent";
	event.action = "export-failed";
	event.detail = (char *)why;
	record(child, &event);
	if (now - child->started_ms > RESTART_LIMIT_MS)
		child->pause_ms = 0;
	child->pause_ms = MIN(MAX(2 * child->pause_ms, RESTART_FIRST_MS), RESTART_LIMIT_MS);
	child->restart_ms = now + child->pause_ms;
}

static int spawn(struct export_child *child, struct error *err)
{
	char *argv[] = { "bailiff",
			 "export",
			 "--for-agent",
			 "--config",
			 child->settings->file,
			 "--state-dir",
			 (char *)child->state_dir,
			 NULL };
	posix_spawn_file_actions_t actions;
	int ends[2], code;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, "cannot start the export process");
	if (posix_spawn_file_actions_init(&actions) ||
	    posix_spawn_file_actions_adddup2(&actions, ends[1], LINK_FD) ||
	    posix_spawn_file_actions_addclosefrom_np(&actions, LINK_FD + 1))
		abort();
	/* An agent started on demand has some user's environment, which should steer no library. */
	code = posix_spawn(&child->pid, "/proc/self/exe", &actions, NULL, argv, (char *[]){ NULL });
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	child->link = ends[0];
	if (code == 0)
		return 0;
	close_descriptor(&child->link);
	child->pid = 0;
	errno = code;
	return fail_errno(err, "cannot start the export process");
}

static void start(struct export_child *child)
{
	struct error err;

	child->started_ms = monotonic_ms();
	child->behind = child->settings->exporters.count;
	if (spawn(child, &err) < 0)
		record_failure(child, err.text);
}

struct export_child *export_child_start(const struct export_settings *settings,
					const char *state_dir, struct log_writer *log)
{
	struct export_child *child;

	if (!settings->file)
		return NULL;
	child = xcalloc(1, sizeof(*child));
	*child = (struct export_child){ settings, state_dir, log, .link = -1 };
	start(child);
	return child;
}

/* Returns false once the other end has closed. */
static bool read_messages(struct export_child *child)
{
	uint8_t message[LINK_MESSAGE_LIMIT];
	ssize_t size;

	/* A process that left with messages unread shows as one reset, ahead of its last words. */
	while ((size = recv(child->link, message, sizeof(message), MSG_DONTWAIT)) > 0 ||
	       (size < 0 && errno == ECONNRESET)) {
		Bailiff__Event *event = NULL;

		if (size > 0 && message[0] == LINK_NOTICE)
			event = bailiff__event__unpack(NULL, size - 1, message + 1);
		else if (size > 0)
			child->behind = message[0] == LINK_BEHIND;
		if (event) {
			record(child, event);
			bailiff__event__free_unpacked(event, NULL);
		}
	}
	return size < 0 && (errno == EAGAIN || errno == EINTR);
}

static void record_death(struct export_child *child, int status)
{
	AUTO_FREE char *why = xasprintf(
		"the export process ended with status %d; `bailiff export --config %s` shows why",
		WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status),
		child->settings->file);

	read_messages(child);
	close_descriptor(&child->link);
	child->pid = 0;
	child->behind = child->settings->exporters.count;
	record_failure(child, why);
}

uint64_t export_child_tick(struct export_child *child, bool log_failing)
{
	char beat = log_failing ? LINK_LOG_FAILING : LINK_LOG_WRITABLE;
	int status;

	if (!child)
		return 0;
	if (child->pid && waitpid(child->pid, &status, WNOHANG) == child->pid)
		record_death(child, status);
	if (!child->pid && monotonic_ms() >= child->restart_ms)
		start(child);
	if (child->pid) {
		read_messages(child);
		send(child->link, &beat, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
	}
	return child->behind ? child->settings->linger_ms : 0;
}

/* Returns whether the process came to its end by itself, having said what is left. */
static bool wait_for_exit(struct export_child *child)
{
	uint64_t deadline = monotonic_ms() + EXIT_PATIENCE_MS;
	bool open;
	int status = 0;

	shutdown(child->link, SHUT_WR);
	while ((open = read_messages(child)) && monotonic_ms() < deadline)
		poll(&(struct pollfd){ child->link, POLLIN, 0 }, 1, 100);
	if (open)
		kill(child->pid, SIGKILL);
	/* One that is stuck in a dead filesystem would hold the agent too. */
	if (TEMP_FAILURE_RETRY(waitpid(child->pid, &status, open ? WNOHANG : 0)) < 0)
		return false;
	return !open && WIFEXITED(status) && WEXITSTATUS(status) <= 1;
}

void export_child_stop(struct export_child *child)
{
	struct error err;

	if (!child)
		return;
	if (log_sync(child->log, &err) < 0)
		warn("the last records cannot be exported: %s", err.text);
	if (!(child->pid && wait_for_exit(child)) && child->settings->exporters.count)
		record_failure(child,
			       "the export process did not finish, so records may wait for the "
			       "next agent, or for `bailiff export --once`");
	close_descriptor(&child->link);
	free(child);
}
