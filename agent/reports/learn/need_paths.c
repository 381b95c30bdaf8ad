/* The files and programs that runs needed. */
#include "base/file.h"
#include "event/actions.h"
#include "policy/hazards.h"
#include "reports/learn/missing.h"
#include "reports/learn/recorded.h"

#define CREDENTIAL "a credential"

static const char *path_hazard(const struct missing *missing, const struct place *place,
			       const char *path)
{
	enum access access = missing->operation->access;

	if (access == ACCESS_LIST && !hazard_at(HAZARD_CREDENTIAL, path, missing->home))
		return NULL;
	if ((hazard_at(HAZARD_CREDENTIAL, path, missing->home) &&
	     !(place->directory && strncmp(basename(path), ".env", 4) == 0)) ||
	    (!place->made && !place->directory && hazard_in_name(path)))
		return CREDENTIAL;
	if (hazard_at(HAZARD_CONTROL_SOCKET, path, missing->home))
		return CONTROL_SOCKET;
	if (hazard_at(HAZARD_DEVICE, path, NULL) ||
	    is(missing->operation->event->rule, reason_name(RULE_DEVICE)))
		return "a disk or a console, which also needs `devices` in process.allow";
	if (access == ACCESS_WRITE && !place->in_workdir &&
	    hazard_at(HAZARD_SYSTEM, path, missing->home))
		return "the host relies on it";
	if (place->wide && place->directory)
		return "the rule would cover a shared directory";
	return NULL;
}

static int withhold_path(const struct missing *missing, struct place *place, const char *reason,
			 bool guard)
{
	enum access access = missing->operation->access;
	AUTO_FREE char *text = NULL;

	if (place->withheld & ACCESS_BIT(access))
		return 0;
	place->withheld |= ACCESS_BIT(access);
	for (struct place *above = place; guard && above; above = above->parent)
		above->guarded |=
			ACCESS_BIT(access) | (is(reason, CREDENTIAL) ? ACCESS_BIT(ACCESS_READ) : 0);
	if (is(reason, CREDENTIAL) && !missing->operation->event->quiet) {
		place->withheld |= access == ACCESS_LIST ? ACCESS_BIT(ACCESS_READ) : 0;
		missing->needs->credential = true;
	}
	text = place_text(place);
	return missing_add_rule(missing, access_key(access), text, reason);
}

static void note_digest(struct place *place, const Bailiff__Exec *exec)
{
	if (!exec || exec->sha256.len != DIGEST_SIZE)
		place->digests_differ = true;
	else if (!place->digest)
		place->digest = xmemdup(exec->sha256.data, DIGEST_SIZE);
	else
		place->digests_differ |= memcmp(place->digest, exec->sha256.data, DIGEST_SIZE) != 0;
}

/*
 * Returns the directory to grant whole for a path, or NULL. A private directory starts empty, so it
 * is safe. A visible path is granted whole for writing, as a rule on a new file would not mount it.
 */
static const char *granted_whole(const struct missing *missing, const char *path)
{
	const char *dir = run_private_dir(missing->run, path),
		   *workdir = run_var(missing->run, "WORKDIR");

	if (dir || missing->operation->access != ACCESS_WRITE ||
	    (workdir && path_is_within(path, workdir)))
		return dir;
	VEC_EACH (visible_paths, &missing->run->visible_paths)
		if (path_is_within(path, *visible_paths))
			return *visible_paths;
	return NULL;
}

int need_path(const struct missing *missing, const char *path)
{
	const struct operation *operation = missing->operation;
	struct ruling parents =
		operation_judge_path(operation, missing->run->candidate->tables, path);
	const char *reason = missing_refusal(missing, parents),
		   *whole = granted_whole(missing, path);
	bool private = run_private_dir(missing->run, path);
	bool exact = reason || operation->event->quiet;
	AUTO_FREE char *own = NULL;
	struct place *place;
	size_t length;

	if (parents.flags & RULING_ALLOW && !is(operation->event->rule, reason_name(RULE_DEVICE)) &&
	    !hazard_at(HAZARD_DEVICE, path, NULL))
		return 0;
	place = missing_place(missing, private && !exact ? whole : path, exact, &length);
	if (!place)
		return -1;
	place->directory |= operation->directory || (private && !exact);
	if (operation->access == ACCESS_EXEC)
		note_digest(place, operation->event->exec);
	if ((place->withheld | (exact ? 0 : place->needed)) & ACCESS_BIT(operation->access))
		return 0;
	own = xmemdup(path, length);
	if (!private && !(operation_made(operation, path) && place->in_workdir) &&
	    path_hazard(missing, place, own))
		reason = path_hazard(missing, place, own);
	if (reason || exact)
		return withhold_path(missing, place, reason ? reason : "",
				     parents.rule < RULE_FIRST);
	if (whole && !private && !(place = missing_place(missing, whole, false, &length)))
		return -1;
	place->needed |= ACCESS_BIT(operation->access);
	/* A read rule on the private directory lets everything in it be listed. */
	if (private && operation->access == ACCESS_LIST)
		place->needed |= ACCESS_BIT(ACCESS_READ);
	return 0;
}

/* Marks a path as created or removed by a run, since its name may differ next time. */
static int note_life(const struct missing *missing, const char *path, bool made)
{
	struct place *place;
	size_t length;

	if (!operation_ran(missing->operation) || run_private_dir(missing->run, path))
		return 0;
	place = missing_place(missing, path, false, &length);
	if (!place)
		return -1;
	if (path[length] || !place->parent->parent)
		return 0;
	place->directory |= missing->operation->directory;
	place->made |= made;
	place->removed |= !made && place->made;
	return 0;
}

int note_lives(const struct missing *missing)
{
	const struct operation *operation = missing->operation;
	enum action action = event_action(operation->event);

	/* O_TMPFILE is recorded as a creation too, under a name that the kernel makes up. */
	if (action == ACTION_CREATE && note_life(missing, operation->target, true) < 0)
		return -1;
	if ((action == ACTION_REMOVE || action == ACTION_RENAME ||
	     (action == ACTION_CREATE && basename(operation->target)[0] == '#')) &&
	    note_life(missing, operation->target, false) < 0)
		return -1;
	return *operation->destination ? note_life(missing, operation->destination, true) : 0;
}
