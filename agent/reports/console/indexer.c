#include "reports/console/indexer.h"

#include "base/clock.h"
#include "reports/console/threads.h"
#include "reports/index/index.h"

#define PAUSE_US 100000
#define RETRY_SECONDS 2
#define BEHIND_MS 3000

struct indexer {
	struct run_index *index;
	pthread_mutex_t lock;
	uint64_t current_ms; /* when it was last up to date, or 0 */
	int percent;
	struct error fault;
};

static void note(struct indexer *indexer, int result, const struct error *err)
{
	HOLD(&indexer->lock);

	indexer->fault = result < 0 ? *err : (struct error){ 0 };
	indexer->percent = run_index_percent(indexer->index);
	if (result <= 0)
		indexer->current_ms = result ? 0 : monotonic_ms();
}

static void *keep_up(void *context)
{
	struct indexer *indexer = context;

	for (;;) {
		struct error err;
		int result = run_index_update(indexer->index, &err);

		note(indexer, result, &err);
		if (result < 0)
			sleep(RETRY_SECONDS);
		else if (result == 0)
			usleep(PAUSE_US);
	}
	return NULL;
}

int indexer_start(const struct strings *state_dirs, const char *path, struct indexer **out,
		  struct error *err)
{
	struct indexer *indexer = *out = xcalloc(1, sizeof(*indexer));

	indexer->index = run_index_new(state_dirs, path);
	pthread_mutex_init(&indexer->lock, NULL);
	return thread_start(keep_up, indexer, err);
}

struct indexing indexer_progress(struct indexer *indexer)
{
	HOLD(&indexer->lock);

	return (struct indexing){ .ready = indexer->current_ms != 0,
				  .behind = monotonic_ms() > indexer->current_ms + BEHIND_MS,
				  .percent = indexer->percent,
				  .fault = indexer->fault };
}
