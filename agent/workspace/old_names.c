/*
 * The file is a series of hashes: one of each path, and after the last in a directory, one of that
 * directory's path with a slash at its end. So it is true wherever it is cut off.
 */
#include "workspace/old_names.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sodium/crypto_shorthash.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "base/file_time.h"
#include "base/text.h"
#include "workspace/changes.h"
#include "workspace/tree.h"

#define NAMES_FILE "names"
/* How many entries the start waits for. A directory's own "." and ".." count. */
#define FIRST_NAMES 256
#define NAME_LIMIT (4u << 20)

struct name_lister {
	pthread_t thread;
	sem_t may_start;
	atomic_bool stop;
	FILE *file;
	int real;
	const struct user *member;
	uint64_t began;
	bool exact_times;
	size_t seen, most;
	struct strings queue; /* the directories, nearest to the top first */
};

static uint64_t hash_of(const char *path)
{
	static const unsigned char key[crypto_shorthash_KEYBYTES];
	uint64_t hash;

	crypto_shorthash((unsigned char *)&hash, (const unsigned char *)path, strlen(path), key);
	return hash;
}

static uint64_t hash_of_whole(const char *directory)
{
	AUTO_FREE char *path = xasprintf("%s/", directory);

	return hash_of(path);
}

/* A failed write ends the list, which must have no gap. */
static void note(struct name_lister *lister, uint64_t hash)
{
	if (!ferror(lister->file))
		fwrite(&hash, sizeof(hash), 1, lister->file);
}

static void let_start(struct name_lister *lister)
{
	fflush(lister->file);
	sem_post(&lister->may_start);
}

static bool is_untouched(const struct name_lister *lister, int dir)
{
	struct error ignored;
	struct stamp stamp;

	return stamp_take(dir, ".", &stamp, &ignored) == 0 &&
	       file_time_latest(stamp.changed, lister->exact_times) <= lister->began;
}

static void list_directory(struct name_lister *lister, const char *path)
{
	int fd = tree_open(lister->real, path, O_RDONLY | O_DIRECTORY);
	AUTO(closedir_auto) DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	struct dirent *entry;

	if (!dir)
		return;
	while (errno = 0, (entry = readdir(dir))) {
		AUTO_FREE char *inner = tree_join(path, entry->d_name);

		if (lister->stop || lister->seen == lister->most)
			return;
		if (++lister->seen == FIRST_NAMES)
			let_start(lister);
		if (is(entry->d_name, ".") || is(entry->d_name, ".."))
			continue;
		note(lister, hash_of(inner));
		if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
			VEC_PUSH(&lister->queue, TAKE(inner));
	}
	/* What was removed before the workload started, it cannot have replaced. */
	if (!errno && (lister->seen < FIRST_NAMES || is_untouched(lister, fd)))
		note(lister, hash_of_whole(path));
}

static void *list_all(void *context)
{
	struct name_lister *lister = context;

	if (lister->member)
		user_take_file_rights(lister->member);
	strings_add(&lister->queue, ".");
	for (size_t i = 0; i < lister->queue.count && !lister->stop; i++) {
		AUTO_FREE char *path = TAKE(lister->queue.items[i]);

		list_directory(lister, path);
	}
	strings_clear(&lister->queue);
	let_start(lister);
	return NULL;
}

int name_lister_start(const struct layer *layer, struct name_lister **out, struct error *err)
{
	AUTO_FREE struct name_lister *lister = xcalloc(1, sizeof(*lister));
	AUTO_FREE char *path = xasprintf("%s/" NAMES_FILE, layer->path);
	AUTO_CLOSE int real = open_as(layer->member, layer->directory, O_PATH | O_DIRECTORY);
	AUTO(fclose_auto) FILE *file = real < 0 ? NULL : fopen(path, "wxe");

	if (!file)
		return fail_errno(err, "cannot note the names in %s", layer->directory);
	lister->file = file;
	lister->real = real;
	lister->member = layer->member;
	/* A member's file stays far smaller than its layer, which is all that is counted. */
	lister->most = layer->member ? MIN(NAME_LIMIT, layer->record->disk_limit / 64) : NAME_LIMIT;
	lister->began = layer->record->began;
	lister->exact_times = open_file_times_are_exact(real);
	sem_init(&lister->may_start, 0, 0);
	errno = pthread_create(&lister->thread, NULL, list_all, lister);
	if (errno)
		return fail_errno(err, "cannot start a thread");
	TEMP_FAILURE_RETRY(sem_wait(&lister->may_start));
	file = NULL;
	real = -1;
	*out = TAKE(lister);
	return 0;
}

void name_lister_stop(struct name_lister *lister)
{
	if (!lister)
		return;
	lister->stop = true;
	pthread_join(lister->thread, NULL);
	fclose(lister->file);
	close(lister->real);
	free(lister);
}

static int by_value(const void *left, const void *right)
{
	const uint64_t *one = left, *other = right;

	return (*one > *other) - (*one < *other);
}

void old_names_load(const struct layer *layer, struct old_names *out)
{
	struct error ignored;
	char *bytes;
	size_t size;

	*out = (struct old_names){ 0 };
	if (file_read(layer->dir, NAMES_FILE, sizeof(uint64_t) * NAME_LIMIT, &bytes, &size,
		      &ignored) < 0)
		return;
	*out = (struct old_names){ (uint64_t *)bytes, size / sizeof(uint64_t) };
	qsort(out->hashes, out->count, sizeof(uint64_t), by_value);
}

void old_names_remove(const struct layer *layer)
{
	unlinkat(layer->dir, NAMES_FILE, 0);
}

static bool have(const struct old_names *names, uint64_t hash)
{
	return names->count && bsearch(&hash, names->hashes, names->count, sizeof(hash), by_value);
}

bool old_names_have(const struct old_names *names, const char *path)
{
	return have(names, hash_of(path));
}

bool old_names_cover(const struct old_names *names, const char *directory)
{
	return have(names, hash_of_whole(directory));
}
