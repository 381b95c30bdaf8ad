#include "reports/console/live.h"

#include <inttypes.h>
#include <sodium.h>

#include "base/clock.h"
#include "base/text.h"
#include "reports/console/threads.h"

#define KEPT_MESSAGES 4096
#define KEPT_BYTES (4 << 20)
#define LATEST_LIMIT 50
/* Of one sandbox's denials, so that its flood cannot push the others' out. */
#define LATEST_SHARE 10
#define UNKNOWN_NUMBER UINT64_MAX

struct latest {
	json_t *record;
	uint64_t time;
};

struct live {
	pthread_mutex_t lock;
	char *mark;
	json_t *hosts;           /* no object changes once it is in here, or in `latest` */
	uint64_t *good_until_ms; /* for each host */
	struct latest latest[LATEST_LIMIT + 1]; /* newest first */
	size_t latest_count;
	char *messages[KEPT_MESSAGES]; /* by number: those after `dropped`, up to `newest` */
	uint64_t dropped, newest;
	size_t bytes;
};

struct live *live_new(size_t hosts)
{
	struct live *live = xcalloc(1, sizeof(*live));

	pthread_mutex_init(&live->lock, NULL);
	live->mark = xasprintf("%08x%08x-", randombytes_random(), randombytes_random());
	live->hosts = json_array();
	live->good_until_ms = xcalloc(hosts + 1, sizeof(*live->good_until_ms));
	while (json_array_size(live->hosts) < hosts)
		json_array_append_new(live->hosts, json_null());
	return live;
}

void live_set_health(struct live *live, size_t host, json_t *health, uint64_t good_until_ms)
{
	HOLD(&live->lock);

	json_array_set_new(live->hosts, host, health);
	live->good_until_ms[host] = good_until_ms;
}

/* A thread that hangs on a dead disk cannot say so itself. */
static json_t *hosts_json(const struct live *live)
{
	json_t *hosts = json_deep_copy(live->hosts), *host;
	size_t i;

	json_array_foreach (hosts, i, host) {
		if (monotonic_ms() <= live->good_until_ms[i])
			continue;
		json_object_set_new(host, "state", json_string("problem"));
		json_array_append_new(
			json_object_get(host, "problems"),
			json_string("Its disk has stopped answering, so this is out of date."));
	}
	return hosts;
}

static void append(struct live *live, const char *kind, const char *line)
{
	char *message = xasprintf("id: %s%" PRIu64 "\nevent: %s\ndata: %s\n", live->mark,
				  live->newest + 1, kind, line);

	live->bytes += strlen(message);
	while (live->dropped < live->newest &&
	       (live->newest - live->dropped == KEPT_MESSAGES || live->bytes > KEPT_BYTES)) {
		AUTO_FREE char *oldest = live->messages[++live->dropped % KEPT_MESSAGES];

		live->bytes -= strlen(oldest);
	}
	live->messages[++live->newest % KEPT_MESSAGES] = message;
}

void live_post(struct live *live, const char *kind, json_t *data)
{
	AUTO_FREE char *line = json_line(data);
	HOLD(&live->lock);

	append(live, kind, line);
	json_decref(data);
}

static bool share_a_sandbox(const json_t *denial, const json_t *other)
{
	return !json_object_get(other, "trip") && json_equal(json_object_get(denial, "sandbox_id"),
							     json_object_get(other, "sandbox_id"));
}

static void keep_among_latest(struct live *live, json_t *record, uint64_t time)
{
	struct latest *latest = live->latest;
	size_t place = live->latest_count++, excess = LATEST_LIMIT, alike = 0;

	for (; place > 0 && latest[place - 1].time <= time; place--)
		latest[place] = latest[place - 1];
	latest[place] = (struct latest){ record, time };
	for (size_t i = 0; i < live->latest_count; i++)
		if (share_a_sandbox(record, latest[i].record) && ++alike > LATEST_SHARE)
			excess = i;
	if (excess >= live->latest_count)
		return;
	json_decref(latest[excess].record);
	memmove(&latest[excess], &latest[excess + 1],
		(--live->latest_count - excess) * sizeof(*latest));
}

void live_post_record(struct live *live, const char *kind, json_t *record, uint64_t time)
{
	AUTO_FREE char *line = json_line(record);
	HOLD(&live->lock);

	append(live, kind, line);
	keep_among_latest(live, record, time);
}

json_t *live_snapshot(struct live *live)
{
	json_t *latest = json_array();
	HOLD(&live->lock);

	for (size_t i = 0; i < live->latest_count; i++)
		json_array_append_new(latest, json_deep_copy(live->latest[i].record));
	return json_pack("{s:o,s:o,s:o}", "stream_id",
			 json_sprintf("%s%" PRIu64, live->mark, live->newest), "hosts",
			 hosts_json(live), "latest", latest);
}

uint64_t live_number(struct live *live, const char *id)
{
	uint64_t number;
	char *end;
	HOLD(&live->lock);

	if (!id)
		return live->newest;
	if (!starts_with(id, live->mark))
		return UNKNOWN_NUMBER;
	id += strlen(live->mark);
	number = strtoull(id, &end, 10);
	return end == id || *end || number > live->newest ? UNKNOWN_NUMBER : number;
}

void live_read(struct live *live, uint64_t *number, size_t size, struct evbuffer *out)
{
	HOLD(&live->lock);

	if (*number < live->dropped || *number == UNKNOWN_NUMBER) {
		*number = live->newest;
		evbuffer_add_printf(out, "id: %s%" PRIu64 "\nevent: reset\ndata: {}\n\n",
				    live->mark, *number);
	}
	while (*number < live->newest && evbuffer_get_length(out) < size) {
		const char *message = live->messages[++*number % KEPT_MESSAGES];

		evbuffer_add(out, message, strlen(message));
	}
}

void live_read_health(struct live *live, struct evbuffer *out)
{
	HOLD(&live->lock);
	AUTO(json_decref_auto) json_t *data = json_pack("{s:o}", "hosts", hosts_json(live));
	AUTO_FREE char *line = json_line(data);

	evbuffer_add_printf(out, "event: hosts\ndata: %s\n", line);
}
