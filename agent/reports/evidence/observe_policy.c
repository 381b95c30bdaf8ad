/* The facts that a start or a reload record shows. */
#include <openssl/sha.h>
#include <string.h>

#include "base/text.h"
#include "event/fields.h"
#include "event/started.h"
#include "reports/evidence/assess.h"
#include "reports/evidence/csv.h"
#include "reports/evidence/grants.h"

/*
 * Past this many writable paths we stop tracking, and cannot rule out that two sandboxes share one.
 */
#define WRITABLE_LIMIT (4 * (size_t)BUNDLE_SANDBOX_LIMIT)
/* How many policies' findings are cached, to avoid compiling them again. */
#define REMEMBERED_LIMIT 64
#define PATH_BYTES 4096

static char *pairs_join(Bailiff__Pair *const *pairs, size_t count)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *pair = pair_text(pairs[i]);

		fprintf(out, "%s%s", i ? " " : "", pair);
	}
	fclose(out);
	return text;
}

static bool is_shared(struct assessment *assessment, const struct open_sandbox *sandbox,
		      const char *path, uint32_t writer, uint64_t seq)
{
	if (!writer || writer == sandbox->writer)
		return false;
	TALLY(&assessment->tables[TABLE_SHARED], 1, seq, path, sandbox->name,
	      &assessment->writers.items[writer - 1]);
	return true;
}

static void claim(struct assessment *assessment, struct open_sandbox *sandbox, uint32_t *writer)
{
	if (*writer)
		return;
	if (!sandbox->writer) {
		sandbox->writer = assessment->writers.count + 1;
		for (size_t i = 0, size = strlen(sandbox->name) + 1; i < size; i++)
			VEC_PUSH(&assessment->writers, sandbox->name[i]);
	}
	*writer = sandbox->writer;
}

static fact_set note_writable(struct assessment *assessment, struct open_sandbox *sandbox,
			      const char *path, uint64_t seq)
{
	size_t length = strcmp(path, "/") == 0 ? 0 : strlen(path);
	struct writers *writers = map_find(&assessment->paths, path, length);
	bool shared = writers && is_shared(assessment, sandbox, path, writers->beneath, seq);

	if (length > PATH_BYTES || map_count(&assessment->paths) > WRITABLE_LIMIT)
		return FACT(POLICY_UNREADABLE);
	for (size_t end = 0; end <= length; end++) {
		if (end < length && path[end] != '/')
			continue;
		writers = map_add(&assessment->paths, path, end, sizeof(*writers));
		shared = shared || is_shared(assessment, sandbox, path, writers->here, seq);
		claim(assessment, sandbox, &writers->beneath);
		if (end == length)
			claim(assessment, sandbox, &writers->here);
	}
	return shared ? FACT(SHARED_WRITE) : 0;
}

static void add_grant(struct assessment *assessment, struct open_sandbox *sandbox, const char *rule)
{
	enum rank rank = rule_is_of_kind(rule, FILES_WRITE)                          ? RANK_MEDIUM
			 : starts_with(rule, "files.") || starts_with(rule, "exec.") ? RANK_LOW
										     : RANK_HIGH;

	json_object_set_new_nocheck(sandbox->unused, rule, json_null());
	RANK(&assessment->tables[TABLE_GRANTS], ((struct tally){ .rank = rank }), rule,
	     sandbox->like);
}

static json_t *texts(const struct strings *list)
{
	json_t *array = json_array();

	for (size_t i = 0; i < list->count; i++)
		json_array_append_new(array, json_string_nocheck(list->items[i]));
	return array;
}

/* Returns the fields of a policy's struct grants, cached, and valid until the next call. */
static json_t *examine(struct assessment *assessment, const Bailiff__SandboxStart *start,
		       const char *hex)
{
	AUTO_FREE char *key = xasprintf("%s %s", hex, start->origin);
	AUTO(grants_clear) struct grants grants = { 0 };

	if (!json_object_get(assessment->policies, key)) {
		if (json_object_size(assessment->policies) == REMEMBERED_LIMIT)
			json_object_clear(assessment->policies);
		grants_read(start, &grants);
		json_object_set_new_nocheck(
			assessment->policies, key,
			json_pack("[oooOoO]",
				  json_stringn_nocheck((char *)&grants.facts, sizeof(grants.facts)),
				  texts(&grants.writable), texts(&grants.named), grants.digests,
				  texts(&grants.data), grants.causes));
	}
	return json_object_get(assessment->policies, key);
}

static void observe_writable(struct assessment *assessment, struct open_sandbox *sandbox,
			     const char *path, bool layered, uint64_t seq)
{
	bool own = is_in_workdir(sandbox, path);
	fact_set facts;

	if (own && layered && assessment->manifest->version > 1)
		return;
	if (!own)
		note_finding(sandbox, FACT_MAY_WRITE_OUTSIDE, "", path, seq);
	facts = note_writable(assessment, sandbox, path, seq);
	if (facts & FACT(SHARED_WRITE))
		note_finding(sandbox, FACT_SHARED_WRITE, own ? "" : path, path, seq);
	if (facts & FACT(SHARED_WRITE) && own)
		note_finding(sandbox, FACT_REUSED, "", sandbox->workdir, seq);
	note_facts(sandbox, facts, seq);
}

static fact_set observe_grants(struct assessment *assessment, struct open_sandbox *sandbox,
			       const Bailiff__Event *event, const char *hex)
{
	const Bailiff__SandboxStart *start = event->start;
	json_t *examined = examine(assessment, start, hex), *item;
	fact_set facts;
	size_t index;

	memcpy(&facts, json_string_value(json_array_get(examined, 0)), sizeof(facts));
	json_array_foreach (json_array_get(examined, 1), index, item)
		observe_writable(assessment, sandbox, json_string_value(item),
				 facts & FACT(LAYERED), event->seq);
	json_array_foreach (json_array_get(examined, 4), index, item)
		if (facts & FACT(NETWORKED) && !is_in_workdir(sandbox, json_string_value(item)))
			note_finding(sandbox, FACT_DATA_AND_NETWORK, "", json_string_value(item),
				     event->seq);
	json_array_foreach (json_array_get(examined, 5), index, item) {
		const char *what = json_string_value(json_array_get(item, 1));

		note_finding(sandbox, json_integer_value(json_array_get(item, 0)), what, what,
			     event->seq);
	}
	for (size_t i = 0; i < start->n_credentials; i++) {
		AUTO_FREE char *what = xasprintf("the variable %s", start->credentials[i]);
		AUTO_FREE char *stand_in = xasprintf("secrets: %s", start->credentials[i]);
		bool real = true;

		json_array_foreach (json_array_get(examined, 2), index, item)
			real = real && !is(json_string_value(item), stand_in);
		if (real)
			note_finding(sandbox, FACT_CREDENTIALS, what, what, event->seq);
	}
	for (size_t i = 0; i < start->n_rules; i++)
		if (rule_is_grant(start->rules[i]))
			add_grant(assessment, sandbox, start->rules[i]);
	json_array_foreach (json_array_get(examined, 2), index, item)
		add_grant(assessment, sandbox, json_string_value(item));
	json_decref(sandbox->digests);
	sandbox->digests = json_incref(json_array_get(examined, 3));
	return facts;
}

static fact_set observe_origin(struct assessment *assessment, struct open_sandbox *sandbox,
			       const Bailiff__Event *event)
{
	const Bailiff__SandboxStart *start = event->start;
	struct table *gaps = &assessment->tables[TABLE_GAPS];
	const char *origin = start_origin(start);
	bool born = strcmp(origin, "run") == 0 || strcmp(origin, "container") == 0;

	for (size_t i = 0; i < start->n_not_applied; i++) {
		AUTO_FREE char *text = xasprintf("Not applied: %s", start->not_applied[i]);

		TALLY(gaps, 0, event->seq, sandbox->name, text);
	}
	for (size_t i = 0; i < start->n_held_open; i++) {
		AUTO_FREE char *held = field_text(start->held_open[i]);
		AUTO_FREE char *text = xasprintf("Held open from before: %s", held);

		TALLY(gaps, 0, event->seq, sandbox->name, text);
	}
	if (!sandbox->policy) {
		reach_begin(sandbox, start);
		sandbox->who = caller_text(start->caller, true);
		sandbox->starter = caller_text(start->caller, false);
		sandbox->origin = xstrdup(origin);
		sandbox->user = xasprintf("%u:%u", start->uid, start->gid);
		sandbox->namespaces = pairs_join(start->namespaces, start->n_namespaces);
		sandbox->command = words_join(start->command, start->n_command);
	}
	return (!born                 ? FACT(ATTACHED)
		: start->n_namespaces ? FACT(OWN_NAMESPACES)
				      : 0) |
	       (start->n_not_applied ? FACT(NOT_APPLIED) : 0) |
	       (start->n_held_open ? FACT(HELD_OPEN) : 0) | (start->uid ? 0 : FACT(ROOT));
}

/* Returns whether they have changed, as they do in the record of `bailiff label`. */
static bool take_labels(struct open_sandbox *sandbox, const Bailiff__SandboxStart *start)
{
	AUTO_FREE char *before =
		TAKE_AS(sandbox->labels, pairs_join(start->labels, start->n_labels));

	return before && !is(before, sandbox->labels);
}

char *keep_policy(struct assessment *assessment, ProtobufCBinaryData text)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];
	char *hex = text_hex(SHA256(text.data, text.len, digest), sizeof(digest));
	AUTO_FREE char *file = xasprintf("policies/%s.json", hex);

	if (!map_find_text(&assessment->output->sums, file))
		output_put(assessment->output, file, text.data, text.len);
	return hex;
}

/* A record from before there were templates goes by its rules' names. */
static void take_template(struct open_sandbox *sandbox, const Bailiff__SandboxStart *start)
{
	uint8_t digest[SHA256_SIZE] = { 0 };

	for (size_t i = 0; !start->template_digest.len && i < start->n_rules; i++)
		sha256_pair(digest, sizeof(digest), start->rules[i], strlen(start->rules[i]),
			    digest);
	free(sandbox->template);
	sandbox->template = start->template_digest.len ? text_hex(start->template_digest.data,
								  start->template_digest.len)
						       : text_hex(digest, sizeof(digest));
	free(TAKE_AS(sandbox->like,
		     xasprintf("%s (%.12s)", start->policy_name, sandbox->template)));
}

void observe_policy(struct assessment *assessment, struct open_sandbox *sandbox,
		    const Bailiff__Event *event)
{
	const fact_set per_policy = PROBE_PROOFS | FACT(POLICY_PINNED) | FACT(FAIL_CLOSED);
	const Bailiff__SandboxStart *start = event->start;
	AUTO_FREE char *hex = keep_policy(assessment, start->policy);
	fact_set facts = FACT(POLICY_RECORDED);
	enum approval_result approval;

	if (take_labels(sandbox, start) && is(sandbox->digest, hex))
		return;
	if (event->seq != sandbox->first_seq) {
		sandbox->unproven |= ~sandbox->facts & per_policy;
		sandbox->facts &= ~per_policy;
		facts |= FACT(RELOADED);
		note_order(assessment, event, "reload", sandbox->name, start->caller);
	}
	if (assessment->manifest->version > 1)
		take_template(sandbox, start);
	approval = note_digest(assessment, APPROVAL_POLICY, start->policy_name, hex, false, event);
	if (note_approval(sandbox, approval, sandbox->like ?: "", event->seq))
		facts |= FACT(POLICY_PINNED);
	facts |= strcmp(start->mode, "enforce") == 0 ? 0 : FACT(AUDIT_MODE);
	facts |= observe_origin(assessment, sandbox, event);
	facts |= observe_grants(assessment, sandbox, event, hex);
	note_facts(sandbox, facts, event->seq);
	free(TAKE(sandbox->probed_in));
	if (event->sandbox_seq == 1 && *start->probed_in && assessment->manifest->version > 1) {
		sandbox->probed_in = xstrdup(start->probed_in);
		credit_probe(assessment, sandbox);
	}
	free(TAKE_AS(sandbox->policy, xstrdup(start->policy_name)));
	free(TAKE_AS(sandbox->mode, xstrdup(start->mode)));
	free(TAKE_AS(sandbox->digest, xstrdup(hex)));
}
