/* The part of the agent's settings that turns on metrics, exporters and witnesses. */
#pragma once

#include <fcntl.h>
#include <sys/socket.h>

#include "log/query/filter.h"
#include "log/seal/cosignature.h"

/* How a file exporter opens its `path`. */
#define EXPORT_FILE_FLAGS (O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW)

struct node;

enum sink_kind {
	SINK_OTLP,
	SINK_FILE,
	SINK_JOURNALD,
	SINK_WEBHOOK,
};

struct exporter_settings {
	char *name;
	enum sink_kind kind;
	bool ocsf;
	struct filter filter;
	char *path; /* for a file exporter */
	/* For an OTLP exporter or a webhook. All may be NULL, but `url` only with a `url_file`. */
	char *url, *proxy, *ca_file, *cert_file, *key_file, *headers_file;
	bool uncompressed;
	uint64_t timeout_ms;
	const char *content_type;
	/* For a webhook. The texts may be NULL. */
	char *url_file, *secret_file, *console_url;
	bool slack;
	uint64_t interval_ms;
};

struct witness_settings {
	struct exporter_settings post; /* only what an OTLP exporter has for its requests */
	struct witness_key key;
	uint64_t interval_ms;
};

/* The settings for metrics and exporters. All zeroes turns both off. */
struct export_settings {
	char *file;   /* the settings file, as an absolute path */
	char *listen; /* ADDRESS:PORT for metrics, or NULL */
	struct sockaddr_storage address;
	int address_size;
	VEC(struct exporter_settings) exporters;
	VEC(struct witness_settings) witnesses;
	uint64_t linger_ms; /* how long an idle agent stays for exporters that are behind */
};

#define EXPORT_SETTINGS_KEYS "metrics", "exporters", "export_linger", "witnesses"

/* Reads EXPORT_SETTINGS_KEYS from `root`. Call export_settings_clear() even if this fails. */
int export_settings_read(const struct node *root, struct export_settings *out, struct error *err);
void export_settings_clear(struct export_settings *settings);

bool export_url_is_valid(const char *url);

/* Returns a socket that listens on the address for metrics. */
int export_listen(const struct export_settings *settings, struct error *err);
