/*
 * A command's own terminal: a pseudo-terminal that is relayed to the caller's, which the workload
 * never holds.
 *
 * At first only output is relayed, and the caller's terminal keeps its modes. Its Ctrl-C then
 * reaches the caller's whole job, and a pager or a second run beside us works as usual. Once the
 * command reads from its terminal or changes its modes, we take the keyboard: the caller's
 * terminal goes raw, and every key is relayed until the command stops or ends.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <termios.h>

#include "base/error.h"
#include "run/relay.h"

/* How often to look whether the command wants the keyboard. */
#define TERMINAL_TICK_MS 50

struct terminal {
	int outer; /* the caller's, opened anew so as not to block; -1 if there is none */
	int master;
	int inner;     /* the command's end, also opened anew */
	bool is_input; /* the caller's terminal is our standard input */
	struct relay output, keys;
	struct termios inner_modes; /* as they were when we last did without the keyboard */

	bool has_keyboard, had_keyboard;
	struct termios outer_modes; /* from before we took it */
	uint64_t unread_since_ms;   /* when a typed line was first seen waiting, or 0 */
	bool suspend_typed;         /* the last keys included Ctrl-Z */
	bool verbatim;              /* the bytes in `output` must not be processed again */
	size_t echoed, echo_size;
	char echo[PIPE_BUF]; /* what the caller's terminal had echoed before we took it */
};

void terminal_init(struct terminal *terminal);
/* Makes a terminal like the one at `stream`. Returns the command's end, which belongs to `owner`.
 */
int terminal_open(struct terminal *terminal, int stream, uid_t owner, struct error *err);
/* Gives the caller's terminal its modes back, and hangs the command's up. */
void terminal_close(struct terminal *terminal);

/* Whether the caller's terminal is our controlling one, so that a shell can stop and resume us. */
bool terminal_has_job_control(const struct terminal *terminal);
/* Takes the keyboard if the command wants it. True if it does, but we are in the background. */
bool terminal_review(struct terminal *terminal);
void terminal_release_keyboard(struct terminal *terminal);
void terminal_copy_size(const struct terminal *terminal);

/* Steps of the two relays. The first returns false if the command has written nothing more. */
bool terminal_step_output(struct terminal *terminal);
void terminal_step_keys(struct terminal *terminal);
