/* The export process: the exporters and the metrics endpoint, apart from the agent. */
#pragma once

#include "settings/export.h"

struct export_options {
	const char *state_dir;
	const char *cursor_dir; /* or NULL for the one in the state directory */
	bool once;              /* send what is there, and leave */
	bool for_agent;         /* the agent started it, with the link of export/link.h */
};

/* Returns when told to stop: 0 if everything was delivered, 1 if not, or -1. */
int export_run(const struct export_settings *settings, const struct export_options *options,
	       struct error *err);

/* The same as the worker of an agent. Returns the exit status. */
int export_worker_main(void);
