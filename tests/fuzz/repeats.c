/* The input is the file of a killed agent's repeats. It may add only decisions of its sandbox. */
#include <assert.h>
#include <fcntl.h>
#include <ftw.h>

#include "base/file.h"
#include "workers/log/pending_repeats.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char state[] = "/tmp/bailiff-repeats-XXXXXX";
static struct log_writer *writer;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	return remove(path);
}

static void clean_up(void)
{
	log_writer_close(writer);
	nftw(state, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void set_up(void)
{
	Bailiff__SandboxStart start = BAILIFF__SANDBOX_START__INIT;
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	struct error err;

	event.start = &start;
	if (!mkdtemp(state) || log_writer_open(state_access_new(state), 0, &writer, &err) < 0 ||
	    atexit(clean_up))
		abort();
	event.sandbox_id = "a";
	if (log_append(writer, &event, &err) < 0)
		abort();
	event.sandbox_id = "b";
	if (log_append(writer, &event, &err) < 0)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int fd = -1;
	const struct live_sandbox *own, *other;
	struct error err;

	if (!writer)
		set_up();
	path = xasprintf("%s/repeats", state);
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (fd < 0 || write_all(fd, data, size) < 0)
		abort();
	pending_repeats_recover(path, "a", writer);
	own = log_live_next(writer, NULL);
	other = log_live_next(writer, own);
	assert(own == log_live_find(writer, "a") && other && !log_live_next(writer, other));
	assert(!other->totals.allowed && !other->totals.denied && !other->totals.would_deny);
	if (log_retain(writer, &(struct retention){ .bytes = 1 }, 0, &err) < 0)
		abort();
	return 0;
}
