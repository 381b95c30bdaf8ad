#include "log/store/mark.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"

#define MARK ".writer"
#define DRAFT MARK ".tmp"
#define MARK_LIMIT 512
#define CLOSED "closed"
/* A symlink to the boot's id, which earlier versions left if they did not close the log. */
#define IN_USE ".in-use"

/* Identifies a file. The machine's id is included because a cloned disk keeps its inodes. */
static char *identify(int dir, const char *name)
{
	AUTO_FREE char *machine = NULL;
	struct statx status = { 0 };
	struct error ignored;

	statx(dir, name, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &status);
	if (file_read(AT_FDCWD, "/etc/machine-id", MARK_LIMIT / 4, &machine, NULL, &ignored) < 0)
		machine = xstrdup("");
	return xasprintf("%llu:%lld.%09u:%.*s", status.stx_ino, status.stx_btime.tv_sec,
			 status.stx_btime.tv_nsec, (int)strspn(machine, "0123456789abcdef"),
			 machine);
}

int mark_write(const struct log_dir *dir, const char *boot_id, uint64_t signed_records,
	       bool durable, struct error *err)
{
	AUTO_CLOSE int fd = log_dir_create(dir, DRAFT, err);
	AUTO_FREE char *identity = NULL, *line = NULL;

	if (fd < 0)
		return -1;
	identity = identify(dir->fd, DRAFT);
	line = xasprintf("1 %s %s %" PRIu64 "\n", boot_id ? boot_id : CLOSED, identity,
			 signed_records);
	if (write_all(fd, line, strlen(line)) < 0 ||
	    (!durable && renameat(dir->fd, DRAFT, dir->fd, MARK) < 0)) {
		error_set_errno(err, "cannot write %s/" MARK, dir->path);
		unlinkat(dir->fd, DRAFT, 0);
		return -1;
	}
	if (durable && log_dir_publish(dir, fd, DRAFT, MARK, err) < 0)
		return -1;
	unlinkat(dir->fd, IN_USE, 0);
	return 0;
}

enum mark_finding mark_read(const struct log_dir *dir, const char *boot_id, uint64_t records)
{
	char boot[MARK_LIMIT + 1] = "", named[MARK_LIMIT + 1];
	AUTO_FREE char *line = NULL, *identity = identify(dir->fd, MARK);
	uint64_t signed_records;
	struct error err;

	if (readlinkat(dir->fd, IN_USE, boot, MARK_LIMIT) > 0 && strcmp(boot, boot_id) != 0)
		return MARK_HOST_WENT_DOWN;
	if (file_read(dir->fd, MARK, MARK_LIMIT, &line, NULL, &err) < 0)
		return err.code == ENOENT ? MARK_MISSING : MARK_COPIED;
	/* A crash of the host can leave the mark empty. */
	if (sscanf(line, "1 %512s %512s %" SCNu64, boot, named, &signed_records) != 3)
		return MARK_HOST_WENT_DOWN;
	if (strcmp(named, identity) != 0 || signed_records > records)
		return MARK_COPIED;
	return strcmp(boot, CLOSED) == 0 || strcmp(boot, boot_id) == 0 ? MARK_SOUND
								       : MARK_HOST_WENT_DOWN;
}
