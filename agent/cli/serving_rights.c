#include "cli/serving_rights.h"

#include <grp.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "daemon/users.h"
#include "workers/state_opener.h"

DEFINE_AUTO(struct _cap_struct, cap_free)

static Bailiff__Setup user_of(enum worker_role role)
{
	Bailiff__Setup user = BAILIFF__SETUP__INIT;

	worker_user(role, &user);
	return user;
}

void serving_user(uid_t *uid, gid_t *gid)
{
	*uid = geteuid() ?: user_of(WORKER_CONSOLE).uid;
	*gid = geteuid() ? getegid() : user_of(WORKER_CONSOLE).gid;
}

gid_t serving_log_group(void)
{
	return user_of(WORKER_LOG).gid;
}

static int give_up_root(const struct strings *state_dirs, struct error *err)
{
	/* Never whichever group a log has, since whoever wrote a copy could choose that. */
	const gid_t groups[] = { serving_log_group(), user_of(WORKER_EXPORT).gid };
	Bailiff__Setup user = user_of(WORKER_CONSOLE);

	if (state_opener_start(state_dirs, err) < 0)
		return -1;
	if (setgroups(COUNT(groups), groups) < 0 || setresgid(user.gid, user.gid, user.gid) < 0 ||
	    setresuid(user.uid, user.uid, user.uid) < 0)
		return fail_errno(err, "cannot give up root for the user %u", user.uid);
	return 0;
}

int serving_confine(const struct strings *state_dirs, struct error *err)
{
	AUTO(cap_free_auto) cap_t none = cap_init();
	struct rlimit files;

	/* Each log takes a few descriptors, and there may be hundreds. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	if (geteuid() == 0 && give_up_root(state_dirs, err) < 0)
		return -1;
	if (cap_set_proc(none) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
		return fail_errno(err, "cannot give up the console's privileges");
	return filter_system_calls(WORKER_CONSOLE, err);
}
