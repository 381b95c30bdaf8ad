#include "reports/show/problems.h"

#include <inttypes.h>

#include "base/text.h"
#include "log/query/dropped.h"
#include "log/query/feed.h"
#include "reports/show/values.h"

/* Takes over `text`. */
static void add(json_t *problems, const char *kind, char *text)
{
	json_array_append_new(problems, json_pack("{ss so}", "kind", kind, "text",
						  json_text(text, strlen(text))));
	free(text);
}

static char *explain_missing(const char *state_dir, const struct stretch *stretch)
{
	AUTO_FREE char *dropped = stretch->damage || feed_open
					  ? NULL
					  : log_explain_dropped(state_dir, stretch->sandbox_id);

	return xasprintf("%" PRIu64 " of its records %s not in the log%s%s", stretch->missing,
			 stretch->missing == 1 ? "is" : "are", dropped ? ": " : "", dropped ?: "");
}

static char *explain_proof(const struct stretch *stretch)
{
	switch (stretch->proof) {
	case PROOF_SIGNED:
		return xasprintf("the %" PRIu64
				 " record%s read %s as signed by the key in host.pub",
				 stretch->records, plural(stretch->records),
				 stretch->records == 1 ? "is" : "are");
	case PROOF_PENDING:
		return xasprintf("the last %" PRIu64 " of its %" PRIu64 " records %s",
				 stretch->records - stretch->signed_records, stretch->records,
				 stretch->overdue ? "were never signed" : "await a signature");
	case PROOF_FAILED:
		return xasprintf("verification failed: %s", stretch->reason);
	default:
		return xasprintf("signatures were not checked: %s", stretch->reason);
	}
}

json_t *problems_json(const char *state_dir, const struct stretch *stretch,
		      const struct summary *summary, bool doubtful)
{
	json_t *problems = json_array();

	if (stretch->proof == PROOF_FAILED)
		add(problems, "altered",
		    xasprintf("its records do not verify: %s", stretch->reason));
	if (stretch->overdue)
		add(problems, "unsigned", explain_proof(stretch));
	if (doubtful)
		add(problems, "damaged",
		    xstrdup("the log is damaged or cut back after its start, so a later sandbox "
			    "may have had this name"));
	if (stretch->damage && !is(stretch->reason, stretch->damage))
		add(problems, "damaged", xstrdup(stretch->damage));
	if (summary->unenforced)
		add(problems, "gap",
		    xasprintf("for a time, its policy may not have been enforced: %s",
			      summary->unenforced));
	else if (summary->gap)
		add(problems, "gap", xstrdup("its record has a gap of unknown size"));
	if (summary->failed_trials)
		add(problems, "probe", xstrdup("it failed its probe, so its boundary is in doubt"));
	if (summary->lost)
		add(problems, "lost",
		    xasprintf("%" PRIu64 " %s lost, and may have been %s", summary->lost,
			      summary->lost == 1 ? "event was" : "events were",
			      summary->lost == 1 ? "a denial" : "denials"));
	if (stretch->missing)
		add(problems, "missing", explain_missing(state_dir, stretch));
	if (stretch->forgotten)
		add(problems, "no-end",
		    xstrdup("it is no longer live, and its end record is missing"));
	else if (!stretch->ended)
		add(problems, "live",
		    xstrdup("the log has no end for it yet, so this is only what it has done so "
			    "far"));
	return problems;
}

json_t *verification_json(const struct stretch *stretch)
{
	static const char *const states[] = { [PROOF_UNCHECKED] = "unchecked",
					      [PROOF_SIGNED] = "verified",
					      [PROOF_PENDING] = "pending",
					      [PROOF_FAILED] = "failed" };
	AUTO_FREE char *text = explain_proof(stretch);
	json_t *object = json_object();

	put_text(object, "state", states[stretch->proof]);
	put_text(object, "text", text);
	put_number(object, "records", stretch->records);
	put_number(object, "signed", stretch->signed_records);
	put_text(object, "key", stretch->signer);
	return object;
}
