/* Confining a workload that something else started, and changing a live sandbox's policy. */
#pragma once

#include "host/resolver_files.h"
#include "policy/load/load.h"

struct attach_request {
	const char *state_dir;
	const char *name;
	const char *origin;
	const char *cgroup; /* its directory */
	pid_t pid;          /* a process of the workload, or 0 for any */
	bool restarting;    /* it is no fault if the cgroup is confined already */
	const struct strings *labels;
	/* Without a `root`, symlinks are resolved in the process's. */
	struct policy_request policy;

	/* For a container, whose process does not show them yet; otherwise NULL. */
	const struct name_config *names;
	const struct strings *command, *environment;
	const uid_t *uid;
	const gid_t *gid;
};

/* Loads the policy for such a workload, which has no directories of bailiff's making. */
int attach_load_policy(const struct policy_request *request, struct policy **out,
		       struct error *err);
/* `out` gets the policy, for its warnings. */
int attach_cgroup(const struct attach_request *request, struct policy **out, struct error *err);
/* The code is ESRCH if there is no such sandbox. */
int reload_sandbox(const char *name, const struct policy_request *request, struct policy **out,
		   struct error *err);
/* The keys of the policy that take effect only where bailiff starts the workload. */
void list_not_applied(const struct policy *policy, struct strings *list);
