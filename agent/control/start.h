/* What a command tells the agent to have a cgroup confined, or its policy replaced. */
#pragma once

#include "bpf/include/abi.h"
#include "control/control.h"
#include "host/resolver_files.h"
#include "policy/compile/tables.h"

#define ORIGIN_RUN "run"
#define ORIGIN_ATTACH "attach"
#define ORIGIN_CONTAINER "container"

/* Any of the lists may be NULL. */
struct start {
	const char *origin;
	const struct policy *policy;
	struct sandbox settings;
	const struct name_config *names;
	const struct limits *limits;       /* those in force, or NULL */
	const struct strings *labels;      /* NAME=VALUE */
	const struct strings *environment; /* NAME=VALUE; for `run` it comes from the policy */
	const struct strings *command, *not_applied, *held_open;
	const struct strings *secrets; /* values to mask, besides those that are found here */
	const struct strings *volumes; /* the host's paths that a container sees */
	const char *java_options;      /* from a service's own configuration, or NULL */
	/* From a member, whose gateway's credentials this process must not gather as root. */
	const Bailiff__StartRequest *gathered;
	Bailiff__Probing probing;
	pid_t pid; /* a process of the workload, for its namespaces */
	uid_t uid;
	gid_t gid;
};

/*
 * Builds the message for `start`, stores it in `*slot`, a field of `request`, and sends `request`.
 */
int start_send(int agent, const struct start *start, const Bailiff__Request *request,
	       Bailiff__StartRequest **slot, Bailiff__Response **out, struct error *err);

/* Adds the values to mask for a command that this process launches with these variables. */
void start_command_secrets(const struct strings *command, const struct strings *environment,
			   struct strings *secrets);

/*
 * Fills in the kernel's settings for a sandbox. Its standard streams are those of `pid`, if not 0.
 */
void start_settings(const struct policy *policy, pid_t pid, struct sandbox *settings);
