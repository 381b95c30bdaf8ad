/* Answers to requests. Each function ends the request, but for reply_begin(). */
#pragma once

#include <event2/http.h>

#include "base/json.h"

#define JSON_TYPE "application/json"
#define HTTP_UNAUTHORIZED 401
#define HTTP_MISDIRECTED 421
/* What every content security policy here has. */
#define POLICY_BASE                                                                                \
	"default-src 'none'; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'; "        \
	"require-trusted-types-for 'script'; trusted-types 'none'"

/* Adds the headers of every answer. It keeps a content security policy that is there already. */
void reply_begin(struct evhttp_request *request, const char *type);
void reply_header(struct evhttp_request *request, const char *name, const char *value);

void reply_bytes(struct evhttp_request *request, int status, const char *type, const void *bytes,
		 size_t size);
void reply_json(struct evhttp_request *request, int status, const json_t *value);
void reply_error(struct evhttp_request *request, int status, const char *text);

/* The body of reply_error(), as a new object. */
json_t *error_json(const char *text);
