#include "log/query/kept_open.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/map.h"
#include "base/text.h"
#include "log/query/cursor.h"
#include "log/seal/checkpoint.h"

struct kept {
	int state_dir;
	int file; /* -1 if there was none */
};

static struct map kept_by_path;

static int open_kept(const char *path, int flags)
{
	const struct kept *kept = map_find_text(&kept_by_path, path);
	AUTO_FREE char *link = NULL;
	int fd;

	if (!kept)
		return open(path, flags | O_CLOEXEC, 0600);
	/* By name first, since the file may be new or replaced. */
	fd = openat(kept->state_dir, strrchr(path, '/') + 1, flags | O_CLOEXEC, 0600);
	if (fd >= 0 || errno != EACCES)
		return fd;
	/* A log that came later would never be seen here, so that must not pass for "none yet". */
	if (kept->file < 0) {
		errno = is(strrchr(path, '/'), "/log") ? EACCES : ENOENT;
		return -1;
	}
	link = descriptor_path(kept->file);
	return open(link, flags | O_CLOEXEC, 0600);
}

void state_dir_keep_open(const char *state_dir, struct group_ids *groups)
{
	static const char *const names[] = { "log", CURSOR_DIR, CHECKPOINT_FILE, PUBLIC_FILE,
					     RETIRED_FILE };
	int dir = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

	for (size_t i = 0; dir >= 0 && i < COUNT(names); i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", state_dir, names[i]);
		struct kept *kept = map_add_text(&kept_by_path, path, sizeof(*kept));
		struct stat status;

		*kept = (struct kept){ dir, openat(dir, names[i], O_PATH | O_CLOEXEC) };
		if (kept->file >= 0 && fstat(kept->file, &status) == 0 && S_ISDIR(status.st_mode))
			VEC_PUSH(groups, status.st_gid);
	}
	open_privileged = open_kept;
}
