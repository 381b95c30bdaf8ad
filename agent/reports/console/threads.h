/* The console's threads, which last as long as the process. */
#pragma once

#include <errno.h>
#include <pthread.h>

#include "base/memory.h"

static inline int thread_start(void *(*run)(void *), void *context, struct error *err)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, run, context);
	return errno ? fail_errno(err, "cannot start a thread of the console's") : 0;
}

static inline void release_lock(pthread_mutex_t **lock)
{
	pthread_mutex_unlock(*lock);
}

/* Holds the lock until the end of the block. */
#define HOLD(lock)                                                                                 \
	AUTO(release_lock)                                                                         \
	__attribute__((unused)) pthread_mutex_t *held_ = (pthread_mutex_lock(lock), (lock))
