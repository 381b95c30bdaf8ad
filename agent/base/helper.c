#include "base/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/memory.h"

#define OWN_PROGRAM "/proc/self/exe"

int helper_open(const char *name, struct error *err)
{
	AUTO_FREE char *beside = NULL, *installed = NULL;
	AUTO_CLOSE int fd = -1;
	char own_path[PATH_MAX] = "";
	struct stat own, helper;
	const char *folder, *path;

	/*
	 * Use readlink(), since realpath() fails once an upgrade has replaced this program's file.
	 */
	if (readlink(OWN_PROGRAM, own_path, sizeof(own_path) - 1) < 0 ||
	    stat(OWN_PROGRAM, &own) < 0)
		return fail_errno(err, "cannot examine " OWN_PROGRAM);
	folder = dirname(own_path);
	beside = xasprintf("%s/%s", folder, name);
	installed = xasprintf("%s/../libexec/bailiff/%s", folder, name);
	path = access(beside, F_OK) == 0 ? beside : installed;
	fd = open(path, O_PATH | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		return fail(err, "neither %s nor %s exists; install bailiff again", beside,
			    installed);
	if (fd < 0 || fstat(fd, &helper) < 0)
		return fail_errno(err, "cannot open %s", path);
	/* In a shared directory such as /tmp, anyone could have put a program there. */
	if (helper.st_uid != 0 && helper.st_uid != own.st_uid)
		return fail(err, "%s belongs to the user %u; give it to root or to bailiff's owner",
			    path, helper.st_uid);
	return TAKE_FD(fd);
}

void helper_execute(const char *name, char **argv, struct error *err)
{
	AUTO_CLOSE int program = helper_open(name, err);

	if (program < 0)
		return;
	argv[0] = (char *)name;
	fexecve(program, argv, environ);
	error_set_errno(err, "cannot run %s", name);
}
