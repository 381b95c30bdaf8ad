/*
 * The subset construction. A state stands for a place, the scores earned by rules that cover
 * everything from here on, and the NFA nodes that could still beat those scores.
 */
#include "policy/automaton.h"

#include <string.h>

#include "policy/moves.h"

/* A set is this word, then its items in order. */
#define HEADER(earned, place) ((earned) << 3 | (place))
#define HEADER_EARNED(header) ((header) >> 3)
#define HEADER_PLACE(header) ((header)&7)

/* Looking a state up costs about as much as this many items. */
#define LOOKUP_STEPS 8

struct visit {
	uint32_t round;
	uint16_t phases;
};

struct builder {
	const struct nfa *nfa;
	struct automaton *automaton;
	struct moves moves;
	struct words reached, common, set;
	struct visit *visits;
	uint32_t round;
	uint64_t steps;
};

struct scores automaton_scores(const struct automaton *automaton, uint32_t id)
{
	struct scores scores;

	memcpy(&scores, interned(&automaton->scores, id, NULL), sizeof(scores));
	return scores;
}

static const struct node *node_of(const struct builder *builder, uint32_t item)
{
	return &builder->nfa->nodes.items[ITEM_NODE(item)];
}

static int compare_items(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return (a > b) - (a < b);
}

static void sort_items(struct builder *builder, uint32_t *items, size_t count)
{
	/* Nearly every set is tiny, and qsort() would then cost more than all the rest. */
	if (count > 48) {
		qsort(items, count, sizeof(*items), compare_items);
		builder->steps += count * LOOKUP_STEPS;
		return;
	}
	for (size_t i = 1; i < count; i++) {
		uint32_t item = items[i];
		size_t at = i;

		for (; at && items[at - 1] > item; at--)
			items[at] = items[at - 1];
		items[at] = item;
	}
}

/* Empties `reached` into `set`, following jumps. Returns whether a mark or an except is there. */
static bool follow_jumps(struct builder *builder, const struct scores *earned)
{
	const struct edge *edges = builder->nfa->edges.items;
	struct words *reached = &builder->reached;
	bool eventful = false;

	builder->round++;
	while (reached->count) {
		uint32_t item = reached->items[--reached->count];
		struct visit *visit = &builder->visits[ITEM_NODE(item)];
		const struct node *node = node_of(builder, item);

		builder->steps++;
		if (visit->round != builder->round)
			*visit = (struct visit){ .round = builder->round };
		if (visit->phases >> ITEM_PHASE(item) & 1 || !scores_beat(&node->scores, earned))
			continue;
		visit->phases |= 1 << ITEM_PHASE(item);
		eventful |= node->mark || node->role;
		if (node->edges || node->mark || item & INSIDE)
			VEC_PUSH(&builder->set, item);
		for (uint32_t i = item & INSIDE ? 0 : node->jumps; i; i = edges[i].next)
			VEC_PUSH(reached, ITEM(edges[i].to, ITEM_PHASE(item)));
	}
	return eventful;
}

/* The items of one rule with excepts, or one shared item. */
struct group {
	const uint32_t *end;
	bool targets, excepts;
	unsigned target_marks, except_marks; /* a bit for each enum mark */
};

static struct group group_at(const struct builder *builder, const uint32_t *item,
			     const uint32_t *end)
{
	const struct node *first = node_of(builder, *item);
	struct group group = { 0 };

	do {
		const struct node *node = node_of(builder, *item);

		if (node->role == ROLE_EXCEPT) {
			group.excepts = true;
			group.except_marks |= 1 << node->mark;
		} else {
			group.targets = true;
			group.target_marks |= 1 << node->mark;
		}
	} while (++item < end && first->role && node_of(builder, *item)->role &&
		 node_of(builder, *item)->rule == first->rule);
	group.end = item;
	return group;
}

/* Drops the rules whose fate is sealed. Returns whether any of them adds to `earned`. */
static bool retire_rules(struct builder *builder, struct scores *earned)
{
	uint32_t *kept = builder->set.items + 1;
	const uint32_t *item = kept, *end = builder->set.items + builder->set.count;
	bool gained = false;

	while (item < end) {
		struct group group = group_at(builder, item, end);
		bool covers = group.target_marks & 1 << MARK_COVER;

		if (covers && !group.excepts) {
			scores_merge(earned, &node_of(builder, *item)->scores);
			gained = true;
		} else if (group.targets && !(group.except_marks & 1 << MARK_COVER)) {
			for (; item < group.end; item++) {
				const struct node *node = node_of(builder, *item);

				if (!covers || node->role == ROLE_EXCEPT ||
				    node->mark == MARK_COVER)
					*kept++ = *item;
			}
		}
		item = group.end;
	}
	builder->set.count = kept - builder->set.items;
	return gained;
}

static void drop_beaten(struct builder *builder, const struct scores *earned)
{
	struct words *set = &builder->set;
	size_t kept = 1;

	for (size_t i = 1; i < set->count; i++)
		if (scores_beat(&node_of(builder, set->items[i])->scores, earned))
			set->items[kept++] = set->items[i];
	set->count = kept;
}

/* The state for the items in `reached`, which it empties. */
static uint32_t settle(struct builder *builder, uint32_t earned_id, enum place place)
{
	struct automaton *automaton = builder->automaton;
	struct scores earned = automaton_scores(automaton, earned_id);
	struct words *set = &builder->set;
	bool eventful;

	set->count = 0;
	VEC_PUSH(set, 0);
	eventful = follow_jumps(builder, &earned);
	sort_items(builder, set->items + 1, set->count - 1);
	if (eventful && retire_rules(builder, &earned)) {
		drop_beaten(builder, &earned);
		earned_id = intern(&automaton->scores, earned.slots, SLOT_COUNT);
	}
	set->items[0] = HEADER(earned_id, place);
	builder->steps += LOOKUP_STEPS + set->count;
	return intern(&automaton->sets, set->items, set->count);
}

/* The scores of input that ends in `state`, where MARK_COVER and `mark` count. */
static uint32_t outcome_of(struct builder *builder, uint32_t state, enum mark mark)
{
	struct automaton *automaton = builder->automaton;
	unsigned counted = 1 << MARK_COVER | 1 << mark;
	size_t count;
	const uint32_t *set = interned(&automaton->sets, state, &count);
	struct scores scores = automaton_scores(automaton, HEADER_EARNED(set[0]));
	bool gained = false;

	for (const uint32_t *item = set + 1; item < set + count;) {
		struct group group = group_at(builder, item, set + count);

		if (group.target_marks & counted && !(group.except_marks & counted)) {
			scores_merge(&scores, &node_of(builder, *item)->scores);
			gained = true;
		}
		item = group.end;
	}
	return gained ? intern(&automaton->scores, scores.slots, SLOT_COUNT)
		      : HEADER_EARNED(set[0]);
}

static enum place place_after(enum place place, uint8_t byte)
{
	if (place == PLACE_SOCKETS)
		return byte == KEY_UNIX_PATH ? PLACE_PATHS : PLACE_KEY;
	if (place == PLACE_KEY || place == PLACE_NOWHERE)
		return place;
	if (byte != '/')
		return PLACE_FILE;
	return place == PLACE_DIRECTORY ? PLACE_NOWHERE : PLACE_DIRECTORY;
}

static void take_byte(struct builder *builder, uint8_t byte)
{
	builder->reached.count = 0;
	builder->steps += 1 + builder->moves.count / 2;
	VEC_EACH (move, &builder->moves)
		if (move->first <= byte && byte <= move->last)
			VEC_PUSH(&builder->reached, move->item);
}

static bool reached_common(const struct builder *builder)
{
	if (builder->reached.count != builder->common.count)
		return false;
	for (size_t i = 0; i < builder->common.count; i++)
		if (builder->reached.items[i] != builder->common.items[i])
			return false;
	return true;
}

/* The state that `byte` leads to. Most bytes do what 0 does, which `row` starts with. */
static uint32_t step(struct builder *builder, uint32_t header, uint8_t byte, uint32_t row)
{
	enum place from = HEADER_PLACE(header), place = place_after(from, byte);

	if (place == PLACE_NOWHERE)
		return intern(&builder->automaton->sets, (uint32_t[]){ HEADER(0, place) }, 1);
	take_byte(builder, byte);
	if (byte == 0) {
		builder->common.count = 0;
		VEC_EACH (item, &builder->reached)
			VEC_PUSH(&builder->common, *item);
	} else if (place == place_after(from, 0) && reached_common(builder)) {
		return SPAN_STATE(builder->automaton->spans.items[row]);
	}
	return settle(builder, HEADER_EARNED(header), place);
}

static bool within_limits(const struct builder *builder)
{
	const struct automaton *automaton = builder->automaton;
	size_t words = automaton->sets.words.count + automaton->scores.words.count +
		       automaton->spans.count;

	return automaton->sets.ends.count <= AUTOMATON_STATE_LIMIT &&
	       words <= AUTOMATON_WORD_LIMIT && builder->steps <= AUTOMATON_STEP_LIMIT;
}

/* Adds the row of a state. Returns -1 past a limit, which a single row can reach. */
static int expand(struct builder *builder, uint32_t id)
{
	struct automaton *automaton = builder->automaton;
	struct words *spans = &automaton->spans;
	size_t count;
	const uint32_t *set = interned(&automaton->sets, id, &count);
	uint32_t header = set[0], directory = id;
	struct state state = { .row = spans->count, .place = HEADER_PLACE(header) };
	uint8_t special = state.place == PLACE_SOCKETS ? KEY_UNIX_PATH : '/';

	moves_find(&builder->moves, builder->nfa, set + 1, count - 1);
	if (state.place != PLACE_KEY)
		moves_cut(&builder->moves, special, special);
	for (unsigned byte = 0, end; byte < 256; byte = end) {
		uint32_t next = step(builder, header, byte, state.row);

		if (!within_limits(builder))
			return -1;
		end = moves_next_cut(&builder->moves, byte);
		if (byte && SPAN_STATE(spans->items[spans->count - 1]) == next)
			spans->count--;
		VEC_PUSH(spans, SPAN(next, end - 1));
		if (byte == '/')
			directory = next;
	}
	state.length = spans->count - state.row;
	state.outcome = state.place == PLACE_FILE ? outcome_of(builder, directory, MARK_FILE)
						  : outcome_of(builder, id, MARK_EXACT);
	VEC_PUSH(&automaton->states, state);
	return 0;
}

static uint32_t start_at(struct builder *builder, uint32_t node, enum place place)
{
	VEC_PUSH(&builder->reached, ITEM(node, 0));
	return settle(builder, 0, place);
}

int automaton_build(const struct nfa *nfa, struct automaton *out)
{
	AUTO_FREE struct visit *visits = xcalloc(nfa->nodes.count, sizeof(*visits));
	struct builder builder = { .nfa = nfa, .automaton = out, .visits = visits };
	int result = 0;

	*out = (struct automaton){ 0 };
	intern(&out->scores, (struct scores){ 0 }.slots, SLOT_COUNT);
	out->paths = start_at(&builder, nfa->paths, PLACE_PATHS);
	out->sockets = start_at(&builder, nfa->sockets, PLACE_SOCKETS);
	while (result == 0 && out->states.count < out->sets.ends.count)
		result = expand(&builder, out->states.count);
	free(builder.moves.items);
	words_clear(&builder.reached);
	words_clear(&builder.common);
	words_clear(&builder.set);
	return result;
}

void automaton_clear(struct automaton *automaton)
{
	free(automaton->states.items);
	words_clear(&automaton->spans);
	interner_clear(&automaton->scores);
	interner_clear(&automaton->sets);
	*automaton = (struct automaton){ 0 };
}

unsigned automaton_blame(const struct automaton *automaton, const struct nfa *nfa)
{
	AUTO_FREE uint32_t *uses = xcalloc(nfa->nodes.count, sizeof(*uses));
	AUTO_FREE uint64_t *blame = xcalloc(UINT16_MAX + 1, sizeof(*blame));
	uint64_t states = automaton->sets.ends.count;
	unsigned worst = RULE_FIRST;

	for (uint32_t state = 0; state < states; state++) {
		size_t count;
		const uint32_t *set = interned(&automaton->sets, state, &count);

		for (size_t i = 1; i < count; i++)
			if (i == 1 || ITEM_NODE(set[i]) != ITEM_NODE(set[i - 1]))
				uses[ITEM_NODE(set[i])]++;
	}
	/* The pairs of states that a node tells apart: none, if it is in every set. */
	for (size_t i = 0; i < nfa->nodes.count; i++)
		blame[nfa->nodes.items[i].rule] += uses[i] * (states - uses[i]);
	for (unsigned rule = RULE_FIRST; rule <= UINT16_MAX; rule++)
		if (blame[rule] > blame[worst])
			worst = rule;
	return worst;
}
