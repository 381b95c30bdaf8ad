/*
 * A probe's processes. The outsider stays outside the sandbox. The prober makes each call outside,
 * to show that it can work, and is then moved into the cgroup to make it again. In a sandbox with
 * tools it then stays as the insider, while a second prober is bound by a tool.
 */
#pragma once

#include "probe/decoy.h"
#include "probe/subject.h"
#include "probe/trials.h"

struct child {
	pid_t pid;
	int channel;
};

struct session {
	struct subject subject;
	struct fixtures fixtures;
	struct decoy decoy;
	struct child outsider, prober, insider;
	const struct policy *policy;
	uint64_t cgroup;
	uint32_t tool; /* that is to bind the prober, or 0 */
};

#define SESSION_INIT                                                                               \
	((struct session){ SUBJECT_INIT, .outsider.channel = -1, .prober.channel = -1,             \
			   .insider.channel = -1 })

/* Once `subject` is found: makes the fixtures, plans the trials and runs them outside. */
int session_prepare(struct session *session, const struct trial_setting *given,
		    struct trials *trials, struct error *err);
/* After the first session_enter(): the same for the tool's trials. */
int session_prepare_tool(struct session *session, const struct trial_setting *setting,
			 struct trials *trials, struct error *err);
/* Runs them inside. The prober keeps its pid until session_clear(). */
int session_enter(struct session *session, struct trials *trials, struct error *err);
void session_clear(struct session *session);
