/* The input is a writer's mark. Since it was not made here, it must never pass for this log's. */
#include <assert.h>
#include <stdlib.h>

#include "base/file.h"
#include "log/store/mark.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char path[] = "/dev/shm/bailiff-fuzz-XXXXXX";
	AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;
	AUTO_CLOSE int fd = -1;
	enum mark_finding finding;
	struct error err;

	if (!mkdtemp(path) || log_dir_open_path(path, &dir, &err) < 0)
		abort();
	fd = log_dir_create(&dir, ".writer", &err);
	if (write_all(fd, data, size) < 0)
		abort();
	finding = mark_read(&dir, "boot", UINT64_MAX);
	assert(finding == MARK_COPIED || finding == MARK_HOST_WENT_DOWN);
	unlinkat(dir.fd, ".writer", 0);
	rmdir(path);
	return 0;
}
