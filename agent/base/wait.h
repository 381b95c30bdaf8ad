/*
 * A command's waits. Each has a bound, says what it is for when it grows long, and ends when a
 * signal asks the command to end, even while that signal is blocked.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* How long a process that a signal has stopped is waited for. */
#define WAIT_STOPPED_SECONDS 30

/* Start with the first four set, and the rest zero. */
struct wait {
	const char *what;                       /* follows "waiting for" */
	pid_t pid;                              /* the process that has to act, or 0 */
	unsigned notice_seconds, limit_seconds; /* a limit of 0 is none, for work that has an end */

	uint64_t began_ms, checked_ms, running_ms, signalled_ms;
	bool told;
};

/* Call it often. It fails with ETIMEDOUT past the bound, and with EINTR for a signal. */
int wait_check(struct wait *wait, struct error *err);
/* Returns once `fd` has one of poll()'s `events` or, if it is -1, after a pause. */
int wait_for_fd(struct wait *wait, int fd, short events, struct error *err);
/* Whether `err` says that a wait was given up. */
bool wait_given_up(const struct error *err);
/* Has every wait call `duty` a few times a second, or none if it is NULL. */
void wait_set_duty(void (*duty)(void *context), void *context);

/* Whether the signal is one that asks a command to end. */
bool signal_is_ending(int number);
/* Such a signal that is blocked and waiting, or 0. */
int signal_pending_ending(void);
/* Forgets those that are waiting, and lets the next one end the process. */
void signal_unblock_ending(void);
