#include "sandbox/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "kernel/host.h"

DEFINE_AUTO(DIR, closedir)

int cgroup_path(const char *name, char **out, struct error *err)
{
	AUTO_FREE char *root = NULL;

	if (host_cgroup_root(&root, err) < 0)
		return -1;
	*out = xasprintf("%s/bailiff%s%s", root, *name ? "/" : "", name);
	return 0;
}

int cgroup_make(const char *name, char **path, struct error *err)
{
	AUTO_FREE char *made = NULL;

	if (cgroup_path(name, &made, err) < 0 || make_dirs(made, 0755, err) < 0)
		return -1;
	*path = TAKE(made);
	return 0;
}

uint64_t cgroup_id(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 ? status.st_ino : 0;
}

void cgroup_list(struct strings *paths)
{
	struct error ignored;
	AUTO_FREE char *parent = NULL;
	AUTO(closedir_auto)
	DIR *dir = cgroup_path("", &parent, &ignored) < 0 ? NULL : opendir(parent);
	struct dirent *entry;

	while (dir && (entry = readdir(dir)))
		if (entry->d_type == DT_DIR && entry->d_name[0] != '.' &&
		    strcmp(entry->d_name, AGENT_CGROUP) != 0)
			VEC_PUSH(paths, xasprintf("%s/%s", parent, entry->d_name));
}

size_t cgroup_count_running(void)
{
	AUTO(strings_clear) struct strings paths = { 0 };
	size_t count = 0;

	cgroup_list(&paths);
	VEC_EACH (path, &paths)
		count += !cgroup_is_empty(*path);
	return count;
}

int cgroup_kill_all(struct error *err)
{
	AUTO(strings_clear) struct strings paths = { 0 };

	cgroup_list(&paths);
	VEC_EACH (path, &paths)
		if (cgroup_kill(*path, err) < 0)
			return -1;
	return 0;
}

pid_t cgroup_fork(const char *path, uint64_t flags, struct error *err)
{
	AUTO_CLOSE int cgroup = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct clone_args args = {
		.flags = flags | CLONE_INTO_CGROUP,
		.exit_signal = SIGCHLD,
		.cgroup = cgroup,
	};
	pid_t child = cgroup < 0 ? -1 : syscall(SYS_clone3, &args, sizeof(args));

	return child < 0 ? fail_errno(err, "cannot start a process in %s", path) : child;
}

int cgroup_write(const char *path, const char *file, const char *text, struct error *err)
{
	AUTO_FREE char *whole = xasprintf("%s/%s", path, file);

	return file_write(AT_FDCWD, whole, text, err);
}

bool cgroup_read_number(const char *path, const char *file, const char *key, uint64_t *out)
{
	AUTO_FREE char *whole = xasprintf("%s/%s", path, file);
	AUTO_FREE char *text = NULL;
	size_t length = key ? strlen(key) : 0;
	struct error ignored;

	if (file_read(AT_FDCWD, whole, 65536, &text, NULL, &ignored) < 0)
		return false;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (!key || (strncmp(line, key, length) == 0 && line[length] == ' ')) {
			*out = strtoull(line + length, NULL, 10);
			return true;
		}
	}
	return false;
}

int cgroup_kill(const char *path, struct error *err)
{
	if (cgroup_write(path, "cgroup.kill", "1", err) < 0 && err->code != ENOENT &&
	    err->code != ENODEV)
		return -1;
	return 0;
}

bool cgroup_is_empty(const char *path)
{
	uint64_t populated;

	/* A failure to read must not pass for emptiness: the policy is lifted on the strength of
	 * it. */
	if (cgroup_read_number(path, "cgroup.events", "populated", &populated))
		return !populated;
	return access(path, F_OK) < 0 && errno == ENOENT;
}

static int remove_directory(const char *path, const struct stat *status, int type,
			    struct FTW *place)
{
	(void)status, (void)place;
	return type == FTW_DP ? rmdir(path) : 0;
}

int cgroup_remove(const char *path, struct error *err)
{
	if (rmdir(path) == 0 || errno == ENOENT ||
	    nftw(path, remove_directory, 16, FTW_DEPTH | FTW_PHYS) == 0)
		return 0;
	return fail_errno(err, "cannot remove the cgroup %s", path);
}

int cgroup_lock(const char *path, struct error *err)
{
	/* This file opens only for writing, which no workload may do, so none can hold the lock. */
	AUTO_FREE char *file = xasprintf("%s/cgroup.kill", path);
	AUTO_CLOSE int fd = open(file, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
		return fail_errno(err, "cannot lock %s", file);
	return TAKE_FD(fd);
}
