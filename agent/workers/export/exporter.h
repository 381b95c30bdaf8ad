/* A thread that delivers the log to one destination, each record at least once. */
#pragma once

#include "log/query/cursor.h"
#include "settings/export.h"

struct exporter;

struct exporter_place {
	const char *state_dir, *cursor_dir;
	int link; /* to the agent, or -1 */
	/*
	 * An eventfd. Once it is readable, each exporter stops at the log's end or at its first
	 * failure.
	 */
	int finish;
};

struct exporter_status {
	const char *name;
	struct cursor cursor;
	bool behind; /* there is, or may be, something left to send */
	bool lossy;  /* a record was refused or missed since the thread began */
	bool ended;
};

/* Starts the thread. `settings` and `place` must outlive it. */
int exporter_start(const struct exporter_settings *settings, const struct exporter_place *place,
		   struct exporter **out, struct error *err);
struct exporter_status exporter_status(struct exporter *exporter);
/* Call it only once the exporter's status says that it has ended. */
void exporter_free(struct exporter *exporter);
