/* The name gate: it judges a sandbox's lookups, and opens an answer's addresses before replying. */
#pragma once

#include "workers/net/addresses.h"
#include "workers/net/site.h"
#include "event.pb-c.h"

struct gate;

/* Returns false if the answer must be withheld, for want of a record. */
typedef bool lookup_recorder(void *context, Bailiff__Event *record);

/* What a host's gates share. */
struct gates {
	struct event_base *loop;
	struct name_maps maps;
	struct grant_pool pool;
	int home;          /* the agent's network namespace */
	uint64_t grace_ms; /* the least that a grant lasts */
};

int gates_open(struct gates *gates, struct event_base *loop, uint64_t grace_ms, struct error *err);
void gates_close(struct gates *gates);

struct gate_request {
	uint64_t cgroup;
	pid_t pid; /* a process in the sandbox's network namespace */
	lookup_recorder *record;
	bool (*may_proceed)(
		void *context); /* false where no record could be kept of it, and must */
	void *context;
};

/* Takes the place of an earlier agent's, if there was one. */
int gate_open(struct gates *gates, const struct gate_request *request, struct gate **out,
	      struct error *err);
/*
 * Call it before the loop runs on, and after a reload, once the kernel has the policy. `start` must
 * last until the next call. `hosts` may be empty for a sandbox that has had them granted.
 */
int gate_configure(struct gate *gate, const Bailiff__SandboxStart *start, const char *hosts,
		   struct error *err);
/* Fails the lookups under way, so that each has its record. */
void gate_settle(struct gate *gate);
/* Unless the sandbox has `ended`, its grants stay in force. */
void gate_close(struct gate *gate, bool ended);
/* Call it once a sandbox has left the kernel, whether or not it had a gate. */
void gates_forget(const struct gates *gates, uint64_t cgroup);
/* How many records its gates have owed the log, under this agent and earlier ones. */
uint64_t gates_lookups(const struct gates *gates, uint64_t cgroup);
