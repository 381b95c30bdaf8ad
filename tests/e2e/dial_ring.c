/* dial_ring ADDRESS PORT [worker]: exits with the errno of a connect through io_uring. */
#include <arpa/inet.h>
#include <errno.h>
#include <linux/io_uring.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BROKEN 255

static void *map(int ring, off_t offset)
{
	void *memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, offset);

	if (memory == MAP_FAILED)
		exit(BROKEN);
	return memory;
}

int main(int argc, char **argv)
{
	struct sockaddr_in to = { AF_INET, htons(strtoul(argv[2], NULL, 10)),
				  .sin_addr = { htonl(strtoul(argv[1], NULL, 10)) } };
	struct io_uring_params layout = { 0 };
	int ring = syscall(SYS_io_uring_setup, 1, &layout);
	char *queues = map(ring, IORING_OFF_SQ_RING);

	*(struct io_uring_sqe *)map(ring, IORING_OFF_SQES) = (struct io_uring_sqe){
		.opcode = IORING_OP_CONNECT,
		.flags = argc > 3 ? IOSQE_ASYNC : 0,
		.fd = socket(AF_INET, SOCK_STREAM, 0),
		.addr = (unsigned long)&to,
		.off = sizeof(to),
	};
	__atomic_store_n((unsigned *)(queues + layout.sq_off.tail), 1, __ATOMIC_RELEASE);
	if (syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) != 1)
		return BROKEN;
	return -((struct io_uring_cqe *)(queues + layout.cq_off.cqes))->res;
}
