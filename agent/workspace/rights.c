#include "workspace/rights.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"

DEFINE_AUTO(struct _cap_struct, cap_free)

struct answer {
	int result;
	struct error error;
};

static int take_rights(const struct rights *rights, pid_t parent)
{
	static const cap_value_t on_files[] = { CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH,
						CAP_FOWNER };
	AUTO(cap_free_auto) cap_t set = cap_init();

	for (size_t i = 0; i < COUNT(on_files); i++) {
		if (rights->capabilities & 1ull << on_files[i]) {
			cap_set_flag(set, CAP_PERMITTED, 1, &on_files[i], CAP_SET);
			cap_set_flag(set, CAP_EFFECTIVE, 1, &on_files[i], CAP_SET);
		}
	}
	if (setgroups(rights->group_count, rights->groups) < 0 || prctl(PR_SET_KEEPCAPS, 1) < 0 ||
	    setresgid(rights->gid, rights->gid, rights->gid) < 0 ||
	    setresuid(rights->uid, rights->uid, rights->uid) < 0 || cap_set_proc(set) < 0)
		return -1;
	/* The user's other processes must not trace this one, which holds descriptors of root's. */
	if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		return -1;
	return getppid() == parent ? 0 : -1;
}

int rights_run(const struct rights *rights, int (*job)(void *context, struct error *err),
	       void *context, struct error *err)
{
	AUTO_CLOSE int ours = -1;
	struct answer answer = { 0 };
	pid_t parent = getpid(), child;
	int ends[2], status = 0;
	ssize_t size;

	if (geteuid() != 0)
		return job(context, err);
	fflush(NULL);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot make a pipe");
	ours = ends[0];
	child = fork();
	if (child == 0) {
		answer.result = take_rights(rights, parent) < 0
					? fail_errno(&answer.error, "cannot become the user %u",
						     rights->uid)
					: job(context, &answer.error);
		if ((fflush(stdout) != 0 || ferror(stdout)) && answer.result >= 0)
			answer.result = fail(&answer.error, "cannot write the output");
		_exit(write_all(ends[1], &answer, sizeof(answer)) < 0);
	}
	close(ends[1]);
	if (child < 0)
		return fail_errno(err, "cannot start a process");
	size = TEMP_FAILURE_RETRY(read(ours, &answer, sizeof(answer)));
	TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	/* As in `bailiff diff NAME | head`. */
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE)
		raise(SIGPIPE);
	if (size != sizeof(answer))
		return fail(err, "the process that acts as the user %u has died", rights->uid);
	*err = answer.error;
	err->text[sizeof(err->text) - 1] = '\0';
	return answer.result;
}
