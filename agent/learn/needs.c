#include "learn/needs.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/file.h"
#include "learn/recorded.h"
#include "policy/hazards.h"
#include "policy/pattern.h"
#include "policy/review.h"
#include "policy/vars.h"

#define CREDENTIAL "a credential"

/* An operation that the parents do not allow. */
struct lack {
	struct needs *needs;
	const struct run *run;
	const struct operation *operation;
	const char *home;
	struct error *err;
};

static bool is(const char *text, const char *other)
{
	return strcmp(text, other) == 0;
}

static bool was_allowed(const struct lack *lack)
{
	return lack->operation->event->verdict == BAILIFF__VERDICT__ALLOWED;
}

/* Why someone has decided against it already, or NULL. */
static const char *refusal(const struct lack *lack, struct ruling parents)
{
	if (!(parents.flags & RULING_ALLOW) && parents.rule >= RULE_FIRST)
		return "a parent policy denies it";
	if (!operation_ran(lack->operation))
		return "it was denied in the run";
	if (!was_allowed(lack) && strchr(lack->operation->event->rule, ':'))
		return "a rule of the recorded policy denies it";
	return NULL;
}

static int add_rule(const struct lack *lack, const char *key, const char *text, const char *reason)
{
	struct draft *draft = &lack->needs->draft;

	if (lack->operation->event->quiet && is(key, "network.listen"))
		return 0;
	if (lack->operation->event->quiet)
		draft_add(draft, rule_kind_name(AUDIT_QUIET), json_string(text));
	else if (reason)
		draft_withhold(draft, key, text, reason);
	else
		draft_add(draft, key, json_string(text));
	if (json_object_size(json_object_get(draft->lines, key)) > NEED_LIMIT ||
	    json_object_size(json_object_get(draft->lines, rule_kind_name(AUDIT_QUIET))) >
		    NEED_LIMIT)
		return fail(lack->err,
			    "the runs need more than %d rules; write a broader one by hand, "
			    "and learn the rest with -p",
			    NEED_LIMIT);
	return 0;
}

static struct place *find_place(const struct lack *lack, const char *path, bool exact,
				size_t *length)
{
	struct place *place = tree_place(&lack->needs->tree, lack->run, path, exact, length);

	if (!place)
		error_set(lack->err, 0,
			  "the runs used more than %d distinct paths; allow the largest directory "
			  "in a "
			  "policy, and learn the rest with -p",
			  TREE_LIMIT);
	return place;
}

static const char *path_hazard(const struct lack *lack, const struct place *place, const char *path)
{
	enum access access = lack->operation->access;

	if (access == ACCESS_LIST && !hazard_at(HAZARD_CREDENTIAL, path, lack->home))
		return NULL;
	if ((hazard_at(HAZARD_CREDENTIAL, path, lack->home) &&
	     !(place->directory && strncmp(basename(path), ".env", 4) == 0)) ||
	    (!place->made && !place->directory && hazard_in_name(path)))
		return CREDENTIAL;
	if (hazard_at(HAZARD_CONTROL_SOCKET, path, lack->home))
		return "a control socket, which starts programs outside the sandbox";
	if (hazard_at(HAZARD_DEVICE, path, NULL) ||
	    is(lack->operation->event->rule, reason_name(RULE_DEVICE)))
		return "a disk or a console, which also needs `devices` in process.allow";
	if (access == ACCESS_WRITE && !place->in_workdir &&
	    hazard_at(HAZARD_SYSTEM, path, lack->home))
		return "the host relies on it";
	if (place->wide && place->directory)
		return "the rule would cover a shared directory";
	return NULL;
}

static int withhold_path(const struct lack *lack, struct place *place, const char *reason,
			 bool guard)
{
	enum access access = lack->operation->access;
	AUTO_FREE char *text = NULL;

	if (place->withheld & ACCESS_BIT(access))
		return 0;
	place->withheld |= ACCESS_BIT(access);
	for (struct place *above = place; guard && above; above = above->parent)
		above->guarded |=
			ACCESS_BIT(access) | (is(reason, CREDENTIAL) ? ACCESS_BIT(ACCESS_READ) : 0);
	if (is(reason, CREDENTIAL) && !lack->operation->event->quiet) {
		place->withheld |= access == ACCESS_LIST ? ACCESS_BIT(ACCESS_READ) : 0;
		lack->needs->credential = true;
	}
	text = place_text(place);
	return add_rule(lack, access_key(access), text, reason);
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
 * A private directory is granted whole, since it starts empty. So is a directory of the host's
 * beneath one, for writing: a rule on a file that is not there yet would not keep it visible.
 */
static const char *granted_whole(const struct lack *lack, const char *path)
{
	const char *dir = run_private_dir(lack->run, path),
		   *workdir = run_var(lack->run, "WORKDIR");

	if (dir || lack->operation->access != ACCESS_WRITE ||
	    (workdir && path_is_within(path, workdir)))
		return dir;
	VEC_EACH (kept, &lack->run->kept)
		if (path_is_within(path, *kept))
			return *kept;
	return NULL;
}

static int need_path(const struct lack *lack, const char *path)
{
	const struct operation *operation = lack->operation;
	struct ruling parents = tables_judge_path(lack->run->candidate->tables, path,
						  operation->directory, operation->access);
	const char *reason = refusal(lack, parents), *whole = granted_whole(lack, path);
	bool private = run_private_dir(lack->run, path);
	bool exact = reason || operation->event->quiet;
	AUTO_FREE char *own = NULL;
	struct place *place;
	size_t length;

	if (parents.flags & RULING_ALLOW && !is(operation->event->rule, reason_name(RULE_DEVICE)) &&
	    !hazard_at(HAZARD_DEVICE, path, NULL))
		return 0;
	place = find_place(lack, private && !exact ? whole : path, exact, &length);
	if (!place)
		return -1;
	place->directory |= operation->directory || (private && !exact);
	if (operation->access == ACCESS_EXEC)
		note_digest(place, operation->event->exec);
	if ((place->withheld | (exact ? 0 : place->needed)) & ACCESS_BIT(operation->access))
		return 0;
	own = xmemdup(path, length);
	if (!private && path_hazard(lack, place, own))
		reason = path_hazard(lack, place, own);
	if (reason || exact)
		return withhold_path(lack, place, reason ? reason : "", parents.rule < RULE_FIRST);
	if (whole && !private && !(place = find_place(lack, whole, false, &length)))
		return -1;
	place->needed |= ACCESS_BIT(operation->access);
	/* The listing of a private directory stands for those of all in it. */
	if (private && operation->access == ACCESS_LIST)
		place->needed |= ACCESS_BIT(ACCESS_READ);
	return 0;
}

/* Whoever allowed it, what a run made is its own, and may have another name next time. */
static int note_life(const struct lack *lack, const char *path, bool made)
{
	struct place *place;
	size_t length;

	if (!operation_ran(lack->operation) || run_private_dir(lack->run, path))
		return 0;
	place = find_place(lack, path, false, &length);
	if (!place)
		return -1;
	if (path[length] || !place->parent->parent)
		return 0;
	place->directory |= lack->operation->directory;
	place->made |= made;
	place->removed |= !made && place->made;
	return 0;
}

static int note_lives(const struct lack *lack)
{
	const struct operation *operation = lack->operation;
	const char *action = operation->event->action;

	/* O_TMPFILE is recorded as a creation too, under a name that the kernel makes up. */
	if (is(action, "create") && note_life(lack, operation->target, true) < 0)
		return -1;
	if ((is(action, "remove") || is(action, "rename") ||
	     (is(action, "create") && basename(operation->target)[0] == '#')) &&
	    note_life(lack, operation->target, false) < 0)
		return -1;
	return *operation->destination ? note_life(lack, operation->destination, true) : 0;
}

static int need_unix(const struct lack *lack, const char *reason)
{
	const char *target = lack->operation->target;
	AUTO_FREE char *pattern = pattern_escape(target), *text = NULL;
	const struct place *place;
	size_t length;

	if (target[0] == '@') {
		if (lack->operation->event->quiet)
			return 0;
		text = vars_quote(pattern, FORM_PATTERN);
		if (strlen(target) < lack->operation->event->target.len || !target[1])
			reason = "its name goes on past a NUL byte, so end the rule with *";
	} else {
		place = find_place(lack, target, true, &length);
		if (!place)
			return -1;
		text = place_text(place);
	}
	if (hazard_at(HAZARD_CONTROL_SOCKET, target, lack->home) ||
	    strncmp(target, "@/containerd-shim/", strlen("@/containerd-shim/")) == 0)
		reason = "a control socket, which starts programs outside the sandbox";
	else if (hazard_at(HAZARD_CREDENTIAL, target, lack->home) || strstr(target, "/ssh-") ||
		 strstr(target, "/gnupg/") || strstr(target, "/keyring/"))
		reason = "an agent's socket, which lends out credentials";
	return add_rule(lack, rule_kind_name(NETWORK_UNIX), text, reason);
}

static bool is_metadata(const char *endpoint)
{
	for (const char *const *address = metadata_addresses; *address; address++)
		if (strncmp(endpoint, *address, strlen(*address)) == 0 &&
		    strchr(":", endpoint[strlen(*address)]))
			return true;
	return false;
}

static char *with_scheme(unsigned protocol, const char *text)
{
	return protocol == KEY_TCP ? xstrdup(text)
				   : xasprintf("%s://%s", protocol_name(protocol), text);
}

static int need_endpoint(const struct lack *lack, const char *reason)
{
	const struct endpoint *peer = &lack->operation->peer;
	AUTO_FREE char *address = endpoint_format(peer);
	AUTO_FREE char *text = with_scheme(peer->protocol, address);

	if (is_metadata(address))
		reason = "a cloud's metadata service, which hands out credentials";
	return add_rule(lack, rule_kind_name(NETWORK_ALLOW), text, reason);
}

static int need_listen(const struct lack *lack, const char *reason)
{
	const struct endpoint *local = &lack->operation->local;
	AUTO_FREE char *port = xasprintf("%u", ntohs(local->port));
	AUTO_FREE char *text = with_scheme(local->protocol, port);

	return local->port ? add_rule(lack, rule_kind_name(NETWORK_LISTEN), text, reason) : 0;
}

static void need_grant(const struct lack *lack, const char *reason)
{
	const struct operation *operation = lack->operation;
	const struct grant grant = { .weakening = operation->weakening,
				     .capability = operation->capability };
	const char *key = reason_name(grant.weakening ? RULE_WEAKENING : RULE_CAPABILITY);
	AUTO_FREE char *name =
		vars_quote(grant.weakening ? weakening_name(grant.weakening) : operation->target,
			   FORM_LITERAL);
	AUTO_FREE char *consequence = NULL;

	/* Of the kernel's probes, only this one lets root do in audit mode what it later cannot. */
	if (operation->event->quiet && (!is(name, "dac_override") || !operation_ran(operation)))
		return;
	if (operation->event->quiet)
		reason = "root went past a file's mode; rather give the files to the job's user";
	else if (grant_consequence(&grant))
		reason = consequence = xasprintf("it %s", grant_consequence(&grant));
	if (reason)
		draft_withhold(&lack->needs->draft, key, name, reason);
	else
		draft_add(&lack->needs->draft, key, json_string(name));
}

int needs_add(void *context, const struct run *run, const struct operation *operation,
	      struct error *err)
{
	const struct lack lack = { context, run, operation, run_var(run, "USER_HOME"), err };
	struct ruling parents;

	if (operation->question == ASK_NOTHING || operation->question == ASK_UNKNOWN)
		return 0;
	parents = operation_judge(operation, run->candidate->policy, run->candidate->tables).ruling;
	if (operation->question == ASK_PATH && operation->access == ACCESS_WRITE &&
	    note_lives(&lack) < 0)
		return -1;
	if (parents.flags & RULING_ALLOW) {
		lack.needs->used_library |= operation->access == ACCESS_MAP;
		return 0;
	}
	if (parents.flags & RULING_QUIET && operation->question != ASK_CAPABILITY &&
	    !was_allowed(&lack))
		return 0;
	switch (operation->question) {
	case ASK_PATH:
		if (need_path(&lack, operation->target) < 0)
			return -1;
		return *operation->destination ? need_path(&lack, operation->destination) : 0;
	case ASK_UNIX:
		return need_unix(&lack, refusal(&lack, parents));
	case ASK_ENDPOINT:
		return need_endpoint(&lack, refusal(&lack, parents));
	case ASK_LISTEN:
		return need_listen(&lack, refusal(&lack, parents));
	default:
		need_grant(&lack, refusal(&lack, parents));
		return 0;
	}
}

void needs_clear(struct needs *needs)
{
	tree_clear(&needs->tree);
	draft_clear(&needs->draft);
	json_decref(needs->defaults);
	json_decref(needs->lookups);
	*needs = (struct needs){ 0 };
}
