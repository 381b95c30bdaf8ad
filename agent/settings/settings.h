/* The agent's settings, from /etc/bailiff/agent.yaml. */
#pragma once

#include <stdint.h>

#include "base/memory.h"
#include "log/store/writer.h"
#include "settings/containers.h"
#include "settings/export.h"

struct settings {
	char *file, *text; /* as they were read, for the workers; both NULL if there is none */
	size_t size;
	struct export_settings export;
	struct container_settings containers;
	struct strings redact; /* regular expressions for further secrets */
	uint64_t idle_ms; /* after which an agent that was started on demand leaves; 0 for never */
	uint64_t name_grace_ms;     /* the least that an answer opens its addresses for */
	uint64_t segment_bytes;     /* 0 for the log's default */
	uint64_t sandbox_log_limit; /* 0 for a share of the free space */
	struct retention retention;
};

/* A NULL `path` is the usual one, which need not exist. */
int settings_load(const char *path, struct settings *out, struct error *err);
int settings_parse(const char *path, const void *text, size_t size, struct settings *out,
		   struct error *err);
void settings_clear(struct settings *settings);
