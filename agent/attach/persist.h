/* Confining every later start of a systemd service. */
#pragma once

#include "attach/attach.h"

/* Fails if this installation of bailiff cannot serve as the drop-in's command. */
int persist_check_program(struct error *err);
/* Loads the policy as each start will. Refuses it if the workload could rewrite it in between. */
int persist_check(const char *unit, const struct policy_request *request, struct policy **out,
		  struct error *err);
/* `policy` is from persist_check(). The request's cgroup, if it has one, is confined already. */
int persist_unit(const char *unit, const struct attach_request *request,
		 const struct policy *policy, struct error *err);

/*
 * For the drop-in's command: runs `attach`, which returns an exit status, in a child. If that
 * fails, crashes or is timed out, nothing else of the unit runs. Returns whether it succeeded.
 */
bool persist_start(const char *unit, int (*attach)(void *context), void *context);
