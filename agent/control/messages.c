#include "control/messages.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

/* The file is in /run, so that a full disk cannot silence it. That is memory, so keep it small. */
#define SIZE_LIMIT (1 << 20)

int messages_open(struct error *err)
{
	int fd = open(MESSAGES_FILE, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	return fd < 0 ? fail_errno(err, "cannot write " MESSAGES_FILE) : fd;
}

/* Copied and not renamed, since the workers have it open too. */
void messages_trim(void)
{
	AUTO_CLOSE int old = -1;
	struct stat status;

	if (fstat(STDERR_FILENO, &status) < 0 || status.st_size < SIZE_LIMIT)
		return;
	old = open(MESSAGES_FILE ".old", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	sendfile(old, STDERR_FILENO, &(off_t){ status.st_size - SIZE_LIMIT }, SIZE_LIMIT);
	if (ftruncate(STDERR_FILENO, 0) < 0)
		warn("cannot shorten " MESSAGES_FILE);
}
