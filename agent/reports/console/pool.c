#include "reports/console/pool.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "reports/console/reply.h"
#include "reports/console/threads.h"

#define JOB_LIMIT 48

struct job {
	struct evhttp_request *request; /* only the loop touches it */
	answerer *answer;
	struct question question;
	uint64_t deadline_ms;
	int status;
	char *body;
	STAILQ_ENTRY(job) link;
};

STAILQ_HEAD(jobs, job);

struct pool {
	pthread_mutex_t lock;
	pthread_cond_t has_work;
	struct jobs waiting, done;
	int doorbell;
	size_t jobs; /* only the loop touches it */
};

struct answering {
	struct pool *pool;
	struct sources sources;
};

static struct job *first_of(struct jobs *jobs)
{
	struct job *job = STAILQ_FIRST(jobs);

	if (job)
		STAILQ_REMOVE_HEAD(jobs, link);
	return job;
}

static struct job *await_job(struct pool *pool)
{
	HOLD(&pool->lock);

	while (STAILQ_EMPTY(&pool->waiting))
		pthread_cond_wait(&pool->has_work, &pool->lock);
	return first_of(&pool->waiting);
}

static void hand_back(struct pool *pool, struct job *job)
{
	HOLD(&pool->lock);

	STAILQ_INSERT_TAIL(&pool->done, job, link);
	eventfd_write(pool->doorbell, 1);
}

static void *work(void *context)
{
	const struct answering *self = context;

	for (;;) {
		struct job *job = await_job(self->pool);
		AUTO(json_decref_auto) json_t *answer = NULL;

		/* A client that is past its deadline has been dropped. */
		if (monotonic_ms() < job->deadline_ms)
			job->status = job->answer(&self->sources, &job->question, &answer);
		job->body = json_line(answer);
		hand_back(self->pool, job);
	}
	return NULL;
}

static struct job *next_done(struct pool *pool)
{
	HOLD(&pool->lock);

	return first_of(&pool->done);
}

static void on_doorbell(evutil_socket_t doorbell, short what, void *context)
{
	struct pool *pool = context;
	eventfd_t rings;

	(void)what;
	eventfd_read(doorbell, &rings);
	for (struct job *job; (job = next_done(pool)); pool->jobs--) {
		reply_bytes(job->request, job->status, JSON_TYPE, job->body, strlen(job->body));
		question_clear(&job->question);
		free(job->body);
		free(job);
	}
}

int pool_start(struct event_base *loop, size_t threads, struct sources sources,
	       const char *index_path, struct pool **out, struct error *err)
{
	struct pool *pool = *out = xcalloc(1, sizeof(*pool));
	struct event *ringing;

	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->has_work, NULL);
	STAILQ_INIT(&pool->waiting);
	STAILQ_INIT(&pool->done);
	pool->doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (pool->doorbell < 0 ||
	    !(ringing = event_new(loop, pool->doorbell, EV_READ | EV_PERSIST, on_doorbell, pool)) ||
	    event_add(ringing, NULL) < 0)
		return fail_errno(err, "cannot set up the console's threads");
	while (threads--) {
		struct answering *self = xcalloc(1, sizeof(*self));

		*self = (struct answering){ pool, sources };
		self->sources.index = run_index_new(sources.state_dirs, index_path);
		if (thread_start(work, self, err) < 0)
			return -1;
	}
	return 0;
}

static void enqueue(struct pool *pool, struct job *job)
{
	HOLD(&pool->lock);

	STAILQ_INSERT_TAIL(&pool->waiting, job, link);
	pthread_cond_signal(&pool->has_work);
}

void pool_ask(struct pool *pool, struct evhttp_request *request, answerer *answer,
	      struct question question)
{
	struct job *job;

	if (pool->jobs == JOB_LIMIT) {
		reply_error(request, HTTP_SERVUNAVAIL, "too many questions wait; try again later");
		question_clear(&question);
		return;
	}
	job = xcalloc(1, sizeof(*job));
	*job = (struct job){ request, answer, question, monotonic_ms() + ANSWER_SECONDS * 1000ULL,
			     .status = HTTP_SERVUNAVAIL };
	pool->jobs++;
	enqueue(pool, job);
}
