/*
 * The socket between the agent and its export worker. Each message is a letter, and for a notice
 * an Event after it. When the agent's end closes, the worker sends what it can and leaves.
 */
#pragma once

#include <stdint.h>

#include "event/actions.h"

#define LINK_MESSAGE_LIMIT 8192
/* How long the exporters may go on after the agent's end closes. */
#define LINK_DRAIN_MS 3000

enum link_message {
	/* From the agent, each second. */
	LINK_LOG_WRITABLE = 'w',
	LINK_LOG_FAILING = 'f',
	/* To the agent. */
	LINK_CAUGHT_UP = 'c',
	LINK_BEHIND = 'b',
	LINK_NOTICE = 'n',
};

/*
 * Prints a notice about `subject`, and hands it to the agent for the log unless `link` is -1.
 */
void link_notice(int link, enum action action, const char *subject, uint64_t count,
		 const char *detail);
