/*
 * Bounded waits for commands. A wait prints what it is for when it grows long, and ends when a
 * signal asks the command to exit, even if that signal is blocked.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* How long to wait for a process that a signal has stopped. */
#define WAIT_STOPPED_SECONDS 30

/* Start with the first four set, and the rest zero. */
struct wait {
	const char *what;                       /* follows "waiting for" */
	pid_t pid;                              /* the process that has to act, or 0 */
	unsigned notice_seconds, limit_seconds; /* a limit of 0 means none */

	uint64_t began_ms, checked_ms, running_ms, signalled_ms;
	bool told;
};

/* Call it often. It fails with ETIMEDOUT past the bound, and with EINTR for a signal. */
int wait_check(struct wait *wait, struct error *err);
/* Returns once `fd` has one of poll()'s `events` or, if it is -1, after a pause. */
int wait_for_fd(struct wait *wait, int fd, short events, struct error *err);
/* Whether `err` says that a wait was given up. */
bool wait_given_up(const struct error *err);
/* Sets a function that every wait calls a few times a second. NULL removes it. */
void wait_set_duty(void (*duty)(void *context), void *context);

/* Whether the signal is one that asks a command to end. */
bool signal_is_ending(int number);
/* Returns a signal that asks us to end and is pending but blocked, or 0. */
int signal_pending_ending(void);
/* Discards the pending ending signals and unblocks them, so that the next one ends the process. */
void signal_unblock_ending(void);
