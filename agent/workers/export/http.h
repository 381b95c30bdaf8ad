/* POST requests to an exporter's or a witness's URL, through libcurl. */
#pragma once

#include "settings/export.h"

#define HTTP_RESPONSE_LIMIT (4 << 20)

struct http;

struct http_response {
	long status;
	uint64_t retry_after_ms; /* or 0 */
	uint8_t *body;           /* the caller's to free */
	size_t size;
	bool unreadable; /* the body was too large, cut short or wrongly encoded */
};

int http_open(const struct exporter_settings *settings, struct http **out, struct error *err);
void http_close(struct http *http);
/* Posts the body, compressed as the settings say. `extra` has headers, or is NULL. It fails where
 * no status came. */
int http_post(struct http *http, const void *body, size_t size, const struct strings *extra,
	      struct http_response *out, struct error *err);

/* Reads a file of secrets that the settings name, without blank lines, # comments and outer spaces.
 */
int http_read_lines(const char *path, struct strings *out, struct error *err);

/* Lines of "Name: value", with blank ones and # comments. Errors give the line, never its text. */
int http_parse_headers(const char *path, const char *text, size_t size, struct strings *out,
		       struct error *err);
