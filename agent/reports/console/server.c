#include "reports/console/server.h"

#include "base/text.h"
#include "reports/console/api.h"
#include "reports/console/connections.h"
#include "reports/console/files.h"
#include "reports/console/pool.h"
#include "reports/console/reply.h"

/* With Strict, a link that is followed from a chat would come without the cookie. */
#define COOKIE_FLAGS "; Path=/; HttpOnly; SameSite=Lax"

struct server {
	const struct guard *guard;
	struct event_base *loop;
	struct connections *connections;
	struct api *api;
};

static const char *header_of(struct evhttp_request *request, const char *name)
{
	return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

static void open_session(const struct server *server, struct evhttp_request *request)
{
	AUTO_FREE char *cookie = xasprintf(PASS_COOKIE "=%s" COOKIE_FLAGS, server->guard->pass);
	AUTO(json_decref_auto) json_t *answer = json_pack("{s:s}", "version", BAILIFF_VERSION);

	reply_header(request, "Set-Cookie", cookie);
	reply_json(request, HTTP_OK, answer);
}

static void on_api_request(struct server *server, struct evhttp_request *request, const char *path)
{
	if (!guard_sees_token(server->guard, header_of(request, "Authorization"))) {
		/* A page that has lost the token then gets the sign-in page by reloading. */
		reply_header(request, "Set-Cookie", PASS_COOKIE "=; Max-Age=0" COOKIE_FLAGS);
		reply_error(request, HTTP_UNAUTHORIZED,
			    "send the console's token as \"Authorization: Bearer TOKEN\"");
		return;
	}
	connections_admit(server->connections, request, is(path, API_STREAM) ? 0 : ANSWER_SECONDS);
	if (is(path, API_PREFIX "session"))
		open_session(server, request);
	else
		api_take(server->api, request, path);
}

static void on_request(struct evhttp_request *request, void *context)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
	struct server *server = context;

	if (!guard_admits_host(server->guard, header_of(request, "Host"))) {
		reply_error(
			request, HTTP_MISDIRECTED,
			"the console does not answer under this name; start it with --allow-host");
	} else if (!(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD))) {
		reply_header(request, "Allow", "GET, HEAD");
		reply_error(request, HTTP_BADMETHOD,
			    "the console changes nothing; use GET or HEAD");
	} else if (starts_with(path, API_PREFIX)) {
		on_api_request(server, request, path);
	} else if (guard_sees_pass(server->guard, header_of(request, "Cookie")) ||
		   guard_sees_token(server->guard, header_of(request, "Authorization"))) {
		files_reply(request, path);
	} else {
		files_reply_sign_in(request);
	}
}

int server_start(int socket, const struct guard *guard, const struct strings *state_dirs,
		 const char *index_path, struct server **out, struct error *err)
{
	struct server *server = *out = xcalloc(1, sizeof(*server));
	struct evhttp_bound_socket *bound;
	struct evhttp *http;

	server->guard = guard;
	server->loop = event_base_new();
	http = server->loop ? evhttp_new(server->loop) : NULL;
	bound = http ? evhttp_accept_socket_with_handle(http, socket) : NULL;
	if (!bound)
		return fail_errno(err, "cannot start the console's server");
	server->connections = connections_new(server->loop, http, bound);
	/* on_request() refuses the others, with a reason and the usual headers. */
	evhttp_set_allowed_methods(http, UINT16_MAX);
	evhttp_set_gencb(http, on_request, server);
	return api_start(server->loop, state_dirs, index_path, &server->api, err);
}

int server_run(struct server *server, struct error *err)
{
	event_base_dispatch(server->loop);
	return fail_errno(err, "the console's event loop failed");
}
