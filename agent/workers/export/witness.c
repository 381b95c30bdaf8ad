#include "workers/export/witness.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "log/query/cosigned.h"
#include "log/query/extension.h"
#include "workers/export/http.h"
#include "workers/export/link.h"

/* The log is read this often whether or not the witness answers, to stay ahead of retention. */
#define READ_EVERY_MS 1000
#define SIZE_DIGITS 18
#define ANSWER_LIMIT (64 << 10)

/* An error with this code means that the witness has seen a log which this one does not continue.
 */
#define CONFLICT EXDEV

struct witness {
	const struct witness_settings *settings;
	const struct exporter_place *place;
	pthread_t thread;
	struct http *http;
	struct extension *extension;
	uint64_t known;                /* the size that the witness is thought to have */
	char log_id[LOG_ID_LIMIT + 1]; /* of the checkpoint that it last signed */
	uint64_t due_ms;
	/* The thread works on `own`, and shows it to others as `shown`. */
	struct witness_status own, shown;
	pthread_mutex_t lock;
};

static void show(struct witness *witness)
{
	pthread_mutex_lock(&witness->lock);
	witness->shown = witness->own;
	pthread_mutex_unlock(&witness->lock);
}

struct witness_status witness_status(struct witness *witness)
{
	struct witness_status status;

	pthread_mutex_lock(&witness->lock);
	status = witness->shown;
	pthread_mutex_unlock(&witness->lock);
	return status;
}

static void start_from(struct witness *witness, uint64_t size)
{
	extension_close_auto(&witness->extension);
	witness->extension = NULL;
	witness->known = size;
}

static int catch_up(struct witness *witness, struct error *err)
{
	if ((witness->extension || extension_open(witness->place->state_dir, witness->known,
						  &witness->extension, err) == 0) &&
	    extension_read(witness->extension, err) == 0)
		return 0;
	start_from(witness, 0);
	return -1;
}

static int conflict(const struct extension *extension, struct error *err)
{
	error_set(err, CONFLICT,
		  "it has signed %" PRIu64 " records of this log, and the log does not continue "
		  "those: it was rewritten or rolled back",
		  extension->from);
	return -1;
}

static int keep(struct witness *witness, const char *answer, struct error *err)
{
	const struct checkpoint *latest = &witness->extension->latest;
	const struct witness_key *key = &witness->settings->key;
	uint64_t seconds;
	AUTO_FREE char *line = cosignature_find(latest, answer, key, &seconds), *note = NULL;

	if (!line)
		return fail(err, "its answer has no valid cosignature by the key in the settings");
	note = xasprintf("%s%s", latest->note, line);
	if (cosigned_save(witness->place->cursor_dir, key, note, err) < 0)
		return -1;
	witness->own.cosigned = latest->size;
	memcpy(witness->log_id, latest->log_id, sizeof(witness->log_id));
	start_from(witness, latest->size);
	return 0;
}

/* Returns 1 if the witness has told of another size, from which to try again. */
static int take_answer(struct witness *witness, long status, const char *answer, struct error *err)
{
	const struct extension *extension = witness->extension;
	size_t digits = strspn(answer, "0123456789");
	bool sized = digits && digits <= SIZE_DIGITS && is(answer + digits, "\n");

	if (status == 200)
		return keep(witness, answer, err);
	if (status == 409 && sized && strtoull(answer, NULL, 10) != extension->from) {
		start_from(witness, strtoull(answer, NULL, 10));
		return 1;
	}
	if (status == 409 || status == 422)
		return conflict(extension, err);
	if (status == 403 || status == 404)
		return fail(err,
			    "it does not know the log " CHECKPOINT_ORIGIN "%s or its key (status "
			    "%ld); give its operator the `verifier_key` of `bailiff verify --json`",
			    extension->latest.log_id, status);
	return fail(err, "it answered with status %ld", status);
}

static int submit(struct witness *witness, struct error *err)
{
	const struct extension *extension = witness->extension;
	AUTO_FREE char *proof = extension_proof(extension), *body = NULL, *answer = NULL;
	struct http_response response = { 0 };
	int result;

	if (!proof) {
		conflict(extension, err);
		start_from(witness, 0);
		return -1;
	}
	if (!extension->latest.note)
		return fail(err, "the log has no checkpoint yet");
	if (!witness->http && http_open(&witness->settings->post, &witness->http, err) < 0)
		return -1;
	body = xasprintf("old %" PRIu64 "\n%s\n%s", extension->from, proof, extension->latest.note);
	result = http_post(witness->http, body, strlen(body), NULL, &response, err);
	answer = xmemdup(response.body, MIN(response.size, ANSWER_LIMIT));
	free(response.body);
	return result < 0 ? -1 : take_answer(witness, response.status, answer, err);
}

static int have_cosigned(struct witness *witness, struct error *err)
{
	int result = submit(witness, err);

	if (result > 0)
		result = catch_up(witness, err) < 0 ? -1 : submit(witness, err);
	return result > 0 ? fail(err, "another process is giving it this log's checkpoints")
			  : result;
}

/* The log gets a notice at the first of a run of failures, and when a conflict first shows. */
static void note_failure(struct witness *witness, const struct error *err)
{
	struct witness_status *own = &witness->own;
	AUTO_FREE char *subject = xasprintf("witness %s", own->name);

	if (!own->failing_since || (err->code == CONFLICT && !own->conflict))
		link_notice(witness->place->link, ACTION_EXPORT_FAILED, subject, 0, err->text);
	own->failing_since = own->failing_since ?: time_now_ns();
	own->conflict |= err->code == CONFLICT;
	own->failures++;
}

static bool has_news(const struct witness *witness)
{
	const struct checkpoint *latest = &witness->extension->latest;

	return latest->note &&
	       (latest->size != witness->own.cosigned || !is(latest->log_id, witness->log_id));
}

static void step(struct witness *witness, bool finishing)
{
	struct witness_status *own = &witness->own;
	bool due = monotonic_ms() >= witness->due_ms || (finishing && !own->failing_since);
	struct error err;
	int result = catch_up(witness, &err);

	own->behind = result < 0 || has_news(witness);
	if (!own->behind || !due)
		return;
	if (result < 0 || have_cosigned(witness, &err) < 0) {
		note_failure(witness, &err);
	} else {
		own->failing_since = 0;
		own->conflict = own->behind = false;
	}
	witness->due_ms = monotonic_ms() + witness->settings->interval_ms;
}

static void *run(void *context)
{
	struct witness *witness = context;
	struct pollfd finish = { witness->place->finish, POLLIN, 0 };

	for (bool finishing = poll(&finish, 1, 0) > 0; !witness->own.ended;) {
		step(witness, finishing);
		witness->own.ended = finishing;
		show(witness);
		finishing = poll(&finish, 1, READ_EVERY_MS) > 0;
	}
	return NULL;
}

int witness_start(const struct witness_settings *settings, const struct exporter_place *place,
		  struct witness **out, struct error *err)
{
	AUTO_FREE struct witness *witness = xcalloc(1, sizeof(*witness));

	*witness = (struct witness){ .settings = settings,
				     .place = place,
				     .own = { .name = settings->key.name, .behind = true },
				     .lock = PTHREAD_MUTEX_INITIALIZER };
	show(witness);
	errno = pthread_create(&witness->thread, NULL, run, witness);
	if (errno)
		return fail_errno(err, "cannot start a thread for the witness %s",
				  witness->own.name);
	*out = TAKE(witness);
	return 0;
}

void witness_free(struct witness *witness)
{
	pthread_join(witness->thread, NULL);
	http_close(witness->http);
	extension_close_auto(&witness->extension);
	free(witness);
}
