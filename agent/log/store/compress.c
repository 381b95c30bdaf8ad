#include "log/store/compress.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <zstd.h>

#include "base/file.h"

#define DRAFT "compress.tmp"
#define CHUNK (128 << 10)
#define LEVEL 3

DEFINE_AUTO(ZSTD_CCtx, ZSTD_freeCCtx)

static int compress_stream(int from, int to, struct error *err)
{
	AUTO(ZSTD_freeCCtx_auto) ZSTD_CCtx *zstd = ZSTD_createCCtx();
	AUTO_FREE char *plain = xcalloc(CHUNK, 1), *packed = xcalloc(CHUNK, 1);
	ssize_t got;

	if (!zstd)
		return fail(err, "out of memory");
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, LEVEL);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
	do {
		ZSTD_inBuffer in = { plain, 0, 0 };
		size_t left;

		got = TEMP_FAILURE_RETRY(read(from, plain, CHUNK));
		if (got < 0)
			return fail_errno(err, "cannot read it");
		in.size = got;
		do {
			ZSTD_outBuffer out = { packed, CHUNK, 0 };

			left = ZSTD_compressStream2(zstd, &out, &in,
						    got ? ZSTD_e_continue : ZSTD_e_end);
			if (ZSTD_isError(left))
				return fail(err, "%s", ZSTD_getErrorName(left));
			if (write_all(to, packed, out.pos) < 0)
				return fail_errno(err, "cannot write " DRAFT);
		} while (got ? in.pos < in.size : left > 0);
	} while (got);
	return 0;
}

/* Readers prefer the plain file while it exists, so after a crash this is simply done again. */
static int compress_segment(const struct log_dir *dir, uint64_t number, struct error *err)
{
	char plain[SEGMENT_NAME_SIZE], packed[SEGMENT_NAME_SIZE];
	AUTO_CLOSE int from = openat(dir->fd, segment_name(number, false, plain),
				     O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	AUTO_CLOSE int to = -1;

	if (from < 0)
		return fail_errno(err, "cannot open %s/%s", dir->path, plain);
	to = log_dir_create(dir, DRAFT, err);
	if (to < 0 || compress_stream(from, to, err) < 0 ||
	    log_dir_publish(dir, to, DRAFT, segment_name(number, true, packed), err) < 0) {
		unlinkat(dir->fd, DRAFT, 0);
		return add_context(err, "cannot compress %s/%s", dir->path, plain);
	}
	if (unlinkat(dir->fd, plain, 0) < 0)
		return fail_errno(err, "cannot remove %s/%s", dir->path, plain);
	return 0;
}

static void *compress_closed(void *argument)
{
	const struct compressor *compressor = argument;
	struct segment_span span = { 0 };
	struct error err;

	do {
		if (log_dir_span(compressor->dir, span.first_plain + 1, compressor->last, &span,
				 &err) < 0) {
			error_print(&err);
			break;
		}
		if (span.first_plain &&
		    compress_segment(compressor->dir, span.first_plain, &err) < 0)
			error_print(&err);
	} while (span.first_plain && span.first_plain < compressor->last);
	return NULL;
}

void compressor_start(struct compressor *compressor, const struct log_dir *dir, uint64_t last)
{
	sigset_t all, before;

	compressor_wait(compressor);
	/*
	 * Otherwise glibc raises the threshold, and never returns the thread's megabytes to the
	 * kernel.
	 */
	mallopt(M_MMAP_THRESHOLD, 2 * CHUNK);
	compressor->dir = dir;
	compressor->last = last;
	/* Signals are for the thread that runs the event loop. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	compressor->running =
		pthread_create(&compressor->thread, NULL, compress_closed, compressor) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!compressor->running)
		compress_closed(compressor);
}

void compressor_wait(struct compressor *compressor)
{
	if (TAKE_AS(compressor->running, false))
		pthread_join(compressor->thread, NULL);
}
