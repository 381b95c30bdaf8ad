/* A command's standard streams, on the caller's side: which it gets as they are, and which relayed.
 */
#pragma once

#include "bpf/include/abi.h"
#include "run/terminal.h"

enum streams_use {
	STREAMS_NONE,   /* it gets /dev/null */
	STREAMS_DIRECT, /* for `run`: only a terminal is relayed */
	/*
	 * For `exec`: pipes and sockets are relayed too. Otherwise a process that stays in the
	 * background would hold them, and the caller would wait for their end for ever.
	 */
	STREAMS_RELAYED,
};

#define STREAMS_POLL_COUNT (STREAM_COUNT + 2)

struct streams {
	int given[STREAM_COUNT]; /* the command's ends, until they are handed over */
	int given_terminal;      /* or -1 */
	struct relay relays[STREAM_COUNT];
	struct terminal terminal;
};

void streams_init(struct streams *streams);
int streams_open(struct streams *streams, enum streams_use use, uid_t owner, struct error *err);
/* Closes our copies of the command's ends. */
void streams_handed_over(struct streams *streams);
void streams_close(struct streams *streams);

/* Fills in STREAMS_POLL_COUNT entries for poll(), which streams_step() then acts on. */
void streams_wait(const struct streams *streams, struct pollfd *fds);
void streams_step(struct streams *streams, const struct pollfd *fds);

/*
 * For when the command has ended: stops its input, and relays the output that it has left. Returns
 * false if the deadline, which may be 0, or a signal came before the caller had taken all of that.
 */
bool streams_flush(struct streams *streams, uint64_t deadline_ms);
/* Lists the descriptors from which later output would come, and returns how many. */
size_t streams_outputs(const struct streams *streams, int *fds);
