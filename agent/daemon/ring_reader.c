#include "daemon/ring_reader.h"

#include "base/clock.h"

/*
 * A wake-up and a write cost more than the rest of an event's way to the log, so events that follow
 * closely share them. In this time one busy CPU fills about a quarter of the kernel's buffer.
 */
#define PAUSE_MS 5
#define FAILING_PAUSE_MS 200

struct pump {
	struct registry *registry;
	struct event *readable, *timer; /* one of the two is pending */
	uint64_t read_ms;
};

static void pause_for(struct pump *pump, long ms)
{
	event_del(pump->readable);
	evtimer_add(pump->timer, &(struct timeval){ .tv_usec = ms * 1000 });
}

static void on_turn(evutil_socket_t fd, short what, void *context)
{
	struct pump *pump = context;
	struct registry *registry = pump->registry;
	bool streaming = what & EV_TIMEOUT || monotonic_ms() - pump->read_ms <= PAUSE_MS;

	(void)fd;
	registry_read(registry);
	if (registry->last_batch)
		pump->read_ms = monotonic_ms();
	if (registry->log_failing)
		pause_for(pump, FAILING_PAUSE_MS);
	/* No pause in a flood, but the loop serves everyone else between two batches. */
	else if (registry_is_flooded(registry))
		pause_for(pump, 0);
	else if (streaming && registry->last_batch)
		pause_for(pump, PAUSE_MS);
	else
		event_add(pump->readable, NULL);
}

int pump_open(struct event_base *loop, struct registry *registry, struct pump **out,
	      struct error *err)
{
	AUTO(pump_close_auto) struct pump *pump = xcalloc(1, sizeof(*pump));

	pump->registry = registry;
	pump->readable = event_new(loop, kernel_event_fd(registry->kernel), EV_READ | EV_PERSIST,
				   on_turn, pump);
	pump->timer = evtimer_new(loop, on_turn, pump);
	if (!pump->readable || !pump->timer || event_add(pump->readable, NULL) < 0)
		return fail(err, "cannot wait for the kernel's events");
	*out = TAKE(pump);
	return 0;
}

void pump_close(struct pump *pump)
{
	if (pump->readable)
		event_free(pump->readable);
	if (pump->timer)
		event_free(pump->timer);
	free(pump);
}
