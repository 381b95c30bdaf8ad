#include "host/cgroup.h"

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
#include "kernel/kernel.h"

#define FILEID_KERNFS 0xfe
#define PROCS_SIZE_LIMIT (64u << 20)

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

void cgroup_children(const char *path, struct strings *paths)
{
	AUTO(closedir_auto) DIR *dir = opendir(path);
	struct dirent *entry;

	while (dir && (entry = readdir(dir)))
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0)
			VEC_PUSH(paths, xasprintf("%s/%s", path, entry->d_name));
}

void cgroup_pids(const char *path, struct pids *pids)
{
	AUTO(strings_clear) struct strings cgroups = { 0 };

	strings_add(&cgroups, path);
	for (size_t i = 0; i < cgroups.count; i++) {
		AUTO_FREE char *file = xasprintf("%s/cgroup.procs", cgroups.items[i]);
		AUTO_FREE char *text = NULL;
		struct error ignored;

		cgroup_children(cgroups.items[i], &cgroups);
		if (file_read(AT_FDCWD, file, PROCS_SIZE_LIMIT, &text, NULL, &ignored) < 0)
			continue;
		for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;)
			VEC_PUSH(pids, strtol(line, NULL, 10));
	}
}

void cgroup_list(struct strings *paths)
{
	AUTO(strings_clear) struct strings children = { 0 };
	AUTO_FREE char *parent = NULL;
	struct error ignored;

	if (cgroup_path("", &parent, &ignored) == 0)
		cgroup_children(parent, &children);
	VEC_EACH (child, &children)
		if (strcmp(strrchr(*child, '/') + 1, AGENT_CGROUP) != 0)
			strings_add(paths, *child);
}

bool cgroup_holds_only(const char *path, pid_t pid)
{
	AUTO(pids_clear) struct pids pids = { 0 };

	cgroup_pids(path, &pids);
	return pids.count == 1 && pids.items[0] == pid;
}

char *cgroup_path_of(uint64_t id)
{
	AUTO_FREE struct file_handle *handle = xcalloc(1, sizeof(*handle) + sizeof(id));
	AUTO_FREE char *root = NULL, *link = NULL;
	AUTO_CLOSE int tree = -1, found = -1;
	struct error ignored;

	if (host_cgroup_root(&root, &ignored) < 0)
		return NULL;
	handle->handle_bytes = sizeof(id);
	handle->handle_type = FILEID_KERNFS;
	memcpy(handle->f_handle, &id, sizeof(id));
	tree = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	found = open_by_handle_at(tree, handle, O_PATH | O_CLOEXEC);
	link = descriptor_path(found);
	return found < 0 ? NULL : realpath(link, NULL);
}

void cgroup_list_attached(struct strings *paths)
{
	struct cgroup_ids confined = { 0 };
	AUTO_FREE char *own = NULL;
	struct error ignored;

	if (cgroup_path("", &own, &ignored) == 0)
		kernel_list_sandboxes(&confined);
	VEC_EACH (id, &confined) {
		AUTO_FREE char *path = cgroup_path_of(*id);

		if (path && !path_is_within(path, own))
			VEC_PUSH(paths, TAKE(path));
	}
	free(confined.items);
}

size_t cgroup_count_running(void)
{
	AUTO(strings_clear) struct strings paths = { 0 }, attached = { 0 };
	size_t count;

	cgroup_list_attached(&attached);
	count = attached.count;
	cgroup_list(&paths);
	VEC_EACH (path, &paths)
		count += !cgroup_is_empty(*path);
	return count;
}

int cgroup_kill_all(struct error *err)
{
	AUTO(strings_clear) struct strings paths = { 0 };
	int alive = 0;

	cgroup_list(&paths);
	cgroup_list_attached(&paths);
	VEC_EACH (path, &paths) {
		alive += !cgroup_is_empty(*path);
		if (cgroup_kill(*path, err) < 0)
			return -1;
	}
	return alive;
}

pid_t cgroup_fork(const char *path, uint64_t flags, struct error *err)
{
	return cgroup_fork_at(AT_FDCWD, path, flags, err);
}

pid_t cgroup_fork_at(int dir, const char *path, uint64_t flags, struct error *err)
{
	AUTO_CLOSE int cgroup = openat(dir, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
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

	/* A failed read must not count as empty, since an empty sandbox has its policy removed. */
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
	/*
	 * cgroup.kill opens only for writing, which no workload may do, so none can hold the lock.
	 */
	AUTO_FREE char *file = xasprintf("%s/cgroup.kill", path);
	AUTO_CLOSE int fd = open(file, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
		return fail_errno(err, "cannot lock %s", file);
	return TAKE_FD(fd);
}
