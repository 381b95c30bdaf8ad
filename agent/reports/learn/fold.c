/* Folds the needed paths into a few rules, none of them much wider than what was needed. */
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "reports/learn/tree.h"

#define READING (ACCESS_BIT(ACCESS_READ) | ACCESS_BIT(ACCESS_LIST))
#define WORKDIR_ENTRIES 3
#define MADE_ENTRIES 8

/*
 * Stronger accesses are folded first, so that an access that they imply needs no rule of its own.
 */
static const enum access order[] = { ACCESS_WRITE, ACCESS_EXEC, ACCESS_MAP, ACCESS_READ,
				     ACCESS_LIST };

static const struct {
	enum rule_kind kind;
	uint8_t implies;
} grants[] = {
	[ACCESS_READ] = { FILES_READ, READING },
	[ACCESS_LIST] = { FILES_LIST, ACCESS_BIT(ACCESS_LIST) },
	[ACCESS_WRITE] = { FILES_WRITE, READING | ACCESS_BIT(ACCESS_WRITE) },
	[ACCESS_EXEC] = { EXEC_ALLOW, READING | ACCESS_BIT(ACCESS_EXEC) | ACCESS_BIT(ACCESS_MAP) },
	[ACCESS_MAP] = { EXEC_LIBRARIES, READING | ACCESS_BIT(ACCESS_MAP) },
};

const char *access_key(enum access access)
{
	return rule_kind_name(grants[access].kind);
}

static bool is_covered(const struct place *place, enum access access)
{
	for (size_t i = 0; order[i] != access; i++)
		if (place->granted & ACCESS_BIT(order[i]) &&
		    grants[order[i]].implies & ACCESS_BIT(access))
			return true;
	return false;
}

/*
 * Returns how many entries of a directory must need an access before the whole directory gets it.
 */
static unsigned threshold(const struct place *place, enum access access,
			  const struct folding *folding, bool all_made)
{
	if (place->wide || place->guarded & grants[access].implies)
		return UINT_MAX;
	if (access == ACCESS_EXEC)
		return place->in_workdir && !folding->with_digests ? WORKDIR_ENTRIES : UINT_MAX;
	if (access == ACCESS_WRITE)
		return place->in_workdir ? WORKDIR_ENTRIES : all_made ? MADE_ENTRIES : UINT_MAX;
	return folding->reads;
}

/*
 * Sets `granted` where a rule should go. Returns whether the place or one beneath needs the access.
 */
static bool mark(struct place *place, enum access access, const struct folding *folding)
{
	AUTO(strings_clear) struct strings entries = { 0 };
	bool own = place->needed & ACCESS_BIT(access), all_made = true;

	if (is_covered(place, access))
		return false;
	VEC_EACH (child, &place->children) {
		if (!mark(*child, access, folding))
			continue;
		VEC_PUSH(&entries, place_pattern(*child));
		all_made &= (*child)->made;
	}
	strings_sort_unique(&entries);
	/* files.list covers a single directory, so for it `granted` means the whole subtree. */
	if ((own && access != ACCESS_LIST) ||
	    entries.count >= threshold(place, access, folding, all_made) ||
	    ((own || entries.count) && place->made && place->directory && !place->wide))
		place->granted |= ACCESS_BIT(access);
	return own || entries.count;
}

/* Lists the withheld paths beneath a granted directory, as exceptions to its rule. */
static void add_excepts(const struct place *place, uint8_t accesses, json_t *excepts)
{
	VEC_EACH (child, &place->children) {
		AUTO_FREE char *text = NULL;

		if (!((*child)->guarded & accesses))
			continue;
		if ((*child)->withheld & accesses) {
			text = place_text(*child);
			json_array_append_new(excepts, json_string(text));
		} else {
			add_excepts(*child, accesses, excepts);
		}
	}
}

static json_t *rule_for(const struct place *place, enum access access, bool with_digests)
{
	AUTO(json_decref_auto) json_t *excepts = json_array();
	AUTO_FREE char *text = place_text(place), *digest = NULL;

	if (access == ACCESS_LIST)
		return json_sprintf("%s%s", text, place->granted & ACCESS_BIT(access) ? "/**" : "");
	add_excepts(place, grants[access].implies, excepts);
	if (json_array_size(excepts))
		return json_pack("{ss sO}", "path", text, "except", excepts);
	if (!with_digests || access != ACCESS_EXEC || !place->digest || place->digests_differ ||
	    place->made || place->directory)
		return json_string(text);
	digest = text_hex(place->digest, DIGEST_SIZE);
	return json_pack("{ss ss}", "path", text, "sha256", digest);
}

static void emit(const struct place *place, enum access access, bool with_digests,
		 struct draft *draft)
{
	if (is_covered(place, access))
		return;
	if ((place->granted | place->needed) & ACCESS_BIT(access))
		draft_add(draft, access_key(access), rule_for(place, access, with_digests));
	if (place->granted & ACCESS_BIT(access))
		return;
	VEC_EACH (child, &place->children)
		emit(*child, access, with_digests, draft);
}

void tree_fold(struct tree *tree, const struct folding *folding, struct draft *draft)
{
	VEC_EACH (place, &tree->places)
		(*place)->granted = 0;
	for (size_t i = 0; i < COUNT(order); i++) {
		draft_drop(draft, access_key(order[i]));
		VEC_EACH (root, &tree->top.children) {
			mark(*root, order[i], folding);
			emit(*root, order[i], folding->with_digests, draft);
		}
	}
}
