/* The input is tried as each part of a request that the console takes apart itself. */
#include <sodium.h>

#include "base/text.h"
#include "reports/console/authority.h"
#include "reports/console/guard.h"
#include "reports/console/live.h"
#include "reports/console/parameters.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
	if (!condition)
		abort();
}

static void try_headers(const char *text)
{
	static const struct guard guard = { .token = "token", .pass = "pass" };
	struct authority authority;

	require(guard_sees_token(&guard, text) ==
		(strncasecmp(text, "Bearer ", 7) == 0 && is(text + 7, "token")));
	require(!guard_sees_pass(&guard, text) || strstr(text, PASS_COOKIE "=pass"));
	if (guard_admits_host(&guard, text))
		require(authority_parse(text, &authority) &&
			(strcasecmp(authority.host, "localhost") == 0 || *text == '[' ||
			 (starts_with(text, "127.") && !text[strspn(text, "0123456789.:")])));
}

/* Whatever the id, a stream gives a reset or the messages that follow it. */
static void try_stream_id(const char *text)
{
	static struct live *live;
	static json_t *snapshot;
	struct evbuffer *out = evbuffer_new();
	AUTO_FREE char *id = NULL;
	uint64_t number;

	if (!live) {
		require(sodium_init() >= 0);
		live = live_new(0);
		snapshot = live_snapshot(live);
		live_post(live, "start", json_object());
	}
	id = xasprintf("%s%s", json_string_value(json_object_get(snapshot, "stream_id")), text);
	number = live_number(live, id);
	live_read(live, &number, SIZE_MAX, out);
	require(number == 1);
	evbuffer_free(out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xmemdup(data, size);
	AUTO(strings_clear) struct strings parameters = { 0 }, names = { 0 };
	struct error err;

	try_headers(text);
	try_stream_id(text);
	parameters_parse(text, &parameters, &err);
	VEC_EACH (parameter, &parameters)
		require(strchr(*parameter, '='));
	require(path_parse(text, &names, &err) < 0 || names.count);
	return 0;
}
