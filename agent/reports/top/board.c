#include "reports/top/board.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"

#define FRAMES_PER_REFRESH 200000
#define RATE_SECONDS 10

static void history_add(struct history *history, uint64_t time, uint64_t now, uint64_t count)
{
	/* Clamp a time in the future, which would wipe out the history. */
	uint64_t second = MIN(time, now) / NS_PER_SECOND;
	uint32_t *slot = &history->counts[second % HISTORY_SECONDS];

	if (second >= history->newest + HISTORY_SECONDS)
		*history = (struct history){ .newest = second };
	while (history->newest < second)
		history->counts[++history->newest % HISTORY_SECONDS] = 0;
	if (second + HISTORY_SECONDS > history->newest)
		*slot += MIN(count, UINT32_MAX - *slot);
}

uint64_t history_sum(const struct history *history, uint64_t now, unsigned back, unsigned seconds)
{
	uint64_t second = now / NS_PER_SECOND - back, sum = 0;

	for (; seconds > 0; seconds--, second--)
		if (second <= history->newest && second + HISTORY_SECONDS > history->newest)
			sum += history->counts[second % HISTORY_SECONDS];
	return sum;
}

double history_rate(const struct history *history, uint64_t now)
{
	return (double)history_sum(history, now, 0, RATE_SECONDS) / RATE_SECONDS;
}

uint64_t row_denials(const struct row *row)
{
	return row->totals.denied + row->totals.would_deny - row->totals.quiet;
}

bool row_is_current(const struct board *board, const struct row *row)
{
	return !row->ended || row->ended + HISTORY_SECONDS * NS_PER_SECOND > board->now;
}

static char *escaped(const char *text)
{
	return text_escape(text, strlen(text));
}

static struct refusal refusal_of(const Bailiff__Event *event)
{
	AUTO_FREE char *tools_rule = event_tools_rule(event);

	return (struct refusal){
		.action = escaped(event->action),
		.target = text_escape(event->target.data, event->target.len),
		.tool = escaped(event->tool),
		.rule = text_inert(tools_rule ?: event->rule),
		.count = event->count,
		.weight = event->count,
		.time = event->time,
		.enforced = event->verdict == BAILIFF__VERDICT__DENIED,
	};
}

static void refusal_clear(struct refusal *refusal)
{
	free(refusal->action);
	free(refusal->target);
	free(refusal->rule);
	free(refusal->tool);
	if (refusal->row)
		refusal->row->in_feed--;
}

/*
 * In a full list, a new target evicts the lightest and inherits its weight, so frequent ones stay.
 */
static void add_hot(struct row *row, const Bailiff__Event *event)
{
	struct refusal new = refusal_of(event), *place = NULL, *lightest = row->hot.items;

	VEC_EACH (hot, &row->hot) {
		if (strcmp(hot->target, new.target) == 0 && strcmp(hot->action, new.action) == 0 &&
		    strcmp(hot->rule, new.rule) == 0 && strcmp(hot->tool, new.tool) == 0)
			place = hot;
		if (hot->weight < lightest->weight)
			lightest = hot;
	}
	new.count += place ? place->count : 0;
	if (!place && row->hot.count == HOT_LIMIT)
		place = lightest;
	if (!place) {
		VEC_PUSH(&row->hot, (struct refusal){ 0 });
		place = &row->hot.items[row->hot.count - 1];
	}
	new.weight += place->weight;
	refusal_clear(place);
	for (; place > row->hot.items && place[-1].count < new.count; place--)
		place[0] = place[-1];
	for (; place + 1 < row->hot.items + row->hot.count && place[1].count > new.count; place++)
		place[0] = place[1];
	*place = new;
}

static char *labels_of(const Bailiff__SandboxStart *start)
{
	char *text = xstrdup("");

	for (size_t i = 0; i < start->n_labels; i++) {
		AUTO_FREE char *before = text;
		AUTO_FREE char *value =
			text_escape(start->labels[i]->value.data, start->labels[i]->value.len);

		text = xasprintf("%s%s=%s\n", before, start->labels[i]->key, value);
	}
	return text;
}

static void restate(struct row *row, const struct roster_entry *entry)
{
	free(TAKE_AS(row->policy, escaped(entry->policy_name)));
	free(TAKE_AS(row->mode, escaped(entry->mode)));
	free(TAKE_AS(row->labels, labels_of(entry->labelled)));
	row->totals = entry->totals;
}

static struct row *row_of(struct board *board, struct roster_entry *entry)
{
	struct row *row = entry->note;

	if (row)
		return row;
	entry->note = row = xcalloc(1, sizeof(*row));
	row->id = escaped(entry->id);
	row->name = escaped(entry->name);
	row->cgroup = xstrdup(entry->cgroup);
	row->started = entry->started;
	row->cpu_percent = row->memory = -1;
	restate(row, entry);
	VEC_PUSH(&board->rows, row);
	return row;
}

static void row_free(struct row *row)
{
	char *const texts[] = {
		row->id, row->name, row->policy, row->mode, row->cgroup, row->labels
	};

	for (size_t i = 0; i < COUNT(texts); i++)
		free(texts[i]);
	VEC_EACH (hot, &row->hot)
		refusal_clear(hot);
	free(row->hot.items);
	free(row);
}

static void add_event(struct board *board, const Bailiff__Event *event, struct roster_entry *entry)
{
	struct row *row = row_of(board, entry);
	struct refusal *slot = &board->feed[board->fed % FEED_LIMIT];

	request_totals_add(&row->requests, event);
	if (event->end) {
		restate(row, entry);
		row->ended = MAX(event->time, 1);
		row->cpu_percent = row->memory = -1;
	} else if (event->verdict == BAILIFF__VERDICT__ALLOWED) {
		history_add(&row->allowed, event->time, board->now, event->count);
		history_add(&board->allowed, event->time, board->now, event->count);
	} else if (event->verdict && !event->quiet) {
		history_add(&row->denied, event->time, board->now, event->count);
		history_add(&board->denied, event->time, board->now, event->count);
		add_hot(row, event);
		refusal_clear(slot);
		*slot = refusal_of(event);
		slot->row = row;
		row->in_feed++;
		board->fed++;
	}
}

static void sweep(struct board *board)
{
	struct roster_entry *entry;
	size_t kept = 0;

	board->refreshes++;
	MAP_EACH (entry, &board->host_status.follower->roster.live) {
		struct row *row = row_of(board, entry);

		restate(row, entry);
		row->seen = board->refreshes;
	}
	VEC_EACH (each, &board->rows) {
		struct row *row = *each;

		/* It left the roster with no end record, which must be in an unreadable segment. */
		if (row->seen != board->refreshes && !row->ended)
			row->ended = board->now;
		if (row_is_current(board, row) || row->in_feed)
			board->rows.items[kept++] = row;
		else
			row_free(row);
	}
	board->rows.count = kept;
}

bool board_refresh(struct board *board)
{
	struct log_item item;
	size_t frames = 0;

	board->now = time_now_ns();
	for (; frames < FRAMES_PER_REFRESH && host_status_next(&board->host_status, &item);
	     frames++)
		if (item.sandbox)
			add_event(board, item.event, item.sandbox);
	sweep(board);
	return frames < FRAMES_PER_REFRESH;
}

void board_init(struct board *board, const char *state_dir)
{
	*board = (struct board){ 0 };
	host_status_init(&board->host_status, state_dir);
}

void board_clear(struct board *board)
{
	for (size_t i = 0; i < FEED_LIMIT; i++)
		refusal_clear(&board->feed[i]);
	VEC_EACH (row, &board->rows)
		row_free(*row);
	free(board->rows.items);
	outlets_clear(&board->outlets);
	host_status_clear(&board->host_status);
}
