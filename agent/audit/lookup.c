#include "audit/lookup.h"

#include <errno.h>
#include <string.h>

#include "audit/segment.h"

struct search {
	const char *wanted;
	char *id;       /* the best so far */
	uint64_t start; /* the seq of its start record, or 0 if only later ones were seen */
	struct log_position first;
};

static void consider(struct search *search, const Bailiff__Event *event,
		     struct log_position position)
{
	uint64_t start = event->start ? event->seq : 0;

	if (!*event->sandbox_id || (search->id && start <= search->start) ||
	    (strcmp(event->sandbox, search->wanted) != 0 &&
	     strcmp(event->sandbox_id, search->wanted) != 0))
		return;
	free(search->id);
	search->id = xstrdup(event->sandbox_id);
	search->start = start;
	search->first = start ? position : (struct log_position){ 0 };
}

static int search_segment(const struct log_dir *dir, uint64_t number, struct search *search,
			  struct error *err)
{
	AUTO(segment_close_auto) struct segment *segment = NULL;

	if (segment_open(dir, number, &segment, err) < 0)
		return -1;
	for (;;) {
		struct log_position position = { number, segment->offset };
		int result = segment_read(segment, err);

		if (result != SEGMENT_FRAME)
			return result < 0 ? -1 : 0;
		if (segment->event)
			consider(search, segment->event, position);
	}
}

int log_find_sandbox(const char *state_dir, const char *name_or_id, struct found_sandbox *out,
		     struct error *err)
{
	AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;
	struct search search = { .wanted = name_or_id };
	struct segment_span span;
	bool damaged = false;

	if (log_dir_open(state_dir, &dir, err) < 0 ||
	    log_dir_span(&dir, 1, UINT64_MAX, &span, err) < 0)
		return -1;
	while (span.last && !search.start) {
		/* Whoever reads on from `first` meets any damage that matters, and reports it. */
		if (search_segment(&dir, span.last, &search, err) < 0) {
			if (err->code != EBADMSG)
				goto failed;
			damaged = true;
		}
		if (!segment_exists(&dir, --span.last) &&
		    log_dir_span(&dir, 1, span.last, &span, err) < 0)
			goto failed;
	}
	if (!search.id)
		return damaged ? add_context(err, "cannot look for sandbox \"%s\"", name_or_id) : 0;
	*out = (struct found_sandbox){ search.id, search.first };
	return 1;
failed:
	free(search.id);
	return -1;
}
