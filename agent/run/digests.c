#include "run/digests.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"
#include "base/wait.h"

#define BYTE_BUDGET (4ull << 30)
/* Sparse files cost a workload nothing to make, but take as long as data to hash. */
#define HOLE_BUDGET (256ull << 20)
#define NOTICE_SECONDS 5
#define LIMIT_SECONDS 60

struct budget {
	uint64_t bytes, holes;
	struct wait wait;
};

static uint64_t holes_in(int fd, const struct stat *status)
{
	off_t first = lseek(fd, 0, SEEK_HOLE), stored = status->st_blocks * 512;

	lseek(fd, 0, SEEK_SET);
	/* Require a real hole, since a compressed file has few blocks too. */
	return first < status->st_size && stored < status->st_size ? status->st_size - stored : 0;
}

static int fill(const struct digest_wanted *file, const struct view *view, struct budget *budget,
		struct error *err)
{
	AUTO_CLOSE int fd = view_open(view, file->path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	AUTO_FREE char *hex = NULL;
	uint8_t digest[SHA256_SIZE];
	struct stat status;
	uint64_t holes;

	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(err, "cannot open it");
	holes = holes_in(fd, &status);
	if (holes > budget->holes)
		return fail(err, "a result covers at most 256M of holes in sparse files");
	if ((uint64_t)status.st_size > budget->bytes)
		return fail(err, "a result covers at most 4G");
	budget->holes -= holes;
	budget->bytes -= status.st_size;
	if (wait_check(&budget->wait, err) < 0 ||
	    open_file_digest_within(fd, "it", &budget->wait, digest, err) < 0)
		return -1;
	hex = text_hex(digest, sizeof(digest));
	json_object_set_new(file->item, "sha256", json_string(hex));
	return 0;
}

static int by_size(const void *left, const void *right)
{
	const struct digest_wanted *one = left, *other = right;

	return one->size == other->size  ? strcmp(one->path, other->path)
	       : one->size < other->size ? -1
					 : 1;
}

void digests_fill(struct digests *digests, const struct view *view)
{
	struct budget budget = { BYTE_BUDGET,
				 HOLE_BUDGET,
				 { .what = "the digests of the changed files",
				   .notice_seconds = NOTICE_SECONDS,
				   .limit_seconds = LIMIT_SECONDS } };
	struct error err;

	if (digests->count)
		qsort(digests->items, digests->count, sizeof(*digests->items), by_size);
	VEC_EACH (file, digests) {
		if (fill(file, view, &budget, &err) == 0)
			continue;
		if (!digests->missing++) {
			digests->why = err;
			error_prefix(&digests->why, "%.1000s", file->path);
		}
		if (wait_given_up(&err)) {
			digests->missing += digests->items + digests->count - file - 1;
			break;
		}
	}
}

void digests_clear(struct digests *digests)
{
	VEC_EACH (file, digests)
		free(file->path);
	free(digests->items);
}
