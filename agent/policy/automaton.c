/*
 * The subset construction. A state stands for a place, the scores earned by rules that cover
 * everything from here on, and the NFA nodes that could still beat those scores.
 */
#include "policy/automaton.h"

#include <string.h>

/* What a UTF-8 character under way needs next. */
enum need {
	NEED_NOTHING,
	NEED_ONE,
	NEED_TWO,
	NEED_THREE,
	NEED_TWO_AFTER_E0,
	NEED_TWO_AFTER_ED,
	NEED_THREE_AFTER_F0,
	NEED_THREE_AFTER_F4,
};

static const struct {
	uint8_t first, last;
	enum need then;
} NEEDS[] = {
	[NEED_ONE] = { 0x80, 0xbf, NEED_NOTHING },
	[NEED_TWO] = { 0x80, 0xbf, NEED_ONE },
	[NEED_THREE] = { 0x80, 0xbf, NEED_TWO },
	[NEED_TWO_AFTER_E0] = { 0xa0, 0xbf, NEED_ONE },
	[NEED_TWO_AFTER_ED] = { 0x80, 0x9f, NEED_ONE },
	[NEED_THREE_AFTER_F0] = { 0x90, 0xbf, NEED_TWO },
	[NEED_THREE_AFTER_F4] = { 0x80, 0x8f, NEED_TWO },
};

static const struct lead {
	uint8_t first, last;
	enum need need;
} LEADS[] = {
	{ 0xc2, 0xdf, NEED_ONE },   { 0xe0, 0xe0, NEED_TWO_AFTER_E0 },
	{ 0xe1, 0xec, NEED_TWO },   { 0xed, 0xed, NEED_TWO_AFTER_ED },
	{ 0xee, 0xef, NEED_TWO },   { 0xf0, 0xf0, NEED_THREE_AFTER_F0 },
	{ 0xf1, 0xf3, NEED_THREE }, { 0xf4, 0xf4, NEED_THREE_AFTER_F4 },
};

/*
 * An item is a node and a phase. A wide edge that meets a lead byte cannot know yet whether a
 * character follows, so it bets both ways: an INSIDE item reaches its node if the need is met, and
 * one that took the byte as a stray goes on, but dies if the need is met.
 */
#define INSIDE 8u
#define ITEM(node, phase) ((node) << 4 | (phase))
#define ITEM_NODE(item) ((item) >> 4)
#define ITEM_PHASE(item) ((item)&15)
#define ITEM_NEED(item) ((item)&7)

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

/* A way out of the state at hand. */
struct move {
	uint32_t item;
	uint8_t first, last;
};

struct builder {
	const struct nfa *nfa;
	struct automaton *automaton;
	VEC(struct move) moves;
	uint64_t cuts[5]; /* a bit for each byte at which the moves may change, and for 256 */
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

static void cut_around(struct builder *builder, unsigned first, unsigned last)
{
	builder->cuts[first / 64] |= 1ull << first % 64;
	builder->cuts[(last + 1) / 64] |= 1ull << (last + 1) % 64;
}

static unsigned cut_after(const struct builder *builder, unsigned byte)
{
	unsigned word = ++byte / 64;
	uint64_t bits = builder->cuts[word] & ~0ull << byte % 64;

	while (!bits)
		bits = builder->cuts[++word];
	return 64 * word + __builtin_ctzll(bits);
}

static void add_move(struct builder *builder, unsigned first, unsigned last, uint32_t item)
{
	if (first > last)
		return;
	VEC_PUSH(&builder->moves, (struct move){ item, first, last });
	cut_around(builder, first, last);
}

/* Moves on a range of bytes, for an item whose last stray byte may yet start a character. */
static void add_range(struct builder *builder, unsigned first, unsigned last, uint32_t to,
		      enum need need)
{
	unsigned low = NEEDS[need].first, high = NEEDS[need].last;

	if (!need || last < low || first > high) {
		add_move(builder, first, last, ITEM(to, 0));
		return;
	}
	add_move(builder, first, low - 1, ITEM(to, 0));
	add_move(builder, high + 1, last, ITEM(to, 0));
	if (NEEDS[need].then)
		add_move(builder, first > low ? first : low, last < high ? last : high,
			 ITEM(to, NEEDS[need].then));
}

static void add_wide(struct builder *builder, uint32_t to, enum need need)
{
	add_range(builder, 0x80, LEADS[0].first - 1, to, need);
	for (const struct lead *lead = LEADS; lead < LEADS + COUNT(LEADS); lead++) {
		add_move(builder, lead->first, lead->last, ITEM(to, lead->need));
		add_move(builder, lead->first, lead->last, ITEM(to, lead->need | INSIDE));
	}
	add_move(builder, LEADS[COUNT(LEADS) - 1].last + 1, 0xff, ITEM(to, 0));
}

static void add_moves(struct builder *builder, uint32_t item)
{
	const struct edge *edges = builder->nfa->edges.items;
	enum need need = ITEM_NEED(item), then = NEEDS[need].then;

	if (item & INSIDE) {
		add_move(builder, NEEDS[need].first, NEEDS[need].last,
			 ITEM(ITEM_NODE(item), then ? then | INSIDE : 0));
		return;
	}
	for (uint32_t i = node_of(builder, item)->edges; i; i = edges[i].next) {
		if (edges[i].wide)
			add_wide(builder, edges[i].to, need);
		else
			add_range(builder, edges[i].first, edges[i].last, edges[i].to, need);
	}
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

static void expand(struct builder *builder, uint32_t id)
{
	struct automaton *automaton = builder->automaton;
	struct words *spans = &automaton->spans;
	size_t count;
	const uint32_t *set = interned(&automaton->sets, id, &count);
	uint32_t header = set[0], directory = id;
	struct state state = { .row = spans->count, .place = HEADER_PLACE(header) };
	uint8_t special = state.place == PLACE_SOCKETS ? KEY_UNIX_PATH : '/';

	builder->moves.count = 0;
	memset(builder->cuts, 0, sizeof(builder->cuts));
	cut_around(builder, 0, 0xff);
	if (state.place != PLACE_KEY)
		cut_around(builder, special, special);
	for (size_t i = 1; i < count; i++)
		add_moves(builder, set[i]);

	for (unsigned byte = 0, end; byte < 256; byte = end) {
		uint32_t next = step(builder, header, byte, state.row);

		end = cut_after(builder, byte);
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
}

static bool within_limits(const struct builder *builder)
{
	const struct automaton *automaton = builder->automaton;
	size_t words = automaton->sets.words.count + automaton->scores.words.count +
		       automaton->spans.count;

	return automaton->sets.ends.count <= AUTOMATON_STATE_LIMIT &&
	       words <= AUTOMATON_WORD_LIMIT && builder->steps <= AUTOMATON_STEP_LIMIT;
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

	*out = (struct automaton){ 0 };
	intern(&out->scores, (struct scores){ 0 }.slots, SLOT_COUNT);
	out->paths = start_at(&builder, nfa->paths, PLACE_PATHS);
	out->sockets = start_at(&builder, nfa->sockets, PLACE_SOCKETS);
	while (out->states.count < out->sets.ends.count && within_limits(&builder))
		expand(&builder, out->states.count);
	free(builder.moves.items);
	words_clear(&builder.reached);
	words_clear(&builder.common);
	words_clear(&builder.set);
	return out->states.count == out->sets.ends.count ? 0 : -1;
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
