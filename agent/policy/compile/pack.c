#include "policy/compile/pack.h"

#define ROW_SIZE 257

_Static_assert(TABLE_CELL_LIMIT <= SLASH_MARK, "a state leaves room for the marks");

/* How far before the furthest head a row looks for room. Earlier holes stay unused. */
#define SEARCH_DISTANCE 256

/* The cells that a state needs, as offsets from its head, and the state that each move leads to. */
struct shape {
	uint16_t offsets[ROW_SIZE];
	uint32_t targets[ROW_SIZE];
	size_t count;
};

static unsigned span_first(const uint32_t *row, size_t index)
{
	return index ? SPAN_LAST(row[index - 1]) + 1 : 0;
}

/*
 * Returns the state that most bytes lead to; on a tie, the later. `widths` is zeroed scratch space.
 */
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

static const uint32_t *row_of(const struct automaton *automaton, uint32_t id)
{
	return automaton->spans.items + automaton->states.items[id].row;
}

static uint32_t after_slash(const struct automaton *automaton, uint32_t id)
{
	const uint32_t *span = row_of(automaton, id);

	while (SPAN_LAST(*span) < '/')
		span++;
	return SPAN_STATE(*span);
}

/*
 * Whether a state can use its fallback's move on "/". The fallback must be its own fallback, since
 * such a state never borrows, and so has a real cell for that move.
 */
static bool can_borrow(const struct automaton *automaton, const uint32_t *fallbacks, uint32_t id)
{
	uint32_t lender = fallbacks[id], next = after_slash(automaton, id);

	return lender != id && fallbacks[lender] == lender && next != lender &&
	       next == after_slash(automaton, lender);
}

static void measure(const struct automaton *automaton, const struct layout *layout, uint32_t id,
		    struct shape *shape)
{
	const uint32_t *row = row_of(automaton, id);

	shape->offsets[0] = 0;
	shape->count = 1;
	for (size_t i = 0; i < automaton->states.items[id].length; i++) {
		if (SPAN_STATE(row[i]) == layout->fallbacks[id])
			continue;
		for (unsigned byte = span_first(row, i); byte <= SPAN_LAST(row[i]); byte++) {
			if (byte == '/' && layout->borrows[id])
				continue;
			shape->targets[shape->count] = SPAN_STATE(row[i]);
			shape->offsets[shape->count++] = 1 + byte;
		}
	}
}

/* Finds a head at which `shape` fits, trying 64 at once. `taken` has a bit for each used cell. */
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
	out->borrows = xcalloc(count, sizeof(*out->borrows));
	for (size_t id = 0; id < count; id++)
		out->fallbacks[id] = commonest(row_of(automaton, id),
					       automaton->states.items[id].length, widths);
	taken[0] = 1; /* the root */
	for (size_t id = 0; id < count; id++) {
		uint32_t head = furthest > SEARCH_DISTANCE ? furthest - SEARCH_DISTANCE : 0;

		if (automaton->states.items[id].place == PLACE_NOWHERE)
			continue;
		out->borrows[id] = can_borrow(automaton, out->fallbacks, id);
		measure(automaton, out, id, &shape);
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
	free(layout->borrows);
	*layout = (struct layout){ 0 };
}

static uint32_t move_to(const struct automaton *automaton, const struct layout *layout,
			const struct state *from, uint32_t to)
{
	bool handover = automaton->states.items[to].shared && !from->shared;

	return layout->heads[to] | (handover ? HANDOVER_MARK : 0);
}

void pack_write(const struct automaton *automaton, const struct layout *layout,
		const uint32_t *outcomes, union cell *cells)
{
	struct shape shape;

	cells[0].root.paths = layout->heads[automaton->paths];
	cells[0].root.sockets = layout->heads[automaton->sockets];
	for (size_t id = 0; id < automaton->states.count; id++) {
		const struct state *state = &automaton->states.items[id];
		uint32_t head = layout->heads[id];

		if (state->place == PLACE_NOWHERE)
			continue;
		cells[head].head.outcome = HEAD_MARK | outcomes[id];
		cells[head].head.fallback =
			move_to(automaton, layout, state, layout->fallbacks[id]) |
			(layout->borrows[id] ? SLASH_MARK : 0);
		measure(automaton, layout, id, &shape);
		for (size_t i = 1; i < shape.count; i++) {
			union cell *cell = &cells[head + shape.offsets[i]];

			cell->move.owner = head;
			cell->move.next = move_to(automaton, layout, state, shape.targets[i]);
		}
	}
}
