#include "workspace/judge.h"

#include "base/text.h"
#include "control/rules.h"
#include "workspace/tree.h"

struct court {
	const struct sides *sides;
	const struct tables *tables;
	struct map moved; /* both ends of each move that the policy allows, as "<OLD" and ">NEW" */
};

static struct ruling rule_on(const struct court *court, const char *path, mode_t mode,
			     unsigned access)
{
	AUTO_FREE char *whole = xasprintf("%s/%s", court->sides->layer->directory, path);

	return tables_judge_path(court->tables, whole, S_ISDIR(mode), access);
}

static bool may_write(const struct court *court, const char *path, mode_t mode)
{
	return rule_on(court, path, mode, ACCESS_WRITE).flags & RULING_ALLOW;
}

/* As in the kernel, a directory takes even a denied file along, if no rule beneath it changes. */
static bool may_move(const struct court *court, const struct file_change *change)
{
	AUTO_FREE char *from = xstrdup(change->from), *to = xstrdup(change->path);

	for (mode_t mode = change->mode;; mode = S_IFDIR) {
		char *old_name = strrchr(from, '/'), *new_name = strrchr(to, '/');

		if (may_write(court, from, mode) && may_write(court, to, mode) &&
		    (!S_ISDIR(mode) || rule_on(court, from, mode, ACCESS_MOVE).detail ==
					       rule_on(court, to, mode, ACCESS_MOVE).detail))
			return true;
		if (!old_name || !new_name || !is(old_name, new_name))
			return false;
		*old_name = *new_name = '\0';
	}
}

static void note_end(struct court *court, char side, const char *path)
{
	AUTO_FREE char *key = xasprintf("%c%s", side, path);

	map_add_text(&court->moved, key, 1);
}

static bool is_end(const struct court *court, char side, const char *path)
{
	AUTO_FREE char *key = xasprintf("%c%s", side, path);

	return map_find_text(&court->moved, key);
}

/* A rule with `unless: made` lets a new name be, unless it protects the directory that holds it. */
static bool may_make(const struct court *court, const struct file_change *change)
{
	const char *top = court->sides->layer->directory;
	AUTO_FREE char *parent = tree_parent(change->path);
	AUTO_FREE char *whole = is(parent, ".") ? xstrdup(top) : tree_join(top, parent);
	const struct file_change *above = change_find(&court->sides->list, parent);
	bool made_parent = is_end(court, '<', parent) ||
			   (above && !S_ISDIR(above->before.mode) && !above->from);

	return !change->from && (made_parent || !tables_note_directory(court->tables, whole)) &&
	       rule_on(court, change->path, change->mode, ACCESS_WRITE | AS_MADE).flags &
		       RULING_ALLOW;
}

static bool is_allowed(const struct court *court, const struct file_change *change)
{
	const char *path = change->path;

	if (change->before.mode && !may_write(court, path, change->before.mode) &&
	    !is_end(court, '<', path))
		return false;
	return !change->mode || may_write(court, path, change->mode) || is_end(court, '>', path) ||
	       may_make(court, change);
}

static void note_moves(struct court *court, const struct change_list *list)
{
	const struct file_change *change;

	MAP_EACH (change, &list->changes) {
		if (change->from && may_move(court, change)) {
			note_end(court, '<', change->from);
			note_end(court, '>', change->path);
		}
	}
}

static void clear_allowed(struct court *court)
{
	struct file_change *change;

	note_moves(court, &court->sides->list);
	note_moves(court, &court->sides->even_moves);
	MAP_EACH (change, &court->sides->list.changes)
		change->forbidden = change->forbidden && !is_allowed(court, change);
	map_clear(&court->moved);
}

/* Calls `judge` for each policy that has been in force. */
static int ask_policies(const struct sides *sides, void (*judge)(struct court *), struct error *err)
{
	const Bailiff__Layer *record = sides->layer->record;

	for (size_t i = 0; map_count(&sides->list.changes) && i < record->n_policies; i++) {
		AUTO(policy_free_auto) struct policy *policy = NULL;
		AUTO(tables_free_auto) struct tables *tables = NULL;

		if (rules_to_policy(record->policies[i], &policy, err) < 0 ||
		    tables_compile(policy, &tables, err) < 0)
			return add_context(err, "the layer's policy");
		judge(&(struct court){ .sides = sides, .tables = tables });
	}
	return 0;
}

int judge_changes(struct sides *sides, struct error *err)
{
	struct file_change *change;

	MAP_EACH (change, &sides->list.changes)
		change->forbidden = true;
	return ask_policies(sides, clear_allowed, err);
}

/* The sandbox has made no real file, so `unless: made` opens none. */
static bool is_denied(const struct court *court, const char *path, mode_t mode)
{
	return path && mode_has_contents(mode) &&
	       !(rule_on(court, path, mode, ACCESS_READ).flags & RULING_ALLOW);
}

static void clear_readable(struct court *court)
{
	struct file_change *change;

	MAP_EACH (change, &court->sides->list.changes)
		change->secret =
			change->secret && (is_denied(court, change->path, change->now.mode) ||
					   is_denied(court, change->from, change->mode));
}

int judge_secrets(struct sides *sides, struct error *err)
{
	struct file_change *change;

	MAP_EACH (change, &sides->list.changes)
		change->secret = true;
	return ask_policies(sides, clear_readable, err);
}
