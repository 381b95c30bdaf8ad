#include "service/client.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "audit/fields.h"
#include "base/build.h"
#include "kernel/kernel.h"
#include "kernel/programs.h"
#include "sandbox/cgroup.h"

#define ANSWER_WAIT_SECONDS 300
#define ATTEMPT_LIMIT 5

static int lost_agent(struct error *err)
{
	if (errno == EAGAIN)
		return fail(err, "the agent has not answered for %d seconds", ANSWER_WAIT_SECONDS);
	error_set(err, ECONNRESET, "the agent has gone away");
	return -1;
}

static int transfer(int agent, void *bytes, size_t size, bool sending)
{
	for (size_t done = 0; done < size;) {
		char *at = (char *)bytes + done;
		ssize_t moved =
			TEMP_FAILURE_RETRY(sending ? send(agent, at, size - done, MSG_NOSIGNAL)
						   : recv(agent, at, size - done, 0));

		if (moved == 0)
			errno = ECONNRESET;
		if (moved <= 0)
			return -1;
		done += moved;
	}
	return 0;
}

int client_call(int agent, const Bailiff__Request *request, Bailiff__Response **out,
		struct error *err)
{
	AUTO(response_free_auto) Bailiff__Response *response = NULL;
	uint8_t header[CONTROL_HEADER_SIZE];
	size_t size;
	AUTO_FREE uint8_t *bytes = control_pack(&request->base, &size);

	if (transfer(agent, bytes, size, true) < 0 ||
	    transfer(agent, header, sizeof(header), false) < 0)
		return lost_agent(err);
	if (control_size(header, &size, err) < 0)
		return -1;
	bytes = xreallocarray(bytes, size, 1);
	if (transfer(agent, bytes, size, false) < 0)
		return lost_agent(err);
	response = bailiff__response__unpack(NULL, size, bytes);
	if (!response)
		return fail(err, "the agent's answer is malformed");
	if (*response->error)
		return fail(err, "%s", response->error);
	if (out)
		*out = TAKE(response);
	return 0;
}

int client_ask(int agent, Bailiff__Request__KindCase kind, Bailiff__Response **out,
	       struct error *err)
{
	Bailiff__Request request = BAILIFF__REQUEST__INIT;
	Bailiff__Empty empty = BAILIFF__EMPTY__INIT;

	request.kind_case = kind;
	request.hello = &empty; /* the kinds share one union */
	return client_call(agent, &request, out, err);
}

int client_connect(Bailiff__Response **hello, struct error *err)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX, .sun_path = CONTROL_SOCKET };
	struct timeval patience = { .tv_sec = ANSWER_WAIT_SECONDS };
	AUTO_CLOSE int agent = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (agent < 0 ||
	    setsockopt(agent, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
	    connect(agent, &address, sizeof(address)) < 0)
		error_set_errno(err, "cannot reach the agent at " CONTROL_SOCKET);
	else if (client_ask(agent, BAILIFF__REQUEST__KIND_HELLO, hello, err) == 0)
		return TAKE_FD(agent);
	if (err->code == ECONNREFUSED || err->code == ECONNRESET)
		err->code = ENOENT;
	return -1;
}

/* In a grandchild, so that the agent is nobody's child, and with nothing of the caller's open. */
static void become_agent(const char *state_dir, int report)
{
	int null = open("/dev/null", O_RDWR);
	sigset_t none;

	if (setsid() < 0 || fork() != 0)
		_exit(0);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
	    dup2(report, STDERR_FILENO) < 0 || close_range(STDERR_FILENO + 1, ~0u, 0) < 0)
		_exit(1);
	unsetenv("NOTIFY_SOCKET");
	execl("/proc/self/exe", "bailiff", "agent", "--on-demand", "--state-dir", state_dir, NULL);
	_exit(1);
}

/* The agent closes its stderr once it is listening. If it is not, its last line says why. */
static int start_agent(const char *state_dir, struct error *err)
{
	AUTO_FREE char *cgroup = NULL;
	AUTO_FREE char *report = NULL;
	AUTO_CLOSE int reader = -1, agent = -1;
	const char *last;
	size_t size;
	int ends[2];
	pid_t child;

	if (host_check(err) < 0 || cgroup_make(AGENT_CGROUP, &cgroup, err) < 0)
		return -1;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot make a pipe");
	reader = ends[0];
	child = cgroup_fork(cgroup, 0, err);
	if (child == 0)
		become_agent(state_dir, ends[1]);
	close(ends[1]);
	if (child < 0)
		return -1;
	waitpid(child, NULL, 0);
	if (read_all(reader, "the agent's report", CONTROL_SIZE_LIMIT, &report, &size, err) < 0)
		return -1;
	if (!size)
		return 0;
	agent = client_connect(NULL, err);
	if (agent >= 0) {
		fputs(report, stderr);
		return 0;
	}
	report[size - 1] = '\0';
	last = strrchr(report, '\n');
	last = last ? last + 1 : report;
	fwrite(report, 1, last - report, stderr);
	return fail(err, "%s", strncmp(last, "bailiff: ", 9) == 0 ? last + 9 : last);
}

/* An agent that does not suit, and has nothing to do, is asked to make way: then ENOENT. */
static int connect_suitable(const char *state_dir, bool any_build, struct error *err)
{
	AUTO(response_free_auto) Bailiff__Response *hello = NULL;
	AUTO(response_free_auto) Bailiff__Response *answer = NULL;
	AUTO_CLOSE int agent = client_connect(&hello, err);
	AUTO_FREE char *its_dir = agent < 0 ? NULL : field_text(hello->state_dir);
	bool same_build = agent >= 0 && (any_build || strcmp(hello->build, build_id()) == 0);

	if (agent < 0 || (same_build && same_file(its_dir, state_dir)))
		return TAKE_FD(agent);
	if (client_ask(agent, BAILIFF__REQUEST__KIND_RETIRE, &answer, err) < 0 || !answer ||
	    !answer->busy) {
		error_set(err, ENOENT, "the agent is leaving");
		return -1;
	}
	if (!same_build)
		return fail(err,
			    "the agent (pid %u) is another build of bailiff; use that build, or "
			    "restart the agent from this one",
			    hello->pid);
	return fail(err,
		    "a host has one agent, and this one (pid %u) logs to %s, not %s; pass "
		    "--state-dir %s",
		    hello->pid, its_dir, state_dir, its_dir);
}

static int connect_or_start(const char *state_dir, bool any_build, struct error *err)
{
	AUTO_CLOSE int lock = -1;

	if (host_check_root(err) < 0)
		return -1;
	for (int attempt = 0;; attempt++) {
		int agent = connect_suitable(state_dir, any_build, err);

		if (agent >= 0 || err->code != ENOENT)
			return agent;
		if (attempt == ATTEMPT_LIMIT)
			return fail(err, "the agent keeps stopping; `bailiff agent` shows why");
		/* With the lock in hand, look again first: its last holder may have started one. */
		if (lock >= 0 ? start_agent(state_dir, err) < 0
			      : (lock = control_lock(START_LOCK, START_WAIT_MS, err)) < 0)
			return -1;
	}
}

int client_connect_or_start(const char *state_dir, struct error *err)
{
	return connect_or_start(state_dir, false, err);
}

int client_reconnect(const char *state_dir, struct error *err)
{
	return connect_or_start(state_dir, true, err);
}

int client_connect_if_needed(const char *state_dir, struct error *err)
{
	struct cgroup_ids confined = { 0 };
	int agent = host_check_root(err) < 0 ? -1 : client_connect(NULL, err);

	if (agent >= 0 || err->code != ENOENT)
		return agent;
	kernel_list_sandboxes(&confined);
	free(confined.items);
	return confined.count ? client_connect_or_start(state_dir, err) : -1;
}

int client_call_about(const char *state_dir, const char *name, const Bailiff__Request *request,
		      Bailiff__Response **out, struct error *err)
{
	AUTO_CLOSE int agent = client_connect_if_needed(state_dir, err);
	AUTO(response_free_auto) Bailiff__Response *response = NULL;

	if (agent < 0 ? err->code != ENOENT : client_call(agent, request, &response, err) < 0)
		return -1;
	if (!response || response->missing) {
		error_set(err, ESRCH,
			  "no sandbox named \"%s\" is running; `bailiff ps` lists those that are",
			  name);
		return -1;
	}
	if (out)
		*out = TAKE(response);
	return TAKE_FD(agent);
}

int client_describe(const char *state_dir, const char *name, Bailiff__Response **out,
		    struct error *err)
{
	Bailiff__Request request = BAILIFF__REQUEST__INIT;

	request.kind_case = BAILIFF__REQUEST__KIND_DESCRIBE;
	request.describe = (char *)name;
	return client_call_about(state_dir, name, &request, out, err);
}
