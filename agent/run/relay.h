/* Copies bytes from one descriptor to another, a step at a time, for a caller that polls. */
#pragma once

#include <limits.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/types.h>

/* It owns both descriptors, and closes both when either side ends. */
struct relay {
	int from, to;
	/*
	 * If not 0, the type of `from`, such as S_IFIFO. Bytes then leave it only once they have
	 * been read from the pipe `to`. What the command does not read stays for whoever reads
	 * next, as if it had had `from` itself.
	 */
	mode_t lends;
	size_t left;          /* how much more it may read */
	size_t sent, size;    /* of `bytes`, or of what is on loan */
	char bytes[PIPE_BUF]; /* a write of this much cannot block once poll() has allowed it */
};

void relay_init(struct relay *relay, int from, int to);
void relay_close(struct relay *relay);

static inline bool relay_is_open(const struct relay *relay)
{
	return relay->from >= 0;
}

static inline bool relay_has_bytes(const struct relay *relay)
{
	return relay->sent < relay->size;
}

/* What the relay waits for. */
struct pollfd relay_wait(const struct relay *relay);
/* Call it once that has happened. */
void relay_step(struct relay *relay, short revents);
/* The two halves of a step, for a caller that changes the bytes. The first reads at most `most`. */
bool relay_fill(struct relay *relay, size_t most);
void relay_send(struct relay *relay);
