#include "policy/compile/nfa.h"

#include <string.h>

/* How one prefix extends another. */
enum extension {
	EXTEND_OWN,
	EXTEND_RANGE,
	EXTEND_SET,
	EXTEND_ANY_BYTES,
	EXTEND_LABELS,
	EXTEND_STAR,
	EXTEND_DEEP,
	EXTEND_MARK,
};

uint32_t nfa_node(struct nfa *nfa)
{
	struct node node = { .rule = nfa->rule, .group = nfa->group, .role = nfa->role };

	if (nfa->role == ROLE_EXCEPT)
		node.scores = nfa->scores;
	VEC_PUSH(&nfa->nodes, node);
	return nfa->nodes.count - 1;
}

void nfa_init(struct nfa *nfa)
{
	*nfa = (struct nfa){ 0 };
	VEC_PUSH(&nfa->edges, (struct edge){ 0 });
	nfa->paths = nfa_node(nfa);
	nfa->sockets = nfa_node(nfa);
}

static void forget_prefixes(struct nfa *nfa)
{
	interner_clear(&nfa->prefixes);
	words_clear(&nfa->prefix_nodes);
}

void nfa_clear(struct nfa *nfa)
{
	forget_prefixes(nfa);
	free(nfa->nodes.items);
	free(nfa->edges.items);
	*nfa = (struct nfa){ 0 };
}

static void prepend(struct nfa *nfa, uint32_t *list, struct edge edge)
{
	edge.next = *list;
	*list = nfa->edges.count;
	VEC_PUSH(&nfa->edges, edge);
}

void nfa_jump(struct nfa *nfa, uint32_t from, uint32_t to)
{
	prepend(nfa, &nfa->nodes.items[from].jumps, (struct edge){ .to = to });
}

static void add_edge(struct nfa *nfa, uint32_t from, uint32_t to, uint8_t first, uint8_t last)
{
	prepend(nfa, &nfa->nodes.items[from].edges,
		(struct edge){ .to = to, .first = first, .last = last });
}

static void add_wide_edge(struct nfa *nfa, uint32_t from, uint32_t to)
{
	prepend(nfa, &nfa->nodes.items[from].edges,
		(struct edge){ .to = to, .first = 0x80, .last = 0xff, .wide = true });
}

/* Finds the node for a prefix. If it is new, returns true, and the caller adds the edges to it. */
static bool extend_by(struct nfa *nfa, const uint32_t *key, size_t count, uint32_t *node)
{
	uint32_t id = intern(&nfa->prefixes, key, count);
	bool fresh = id == nfa->prefix_nodes.count;

	if (fresh)
		VEC_PUSH(&nfa->prefix_nodes, nfa_node(nfa));
	*node = nfa->prefix_nodes.items[id];
	return fresh;
}

static bool extend(struct nfa *nfa, uint32_t from, enum extension how, uint32_t detail,
		   uint32_t *node)
{
	return extend_by(nfa, (uint32_t[]){ from, how << 24 | detail }, 2, node);
}

uint32_t nfa_begin(struct nfa *nfa, uint32_t anchor)
{
	uint32_t to = anchor;

	if (nfa->role != ROLE_SHARED &&
	    extend(nfa, anchor, EXTEND_OWN, nfa->role << 16 | nfa->group, &to))
		nfa_jump(nfa, anchor, to);
	return to;
}

uint32_t nfa_range(struct nfa *nfa, uint32_t from, uint8_t first, uint8_t last)
{
	uint32_t to;

	if (extend(nfa, from, EXTEND_RANGE, first << 8 | last, &to))
		add_edge(nfa, from, to, first, last);
	return to;
}

uint32_t nfa_any_bytes(struct nfa *nfa, uint32_t from)
{
	uint32_t to;

	if (extend(nfa, from, EXTEND_ANY_BYTES, 0, &to)) {
		nfa_jump(nfa, from, to);
		add_edge(nfa, to, to, 0, 0xff);
		nfa->nodes.items[to].floats = true;
	}
	return to;
}

uint32_t nfa_labels(struct nfa *nfa, uint32_t from, bool many)
{
	uint32_t to;

	if (!extend(nfa, from, EXTEND_LABELS, many, &to))
		return to;
	for (int again = 0; again < 2; again++) {
		add_edge(nfa, again ? to : from, to, NAME_END_LOCAL + 1, many ? '.' : '.' - 1);
		add_edge(nfa, again ? to : from, to, '.' + 1, 0xff);
	}
	return to;
}

static bool set_has(const struct token *set, unsigned byte)
{
	return byte < 0x80 && set->ascii[byte / 32] >> byte % 32 & 1;
}

static uint32_t add_set(struct nfa *nfa, uint32_t from, const struct token *set)
{
	uint32_t key[2 + COUNT(set->ascii)] = { from, EXTEND_SET << 24 | set->wide }, to;

	memcpy(key + 2, set->ascii, sizeof(set->ascii));
	if (!extend_by(nfa, key, COUNT(key), &to))
		return to;
	for (unsigned first = 0, end; first < 0x80; first = end + 1) {
		for (end = first; set_has(set, end);)
			end++;
		if (end > first)
			add_edge(nfa, from, to, first, end - 1);
	}
	if (set->wide)
		add_wide_edge(nfa, from, to);
	return to;
}

/* If `token` ends an alternative, returns the token after the closing braces. */
static const struct token *past_braces(const struct token *token)
{
	for (int depth = 0; depth || token->kind == TOKEN_COMMA || token->kind == TOKEN_CLOSE;
	     token++) {
		if (token->kind == TOKEN_OPEN || (token->kind == TOKEN_COMMA && !depth))
			depth++;
		else if (token->kind == TOKEN_CLOSE && depth)
			depth--;
	}
	return token;
}

/* "*" matches bytes, which takes fewer states, unless what follows could start mid-character. */
static uint32_t add_star(struct nfa *nfa, uint32_t from, const struct token *next)
{
	enum mark tail = next == nfa->last && next->kind == TOKEN_END ? nfa->tail : MARK_NONE;
	bool bytewise = next->kind == TOKEN_END || next->kind == TOKEN_END_OPTIONAL ||
			(next->kind == TOKEN_SET && !next->wide) ||
			(next->kind == TOKEN_BYTE && (next->byte & 0xc0) != 0x80);
	uint32_t to;

	if (!extend(nfa, from, EXTEND_STAR, tail << 1 | bytewise, &to))
		return to;
	nfa->nodes.items[to].tail = tail;
	nfa_jump(nfa, from, to);
	add_edge(nfa, to, to, 0, '/' - 1);
	add_edge(nfa, to, to, '/' + 1, bytewise ? 0xff : 0x7f);
	if (!bytewise)
		add_wide_edge(nfa, to, to);
	return to;
}

static uint32_t add_deep(struct nfa *nfa, uint32_t from)
{
	uint32_t skipping = nfa_any_bytes(nfa, from), to;

	if (extend(nfa, from, EXTEND_DEEP, 0, &to)) {
		nfa_jump(nfa, from, to);
		add_edge(nfa, skipping, to, '/', '/');
	}
	return to;
}

static uint32_t add_sequence(struct nfa *nfa, uint32_t at, const struct token **token);

static uint32_t add_braces(struct nfa *nfa, uint32_t from, const struct token **token)
{
	AUTO(words_clear) struct words ends = { 0 };
	uint32_t to;

	while ((*token)->kind != TOKEN_CLOSE) {
		(*token)++;
		to = add_sequence(nfa, from, token);
		VEC_PUSH(&ends, to);
	}
	to = nfa_node(nfa);
	VEC_EACH (end, &ends)
		nfa_jump(nfa, *end, to);
	return to;
}

/* Stops at the token that ends an alternative or a component. */
static uint32_t add_sequence(struct nfa *nfa, uint32_t at, const struct token **token)
{
	for (;; (*token)++) {
		switch ((*token)->kind) {
		case TOKEN_BYTE:
			at = nfa_range(nfa, at, (*token)->byte, (*token)->byte);
			break;
		case TOKEN_SET:
			at = add_set(nfa, at, *token);
			break;
		case TOKEN_STAR:
			at = add_star(nfa, at, past_braces(*token + 1));
			break;
		case TOKEN_OPEN:
			at = add_braces(nfa, at, token);
			break;
		default:
			return at;
		}
	}
}

static uint32_t add_component(struct nfa *nfa, uint32_t from, const struct token **token)
{
	uint32_t end = nfa_range(nfa, add_sequence(nfa, from, token), '/', '/'), either;

	if ((*token)->kind != TOKEN_END_OPTIONAL)
		return end;
	either = nfa_node(nfa);
	nfa_jump(nfa, from, either);
	nfa_jump(nfa, end, either);
	return either;
}

void nfa_pattern(struct nfa *nfa, uint32_t from, const struct tokens *tokens, enum mark mark)
{
	uint32_t at = nfa_range(nfa, from, '/', '/');

	nfa->last = tokens->count ? &tokens->items[tokens->count - 1] : NULL;
	nfa->tail = nfa->role == ROLE_EXCEPT ? MARK_NONE : mark;
	for (const struct token *token = tokens->items;
	     token && token < tokens->items + tokens->count; token++)
		at = token->kind == TOKEN_DEEP ? add_deep(nfa, at) : add_component(nfa, at, &token);
	nfa_mark(nfa, at, mark);
}

/* Returns the rule's node in which a matched target waits while an exception may still match. */
static uint32_t waiting_node(struct nfa *nfa)
{
	if (!nfa->waiting || nfa->nodes.items[nfa->waiting].rule != nfa->rule) {
		nfa->waiting = nfa_node(nfa);
		nfa->nodes.items[nfa->waiting].scores = nfa->scores;
		nfa->nodes.items[nfa->waiting].mark = MARK_COVER;
		nfa->nodes.items[nfa->waiting].floats = true;
		add_edge(nfa, nfa->waiting, nfa->waiting, 0, 0xff);
	}
	return nfa->waiting;
}

void nfa_mark(struct nfa *nfa, uint32_t at, enum mark mark)
{
	uint32_t to;

	if (nfa->role == ROLE_TARGET && mark == MARK_COVER) {
		nfa_jump(nfa, at, waiting_node(nfa));
		return;
	}
	if (extend(nfa, at, EXTEND_MARK, mark, &to))
		nfa_jump(nfa, at, to);
	nfa->nodes.items[to].mark = mark;
	scores_merge(&nfa->nodes.items[to].scores, &nfa->scores);
}

static void inherit(struct nfa *nfa, struct node *node, uint32_t list)
{
	for (; list; list = nfa->edges.items[list].next)
		scores_merge(&node->scores, &nfa->nodes.items[nfa->edges.items[list].to].scores);
}

static void set_afloat(struct nfa *nfa, uint32_t list)
{
	for (; list; list = nfa->edges.items[list].next)
		nfa->nodes.items[nfa->edges.items[list].to].floats = true;
}

void nfa_finish(struct nfa *nfa)
{
	VEC_EACH (node, &nfa->nodes) {
		if (node->floats) {
			set_afloat(nfa, node->edges);
			set_afloat(nfa, node->jumps);
		}
	}
	/*
	 * One backward pass is enough: edges lead to later nodes, or to ones made with their
	 * scores.
	 */
	for (size_t i = nfa->nodes.count; i-- > 0;) {
		struct node *node = &nfa->nodes.items[i];

		inherit(nfa, node, node->edges);
		inherit(nfa, node, node->jumps);
	}
	forget_prefixes(nfa);
}
