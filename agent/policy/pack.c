#include "policy/pack.h"

#define ROW_SIZE 257

/* How far behind the furthest head a row looks for room. Older holes are given up. */
#define SEARCH_DISTANCE 256

/* The cells that a state needs, as offsets from its head. */
struct shape {
	uint16_t offsets[ROW_SIZE];
	size_t count;
};

static unsigned span_first(const uint32_t *row, size_t index)
{
	return index ? SPAN_LAST(row[index - 1]) + 1 : 0;
}

/* `widths` is all zeroes, before and after. A tie leaves the explicit moves nearer the head. */
static uint32_t commonest(const uint32_t *row, size_t length, uint16_t *widths)
{
	uint32_t best = SPAN_STATE(row[0]);

	for (size_t i = 0; i < length; i++) {
		widths[SPAN_STATE(row[i])] += SPAN_LAST(row[i]) + 1 - span_first(row, i);
		if (widths[SPAN_STATE(row[i])] >= widths[best])
			best = SPAN_STATE(row[i]);
	}
	for (size_t i = 0; i < length; i++)
		widths[SPAN_STATE(row[i])] = 0;
	return best;
}

static void measure(const uint32_t *row, size_t length, uint32_t fallback, struct shape *shape)
{
	shape->offsets[0] = 0;
	shape->count = 1;
	for (size_t i = 0; i < length; i++)
		if (SPAN_STATE(row[i]) != fallback)
			for (unsigned byte = span_first(row, i); byte <= SPAN_LAST(row[i]); byte++)
				shape->offsets[shape->count++] = 1 + byte;
}

/* Tries 64 heads at once. `taken` has a bit for each cell, and ends in free ones. */
static uint32_t find_room(const uint64_t *taken, uint32_t from, const struct shape *shape)
{
	for (uint32_t word = from / 64;; word++) {
		uint64_t clashes = 0;

		for (size_t i = 0; i < shape->count && ~clashes; i++) {
			const uint64_t *at = taken + word + shape->offsets[i] / 64;
			unsigned shift = shape->offsets[i] % 64;

			clashes |= at[0] >> shift | (shift ? at[1] << (64 - shift) : 0);
		}
		if (~clashes)
			return 64 * word + __builtin_ctzll(~clashes);
	}
}

int pack_plan(const struct automaton *automaton, struct layout *out)
{
	size_t count = automaton->states.count;
	AUTO_FREE uint64_t *taken = xcalloc((TABLE_CELL_LIMIT + 4 * ROW_SIZE) / 64, sizeof(*taken));
	AUTO_FREE uint16_t *widths = xcalloc(count, sizeof(*widths));
	uint32_t furthest = 0;
	struct shape shape;

	out->heads = xcalloc(count, sizeof(*out->heads));
	out->fallbacks = xcalloc(count, sizeof(*out->fallbacks));
	taken[0] = 1; /* the root */
	for (size_t id = 0; id < count; id++) {
		const struct state *state = &automaton->states.items[id];
		const uint32_t *row = automaton->spans.items + state->row;
		uint32_t head = furthest > SEARCH_DISTANCE ? furthest - SEARCH_DISTANCE : 0;

		out->fallbacks[id] = commonest(row, state->length, widths);
		measure(row, state->length, out->fallbacks[id], &shape);
		head = find_room(taken, head, &shape);
		if (head + ROW_SIZE > TABLE_CELL_LIMIT)
			return -1;
		for (size_t i = 0; i < shape.count; i++) {
			uint32_t cell = head + shape.offsets[i];

			taken[cell / 64] |= 1ull << cell % 64;
		}
		out->heads[id] = head;
		furthest = head > furthest ? head : furthest;
	}
	out->end = furthest + ROW_SIZE;
	return 0;
}

void layout_clear(struct layout *layout)
{
	free(layout->heads);
	free(layout->fallbacks);
	*layout = (struct layout){ 0 };
}

void pack_write(const struct automaton *automaton, const struct layout *layout,
		const uint32_t *outcomes, union cell *cells)
{
	cells[0].root.paths = layout->heads[automaton->paths];
	cells[0].root.sockets = layout->heads[automaton->sockets];
	for (size_t id = 0; id < automaton->states.count; id++) {
		const struct state *state = &automaton->states.items[id];
		const uint32_t *row = automaton->spans.items + state->row;
		uint32_t head = layout->heads[id];

		cells[head].head.outcome = HEAD_MARK | outcomes[id];
		cells[head].head.fallback = layout->heads[layout->fallbacks[id]];
		for (size_t i = 0; i < state->length; i++) {
			if (SPAN_STATE(row[i]) == layout->fallbacks[id])
				continue;
			for (unsigned byte = span_first(row, i); byte <= SPAN_LAST(row[i]);
			     byte++) {
				cells[head + 1 + byte].move.owner = head;
				cells[head + 1 + byte].move.next =
					layout->heads[SPAN_STATE(row[i])];
			}
		}
	}
}
