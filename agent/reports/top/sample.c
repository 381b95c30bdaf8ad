/* The part of the board that does not come from the log. */
#include <fcntl.h>
#include <glob.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "host/cgroup.h"
#include "log/query/lookup.h"
#include "reports/top/board.h"

#define PROCS_SIZE_LIMIT (1 << 20)

static uint64_t resident_bytes(const char *pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%s/statm", pid);
	AUTO_FREE char *text = NULL;
	struct error ignored;

	if (file_read(AT_FDCWD, path, 256, &text, NULL, &ignored) < 0)
		return 0;
	return strtoull(text + strcspn(text, " "), NULL, 10) * getpagesize();
}

/* Sums the processes' resident memory, for a cgroup that has no memory controller. */
static uint64_t add_up_memory(const char *cgroup)
{
	AUTO_FREE char *procs = xasprintf("%s/cgroup.procs", cgroup);
	AUTO_FREE char *pattern = xasprintf("%s/*/", cgroup);
	AUTO_FREE char *text = NULL;
	struct error ignored;
	uint64_t sum = 0;
	glob_t children;

	if (file_read(AT_FDCWD, procs, PROCS_SIZE_LIMIT, &text, NULL, &ignored) < 0)
		return 0;
	for (char *rest = text, *pid; (pid = strsep(&rest, "\n")) && *pid;)
		sum += resident_bytes(pid);
	if (glob(pattern, GLOB_NOESCAPE | GLOB_NOSORT | GLOB_ONLYDIR, NULL, &children) != 0)
		return sum;
	/* Skip names with wildcards, which a workload may choose and glob() would expand. */
	for (size_t i = 0; i < children.gl_pathc; i++)
		if (!strpbrk(children.gl_pathv[i], "*?["))
			sum += add_up_memory(children.gl_pathv[i]);
	globfree(&children);
	return sum;
}

static void sample_row(struct row *row)
{
	uint64_t cpu_us, memory, now_ms = monotonic_ms();
	struct statfs filesystem;

	/* Check that it is a cgroup here, since the log may be a copy from another host. */
	if (row->ended || statfs(row->cgroup, &filesystem) < 0 ||
	    filesystem.f_type != CGROUP2_SUPER_MAGIC ||
	    !cgroup_read_number(row->cgroup, "cpu.stat", "usage_usec", &cpu_us)) {
		row->cpu_percent = row->memory = -1;
		return;
	}
	if (row->sampled_ms && now_ms > row->sampled_ms && cpu_us >= row->cpu_us)
		row->cpu_percent =
			(int64_t)((cpu_us - row->cpu_us) / 10 / (now_ms - row->sampled_ms));
	row->cpu_us = cpu_us;
	row->sampled_ms = now_ms;
	if (!cgroup_read_number(row->cgroup, "memory.current", NULL, &memory))
		memory = add_up_memory(row->cgroup);
	row->memory = (int64_t)memory;
}

void board_sample(struct board *board)
{
	const char *state_dir = board->host_status.follower->state_dir;
	struct error ignored;

	VEC_EACH (row, &board->rows)
		sample_row(*row);
	board->agent = log_find_writer(state_dir);
	outlets_load(state_dir, &board->outlets, &ignored);
	host_status_disk(&board->host_status, &board->disk_available, &board->disk_size);
}
