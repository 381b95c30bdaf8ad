#include "workers/state_opener.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/capability.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "log/query/cursor.h"
#include "log/seal/checkpoint.h"
#include "workers/channel.h"
#include "workers/filter.h"

DEFINE_AUTO(struct _cap_struct, cap_free)

static const char *const names[] = { "log", CURSOR_DIR, CHECKPOINT_FILE, PUBLIC_FILE,
				     RETIRED_FILE };

/* Each state directory has its own, so that a disk that hangs holds up no other. */
struct opener {
	char *paths[COUNT(names)]; /* a request is a place in this list */
	int channel;
	pthread_mutex_t turn;
};

static struct opener *openers;
static size_t opener_count;

static int find(const char *state_dir, const char *name, struct error *err)
{
	AUTO_CLOSE int dir = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat status;
	int fd = -1;

	/* Another user's link could lead into any of root's directories. */
	if (dir >= 0 && fstat(dir, &status) == 0)
		fd = openat(dir, name, O_PATH | O_CLOEXEC | (status.st_uid ? O_NOFOLLOW : 0));
	return fd < 0 ? fail_errno(err, "cannot find %s", name) : fd;
}

static int keep_only_searching(struct error *err)
{
	AUTO(cap_free_auto) cap_t held = cap_get_proc(), kept = cap_init();
	cap_value_t search = CAP_DAC_READ_SEARCH;
	cap_flag_value_t has;

	if (cap_get_flag(held, search, CAP_PERMITTED, &has) < 0 ||
	    cap_set_flag(kept, CAP_PERMITTED, 1, &search, has) < 0 ||
	    cap_set_flag(kept, CAP_EFFECTIVE, 1, &search, has) < 0 || cap_set_proc(kept) < 0)
		return fail_errno(err, "cannot give up capabilities");
	return filter_reader_calls(err);
}

/* It ends when the reader does. */
static _Noreturn void be_opener(const char *state_dir, int channel)
{
	Bailiff__Reply reply = BAILIFF__REPLY__INIT;
	struct error err;
	size_t place;

	if (dup2(channel, STDIN_FILENO) < 0 || close_range(STDOUT_FILENO, ~0u, 0) < 0 ||
	    keep_only_searching(&err) < 0)
		_exit(1);
	while (read(STDIN_FILENO, &place, sizeof(place)) == sizeof(place) && place < COUNT(names)) {
		AUTO_CLOSE int fd = find(state_dir, names[place], &err);

		channel_reply(STDIN_FILENO, &reply, fd, fd < 0 ? &err : NULL);
	}
	_exit(0);
}

static int ask(struct opener *opener, size_t place)
{
	struct error err = { .code = ECONNRESET };
	int fd = -1;

	pthread_mutex_lock(&opener->turn);
	if (write_all(opener->channel, &place, sizeof(place)) == 0)
		channel_await(opener->channel, NULL, &fd, &err);
	pthread_mutex_unlock(&opener->turn);
	errno = err.code;
	return fd;
}

static int open_with_help(const char *path, int flags)
{
	int fd = open(path, flags | O_CLOEXEC, 0600);

	if (fd >= 0 || errno != EACCES)
		return fd;
	for (struct opener *opener = openers; opener < openers + opener_count; opener++)
		for (size_t place = 0; place < COUNT(names); place++)
			if (is(opener->paths[place], path)) {
				AUTO_CLOSE int found = ask(opener, place);
				AUTO_FREE char *link = found < 0 ? NULL : descriptor_path(found);

				return link ? open(link, flags | O_CLOEXEC, 0600) : -1;
			}
	return -1;
}

static int start_one(struct opener *opener, const char *state_dir, struct error *err)
{
	AUTO_CLOSE int theirs = -1;
	int pair[2];
	pid_t child;

	for (size_t i = 0; i < COUNT(names); i++)
		opener->paths[i] = xasprintf("%s/%s", state_dir, names[i]);
	pthread_mutex_init(&opener->turn, NULL);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(err, "cannot make a socket pair");
	opener->channel = pair[0];
	theirs = pair[1];
	child = fork();
	if (child < 0)
		return fail_errno(err, "cannot start a process to find the logs");
	if (child == 0)
		be_opener(state_dir, theirs);
	return 0;
}

int state_opener_start(const struct strings *state_dirs, struct error *err)
{
	openers = xcalloc(state_dirs->count, sizeof(*openers));
	VEC_EACH (state_dir, state_dirs)
		if (start_one(&openers[opener_count++], *state_dir, err) < 0)
			return -1;
	open_privileged = open_with_help;
	return 0;
}
