/* What a sandbox reached, asked for and changed, and which of its grants it used. */
#pragma once

#include "base/json.h"
#include "event.pb-c.h"

/* Whether a decision is the first of its kind. */
enum novelty {
	NOVELTY_NONE,
	NOVELTY_ROUTINE, /* of a request, a lookup or a local connection */
	NOVELTY_NOTABLE, /* of a program, another host, or a change outside the working directory */
};

/* Each list has about `limit` entries, and counts the operations that found no room. */
struct activity *activity_new(size_t limit);
void activity_free(struct activity *activity);

/* For the start record and each reload. */
void activity_take_policy(struct activity *activity, const Bailiff__SandboxStart *start);
enum novelty activity_add(struct activity *activity, const Bailiff__Event *event, uint64_t process);
/* Sets the lists' keys in `run`, and in `left_out`. */
void activity_finish(struct activity *activity, json_t *run, json_t *left_out);
