/*
 * This folder is the export process, which sends the log elsewhere and serves metrics. It runs as
 * the agent's worker, talking over link.h, or alone as `bailiff export`.
 *
 * process.c starts a thread for each destination (exporter.h). That reads batches with gather.h and
 * hands them to a sink (sink.h): otlp.c, file.c, journald.c or webhook.c. ocsf.h converts records
 * to OCSF, and slack.h a webhook's message to Slack's form. endpoint.h serves what metrics.h
 * prints.
 */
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

/* Runs export_run() as the agent's worker. Returns the exit status. */
int export_worker_main(void);
