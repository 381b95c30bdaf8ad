#include "daemon/users.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>

#include "log/files.h"

/* Neither Debian nor systemd gives out the numbers from 65520 to 65533. */
#define FIRST_FIXED_ID 65521

void worker_user(enum worker_role role, Bailiff__Setup *setup)
{
	static const char *const names[] = { [WORKER_LOG] = "bailiff-log",
					     [WORKER_NET] = "bailiff-net",
					     [WORKER_EXPORT] = "bailiff-export",
					     [WORKER_GATEWAY] = "bailiff-gateway",
					     [WORKER_CONSOLE] = "bailiff-console" };
	const struct passwd *user = getpwnam(names[role]);
	bool usable = user && user->pw_uid && user->pw_gid;

	setup->uid = usable ? user->pw_uid : FIRST_FIXED_ID + role;
	setup->gid = usable ? user->pw_gid : FIRST_FIXED_ID + role;
}

/* The worker can replace any name here, so each file is changed through a descriptor. */
static int hand_over(int dir, const char *name, mode_t type, const Bailiff__Setup *user)
{
	mode_t mode = type == S_IFDIR ? 0750 : 0640;
	AUTO_CLOSE int fd = -1;
	struct stat status;

	if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (status.st_mode & S_IFMT) != type ||
	    (status.st_uid == user->uid && status.st_gid == user->gid &&
	     (status.st_mode & mode) == mode))
		return 0;
	fd = openat(dir, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	if (fd < 0)
		return errno == ENOENT ? 0 : -1;
	return fchown(fd, user->uid, user->gid) < 0 ? -1
						    : fchmod(fd, (status.st_mode & 0777) | mode);
}

int hand_over_dir(int fd, const char *path, const Bailiff__Setup *user, struct error *err)
{
	AUTO(strings_clear) struct strings names = { 0 };
	int result = hand_over(fd, ".", S_IFDIR, user);

	if (result == 0 && log_dir_list(&(struct log_dir){ fd, (char *)path }, &names, err) < 0)
		return -1;
	for (size_t i = 0; result == 0 && i < names.count; i++)
		result = hand_over(fd, names.items[i], S_IFREG, user);
	return result < 0 ? fail_errno(err,
				       "cannot give %s to the user %u, whose worker writes there; "
				       "keep the state directory on a filesystem that has owners",
				       path, user->uid)
			  : 0;
}
