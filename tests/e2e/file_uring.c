/*
 * file_uring HOW OPERATION: acts on "file" or "new" through io_uring, and exits with the errno.
 *
 * HOW is inline, worker (on one of the ring's threads), polling (on its submission thread), or
 * earlier (with credentials that the ring kept from before a capability was given up).
 */
#include <err.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/io_uring.h>
#include <sched.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BROKEN 255

static long must(long result, const char *what)
{
	if (result == -1)
		err(BROKEN, "%s", what);
	return result;
}

static struct io_uring_sqe request_for(const char *name)
{
	const uintptr_t file = (uintptr_t) "file", new = (uintptr_t) "new";
	const struct {
		const char *name;
		struct io_uring_sqe request;
	} known[] = {
		{ "read", { .opcode = IORING_OP_OPENAT, .addr = file } },
		{ "write", { .opcode = IORING_OP_OPENAT, .addr = file, .open_flags = O_WRONLY } },
		{ "create", { .opcode = IORING_OP_OPENAT, .addr = new, .open_flags = O_CREAT } },
		{ "mkdir", { .opcode = IORING_OP_MKDIRAT, .addr = new, .len = 0755 } },
		{ "unlink", { .opcode = IORING_OP_UNLINKAT, .addr = file } },
		{ "rename",
		  { .opcode = IORING_OP_RENAMEAT, .addr = file, .len = AT_FDCWD, .addr2 = new } },
		{ "link",
		  { .opcode = IORING_OP_LINKAT, .addr = file, .len = AT_FDCWD, .addr2 = new } },
		{ "setxattr",
		  { .opcode = IORING_OP_SETXATTR, .addr = (uintptr_t) "user.new", .addr3 = file } },
	};

	for (size_t i = 0; i < sizeof(known) / sizeof(*known); i++)
		if (strcmp(known[i].name, name) == 0)
			return known[i].request;
	errx(BROKEN, "unknown operation %s", name);
}

/* A new user namespace is the one way for a bounding set to grow. */
static int keep_credentials(int ring)
{
	int id;

	must(unshare(CLONE_NEWUSER), "unshare");
	id = must(syscall(SYS_io_uring_register, ring, IORING_REGISTER_PERSONALITY, NULL, 0),
		  "io_uring_register");
	must(prctl(PR_CAPBSET_DROP, CAP_MAC_OVERRIDE), "prctl");
	return id;
}

static void *map(int ring, off_t part)
{
	void *memory = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, ring, part);

	must((long)memory, "mmap");
	return memory;
}

int main(int argc, char **argv)
{
	struct io_uring_params params = { 0 };
	struct io_uring_sqe *request;
	char *queues;
	int ring, result;

	if (argc != 3)
		errx(BROKEN, "usage: file_uring HOW OPERATION");
	if (strcmp(argv[1], "polling") == 0)
		params.flags = IORING_SETUP_SQPOLL;
	ring = must(syscall(SYS_io_uring_setup, 1, &params), "io_uring_setup");
	queues = map(ring, IORING_OFF_SQ_RING);
	request = map(ring, IORING_OFF_SQES);
	*request = request_for(argv[2]);
	request->fd = AT_FDCWD;
	if (strcmp(argv[1], "worker") == 0)
		request->flags = IOSQE_ASYNC;
	if (strcmp(argv[1], "earlier") == 0)
		request->personality = keep_credentials(ring);
	__atomic_store_n((unsigned *)(queues + params.sq_off.tail), 1, __ATOMIC_RELEASE);
	must(syscall(SYS_io_uring_enter, ring, 1, 1,
		     IORING_ENTER_GETEVENTS | IORING_ENTER_SQ_WAKEUP, NULL, 0),
	     "io_uring_enter");
	result = ((struct io_uring_cqe *)(queues + params.cq_off.cqes))->res;
	return result < 0 ? -result : 0;
}
