#include "reports/learn/bystanders.h"

#include <fts.h>
#include <string.h>

#include "base/file.h"
#include "policy/hazards.h"
#include "policy/pattern.h"
#include "reports/learn/recorded.h"

DEFINE_AUTO(FTS, fts_close)

static bool is_credential(const struct run *run, const FTSENT *entry)
{
	bool directory = entry->fts_info == FTS_D;

	/* A virtualenv may be called .env. */
	if (directory ? strncmp(entry->fts_name, ".env", 4) == 0 : entry->fts_info != FTS_F)
		return false;
	return hazard_at(HAZARD_CREDENTIAL, entry->fts_path, run_var(run, "USER_HOME")) ||
	       (!directory && hazard_in_name(entry->fts_path));
}

static bool search(struct needs *needs, const struct run *run, char *top, size_t *entries)
{
	AUTO(fts_close_auto)
	FTS *tree = fts_open((char *[]){ top, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
	bool added = false;

	for (FTSENT *entry; tree && *entries && (entry = fts_read(tree)); --*entries) {
		AUTO_FREE char *text = NULL;
		const struct place *place;
		size_t length;

		if (entry->fts_pathlen > PATH_LIMIT || !is_credential(run, entry))
			continue;
		fts_set(tree, entry, FTS_SKIP);
		place = tree_place(&needs->tree, run, entry->fts_path, false, &length);
		if (!place || place->made || place->needed ||
		    !(tables_judge_path(run->candidate->tables, entry->fts_path,
					entry->fts_info == FTS_D, ACCESS_READ)
			      .flags &
		      RULING_ALLOW))
			continue;
		text = place_text(place);
		draft_add(&needs->draft, rule_kind_name(FILES_DENY),
			  json_pack("{ss ss}", "path", text, "because",
				    "it looks like a credential, and no run used it"));
		added = true;
	}
	return added;
}

bool deny_bystanders(struct needs *needs, const struct run *run, size_t *entries)
{
	const struct policy *policy = run->candidate->policy;
	bool added = false;

	VEC_EACH (rule, &policy->rules) {
		const char *rest;
		AUTO_FREE char *top = NULL;

		if (rule->origin.file != policy->files.items[0] || !rule->targets.count ||
		    (rule->kind != FILES_READ && rule->kind != FILES_WRITE &&
		     rule->kind != EXEC_ALLOW && rule->kind != EXEC_LIBRARIES))
			continue;
		top = pattern_literal_prefix(rule->targets.items[0], &rest);
		if (!*rest && !run_private_dir(run, top) && !path_is_within(top, "/proc") &&
		    !path_is_within(top, "/sys") &&
		    (!path_is_within(top, "/usr") || !hazard_at(HAZARD_SYSTEM, top, NULL)))
			added |= search(needs, run, top, entries);
	}
	return added;
}
