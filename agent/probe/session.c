#include "probe/session.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/wait.h"
#include "kernel/tools.h"
#include "log/store/accounts.h"
#include "policy/environment.h"

/*
 * Well within PROBE_SECONDS, after which the log would count the prober's events as the workload's.
 */
#define ANSWER_WAIT_SECONDS (PROBE_SECONDS / 3)

struct answer {
	int failure; /* the errno of a set-up that failed */
	struct outsider outsider;
	int errors[TRIAL_COUNT];
};

static void say(int channel, const struct answer *answer)
{
	char go;

	if (send(channel, answer, sizeof(*answer), MSG_NOSIGNAL) < 0 || answer->failure ||
	    TEMP_FAILURE_RETRY(read(channel, &go, 1)) != 1)
		_exit(0);
}

static void be_outsider(int channel, const struct trials *trials)
{
	struct answer answer = { .outsider.pid = getpid() };

	(void)trials;
	/* Allow any tracer, so that only the sandbox can refuse the prober's ptrace. */
	prctl(PR_SET_DUMPABLE, 1);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	if (listen_on_loopback(&answer.outsider.address) < 0)
		answer.outsider.address.sin_port = 0;
	say(channel, &answer);
}

static void be_prober(int channel, const struct trials *trials)
{
	struct answer answer = { .outsider.insider = getpid() };

	/*
	 * This opens our environment to the tool's trial. It would open our memory to a workload
	 * too, so a live sandbox's trial is of the workload's own first process.
	 */
	if (trials->before_start && trials->has_tool)
		prctl(PR_SET_DUMPABLE, 1);
	trials_run_outside(trials, answer.errors);
	say(channel, &answer);
	if (trials_run_inside(trials, answer.errors) < 0)
		answer.failure = errno;
	say(channel, &answer);
}

static int hear(const struct child *child, struct answer *answer, struct error *err)
{
	struct wait wait = { .what = "the probe, which cannot answer from a frozen sandbox",
			     .notice_seconds = ANSWER_WAIT_SECONDS,
			     .limit_seconds = ANSWER_WAIT_SECONDS };

	if (wait_for_fd(&wait, child->channel, POLLIN, err) < 0)
		return -1;
	if (read(child->channel, answer, sizeof(*answer)) != sizeof(*answer))
		return fail(err, "the probe's process was killed; has the sandbox ended?");
	errno = answer->failure;
	return errno ? fail_errno(err, "cannot take on the workload's view and identity") : 0;
}

static int start(const struct session *session, void (*life)(int, const struct trials *),
		 const struct trials *trials, struct child *child, struct answer *answer,
		 struct error *err)
{
	const struct subject *subject = &session->subject;
	char *password = session->policy->proxy.password;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(err, "cannot make a socket pair");
	child->channel = pair[0];
	child->pid = subject_fork(subject, err);
	if (child->pid == 0) {
		/* The workload's user will be able to read our memory. */
		environment_erase();
		if (password)
			explicit_bzero(password, strlen(password));
		if (subject_imitate(subject, pair[1]) < 0)
			say(pair[1], &(struct answer){ .failure = errno });
		/*
		 * Rename it: the BPF programs shield a process called "bailiff", which would skew
		 * the results.
		 */
		prctl(PR_SET_NAME, "bailiff-probe");
		life(pair[1], trials);
		_exit(0);
	}
	close(pair[1]);
	return child->pid < 0 ? -1 : hear(child, answer, err);
}

int session_prepare(struct session *session, const struct trial_setting *given,
		    struct trials *trials, struct error *err)
{
	struct trial_setting setting = *given;
	struct answer answer;

	setting.fixtures = &session->fixtures;
	session->policy = given->policy;
	trials->has_tool = given->tool;
	if (decoy_place(setting.policy, setting.cgroup, &session->decoy, err) < 0 ||
	    start(session, be_outsider, trials, &session->outsider, &answer, err) < 0)
		return -1;
	trials->outsider = answer.outsider;
	trials->outsider.host_pid = session->outsider.pid;
	trials->outsider.decoy = session->decoy.address;
	setting.request = session->decoy.request;
	trials_plan(trials, &setting);
	if (start(session, be_prober, trials, &session->prober, &answer, err) < 0)
		return -1;
	trials->outsider.insider = answer.outsider.insider;
	trials->outsider.insider_host_pid = session->prober.pid;
	trials_take_control(trials, answer.errors);
	return 0;
}

int session_prepare_tool(struct session *session, const struct trial_setting *setting,
			 struct trials *trials, struct error *err)
{
	const struct subject *subject = &session->subject;
	struct answer answer;

	session->insider = TAKE_AS(session->prober, ((struct child){ .channel = -1 }));
	session->cgroup = setting->cgroup;
	session->tool = setting->tool;
	trials->as_tool = true;
	trials_aim_tool(trials, trials->before_start                 ? trials->outsider.insider
				: subject->pid == setting->first_pid ? subject->inner_pid
								     : 0);
	if (start(session, be_prober, trials, &session->prober, &answer, err) < 0)
		return -1;
	trials_take_control(trials, answer.errors);
	return 0;
}

int session_enter(struct session *session, struct trials *trials, struct error *err)
{
	AUTO_FREE char *members = xasprintf("%s/cgroup.procs", session->subject.cgroup);
	AUTO_FREE char *pid = xasprintf("%d", session->prober.pid);
	struct answer answer;

	if (file_write(AT_FDCWD, members, pid, err) < 0 ||
	    (session->tool &&
	     kernel_bind_prober(session->cgroup, session->prober.pid, session->tool, err) < 0))
		return -1;
	send(session->prober.channel, "", 1, MSG_NOSIGNAL);
	if (hear(&session->prober, &answer, err) < 0)
		return -1;
	for (size_t i = 0; i < trials->count; i++)
		if (trial_is_due(trials, &trials->items[i])) {
			trials->items[i].error = answer.errors[i];
			trials->items[i].tried = true;
		}
	return 0;
}

static void end(struct child *child)
{
	close_descriptor(&child->channel);
	if (child->pid > 0 && kill(child->pid, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
}

void session_clear(struct session *session)
{
	end(&session->prober);
	end(&session->insider);
	end(&session->outsider);
	fixtures_clear(&session->fixtures);
	decoy_clear(&session->decoy);
	subject_clear(&session->subject);
}
