/* The shape that a document's nodes should have, and what to say when they have another. */
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "policy/load/document.h"

#define WORD_LIMIT 32

const struct node *node_get(const struct node *node, const char *key)
{
	for (size_t i = 0; node && node->type == NODE_MAP && i < node->children.count; i += 2)
		if (strcmp(node->children.items[i]->text, key) == 0)
			return node->children.items[i + 1];
	return NULL;
}

size_t node_count(const struct node *node)
{
	if (!node || (node->type == NODE_NULL && node->text[0] != '~'))
		return 0;
	return node->type == NODE_LIST ? node->children.count : 1;
}

const struct node *node_item(const struct node *node, size_t index)
{
	return node->type == NODE_LIST ? node->children.items[index] : node;
}

/* The edit distance between two words. Swapping neighbours costs one, and case is ignored. */
static size_t distance(const char *a, const char *b)
{
	size_t cost[WORD_LIMIT + 1][WORD_LIMIT + 1], rows = strlen(a), columns = strlen(b);

	if (rows > WORD_LIMIT || columns > WORD_LIMIT)
		return WORD_LIMIT;
	for (size_t i = 0; i <= WORD_LIMIT; i++)
		cost[i][0] = cost[0][i] = i;
	for (size_t i = 1; i <= rows; i++) {
		for (size_t j = 1; j <= columns; j++) {
			size_t best = cost[i - 1][j - 1] + (tolower((uint8_t)a[i - 1]) != b[j - 1]);

			best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

static char *advice(const char *word, const char *const *choices)
{
	size_t least = strlen(word) > 4 ? 3 : 2;
	const char *nearest = NULL;
	char *text;

	for (const char *const *choice = choices; *choice; choice++) {
		size_t edits = distance(word, *choice);

		if (edits < least) {
			least = edits;
			nearest = *choice;
		}
	}
	if (nearest)
		return xasprintf("did you mean \"%s\"?", nearest);
	if (strstr(word, "\xc2\xa0"))
		return xstrdup("it has a no-break space (U+00A0); use plain spaces");
	text = xasprintf("use %s", choices[0]);
	for (size_t i = 1; choices[i]; i++) {
		AUTO_FREE char *before = text;

		text = xasprintf("%s%s%s", before, choices[i + 1] ? ", " : " or ", choices[i]);
	}
	return text;
}

int node_expect_scalar(const struct node *node, const char *where, struct error *err)
{
	if (node->type == NODE_SCALAR)
		return 0;
	if (node->type == NODE_NULL)
		return fail_at(err, node->origin, "\"%s\" needs a value%s", where,
			       node->text[0] == '~'
				       ? "; for ~, write $USER_HOME or $HOME, or [] for nothing"
				       : "");
	return fail_at(err, node->origin, "\"%s\" needs a single value, not a %s", where,
		       node->type == NODE_MAP
			       ? "map; put quotes around a value that has \": \" or starts with {"
			       : "list; put quotes around a value that starts with [, such as an "
				 "IPv6 address");
}

int node_expect_map(const struct node *node, const char *where, const char *const *keys,
		    struct error *err)
{
	if (!node || node->type == NODE_NULL)
		return 0;
	if (node->type == NODE_SCALAR && strstr(node->text, ":\xc2\xa0"))
		return fail_at(err, node->origin,
			       "a colon has a no-break space (U+00A0) after it; use a plain space");
	if (node->type != NODE_MAP)
		return fail_at(err, node->origin,
			       "\"%s\" needs keys with values, such as \"%s: ...\"", where,
			       keys ? keys[0] : "NAME");
	for (size_t i = 0; keys && i < node->children.count; i += 2) {
		const struct node *key = node->children.items[i];
		const char *const *known = keys;
		AUTO_FREE char *hint = NULL;

		while (*known && strcmp(*known, key->text) != 0)
			known++;
		if (*known)
			continue;
		hint = advice(key->text, keys);
		if (!*where)
			return fail_at(err, key->origin, "unknown key " QUOTED "; %s", key->text,
				       hint);
		return fail_at(err, key->origin, "unknown key " QUOTED " under \"%s\"; %s",
			       key->text, where, hint);
	}
	return 0;
}

int node_choose(const struct node *node, const char *where, const char *const *choices,
		struct error *err)
{
	AUTO_FREE char *hint = NULL;

	if (node_expect_scalar(node, where, err) < 0)
		return -1;
	for (int i = 0; choices[i]; i++)
		if (strcasecmp(choices[i], node->text) == 0)
			return i;
	hint = advice(node->text, choices);
	return fail_at(err, node->origin, "unknown value " QUOTED " for \"%s\"; %s", node->text,
		       where, hint);
}
