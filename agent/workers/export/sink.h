/* Where an exporter delivers. Each kind encodes records one by one, and sends them in batches. */
#pragma once

#include "base/json.h"
#include "settings/export.h"
#include "workers/export/webhook_message.h"

enum urgency {
	URGENCY_ROUTINE,
	URGENCY_DENIAL,
	URGENCY_LOSS,
};

/* A record on its way out. */
struct parcel {
	const json_t *body;          /* in the exporter's format */
	const json_t *labels;        /* the few keys that it is searched by: strings and numbers */
	const Bailiff__Event *event; /* for a checkpoint, a stand-in event */
	enum urgency urgency;
};

struct batch {
	size_t count;
	char *bytes; /* the encoded records, end to end */
	size_t size;
	VEC(size_t) ends;
	struct webhook_message message; /* a webhook has this in place of encoded records */
	const char *log_id, *host;
};

/* The result of sending a batch. All zeroes means that it was delivered. */
struct delivery {
	bool retry;
	uint64_t retry_after_ms; /* what the receiver asked for, or 0 */
	uint64_t refused;        /* records that must not be sent again */
	bool divisible;          /* the whole batch was refused, and a smaller one may pass */
	struct error err;        /* why it failed or was refused; otherwise any warning */
};

struct sink {
	const struct exporter_settings *settings;
	void *connection; /* private to the sink's type; NULL at first */
};

struct sink_type {
	void (*encode)(const struct parcel *parcel, FILE *out); /* NULL for a webhook */
	/* Returning -1, with `out->err` set, also asks for a retry. */
	int (*send)(struct sink *sink, const struct batch *batch, struct delivery *out);
	void (*close)(struct sink *sink); /* or NULL */
};

extern const struct sink_type otlp_sink, file_sink, journald_sink, webhook_sink;
