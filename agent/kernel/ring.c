#include "kernel/ring.h"

#include <bpf/libbpf.h>
#include <errno.h>

#include "kernel/pins.h"

#define EVENT_BATCH 2048

struct event_ring {
	int map;
	struct ring_buffer *buffer;
	event_handler *handler;
	void *context;
	unsigned batch;
};

static int on_event(void *context, void *data, size_t size)
{
	struct event_ring *ring = context;

	if (size >= sizeof(struct raw_event))
		ring->handler(ring->context, data, size);
	/* An error is libbpf's only way to stop early. This event counts as consumed. */
	return ++ring->batch < EVENT_BATCH ? 0 : -EAGAIN;
}

int event_ring_open(event_handler *handler, void *context, struct event_ring **out,
		    struct error *err)
{
	AUTO(event_ring_close_auto) struct event_ring *ring = xcalloc(1, sizeof(*ring));

	*ring = (struct event_ring){ pin_open("events", err), .handler = handler,
				     .context = context };
	if (ring->map < 0)
		return -1;
	ring->buffer = ring_buffer__new(ring->map, on_event, ring, NULL);
	if (!ring->buffer)
		return fail_errno(err, "cannot map the event buffer");
	*out = TAKE(ring);
	return 0;
}

void event_ring_close(struct event_ring *ring)
{
	ring_buffer__free(ring->buffer);
	close_descriptor(&ring->map);
	free(ring);
}

int event_ring_fd(const struct event_ring *ring)
{
	return ring->map;
}

void event_ring_read(struct event_ring *ring)
{
	ring->batch = 0;
	ring_buffer__consume(ring->buffer);
}
