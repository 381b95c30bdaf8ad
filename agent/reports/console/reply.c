#include "reports/console/reply.h"

#include <event2/buffer.h>
#include <string.h>

#define POLICY_HEADER "Content-Security-Policy"

static const char *const fixed_headers[][2] = {
	{ "Cache-Control", "no-store" },
	{ "Connection", "close" },
	{ "Cross-Origin-Opener-Policy", "same-origin" },
	{ "Cross-Origin-Resource-Policy", "same-origin" },
	{ "Referrer-Policy", "no-referrer" },
	{ "X-Content-Type-Options", "nosniff" },
	{ "X-Frame-Options", "DENY" },
};

void reply_header(struct evhttp_request *request, const char *name, const char *value)
{
	evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

void reply_begin(struct evhttp_request *request, const char *type)
{
	reply_header(request, "Content-Type", type);
	for (size_t i = 0; i < COUNT(fixed_headers); i++)
		reply_header(request, fixed_headers[i][0], fixed_headers[i][1]);
	if (!evhttp_find_header(evhttp_request_get_output_headers(request), POLICY_HEADER))
		reply_header(request, POLICY_HEADER,
			     POLICY_BASE "; script-src 'self'; style-src 'self'; img-src 'self'; "
					 "form-action 'self'");
}

void reply_bytes(struct evhttp_request *request, int status, const char *type, const void *bytes,
		 size_t size)
{
	AUTO_FREE char *length = xasprintf("%zu", size);

	reply_begin(request, type);
	reply_header(request, "Content-Length", length);
	if (status == HTTP_UNAUTHORIZED)
		reply_header(request, "WWW-Authenticate", "Bearer realm=\"bailiff\"");
	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		evbuffer_add(evhttp_request_get_output_buffer(request), bytes, size);
	evhttp_send_reply(request, status,
			  status == HTTP_MISDIRECTED ? "Misdirected Request" : NULL, NULL);
}

void reply_json(struct evhttp_request *request, int status, const json_t *value)
{
	AUTO_FREE char *line = json_line(value);

	reply_bytes(request, status, JSON_TYPE, line, strlen(line));
}

json_t *error_json(const char *text)
{
	return json_pack("{s:o}", "error", json_text(text, strlen(text)));
}

void reply_error(struct evhttp_request *request, int status, const char *text)
{
	AUTO(json_decref_auto) json_t *answer = error_json(text);

	reply_json(request, status, answer);
}
