/* The keys that a result file, a report and `show --json` have in common. */
#include <string.h>

#include "event/render.h"
#include "reports/summary/summary.h"

#define RESULT_VERSION 1

static json_t *text_json(const char *text)
{
	return text ? json_text(text, strlen(text)) : json_null();
}

static json_t *status_json(int status)
{
	return status < 0 ? json_null() : json_integer(status);
}

json_t *summary_result_json(const struct summary *summary, const char *sandbox_id,
			    const struct summary_ending *ending,
			    const Bailiff__RecordedLimits *limits)
{
	bool whole =
		!summary->lost && !summary->gap && !summary->ungrouped && !summary->unattributed;
	json_t *resources =
		json_pack("{so}", "wall_ms",
			  ending ? json_integer((json_int_t)ending->wall_ms) : json_null());
	json_t *result = json_pack(
		"{si so so so so so so sb sI sI sI so so so}", "version", RESULT_VERSION, "sandbox",
		text_json(summary->name), "sandbox_id", text_json(sandbox_id), "policy_digest",
		text_json(summary->policy_digest), "status",
		status_json(ending ? ending->status : -1), "workload_status",
		status_json(ending ? ending->workload_status : -1), "cause",
		text_json(summary->cause), "complete", whole, "denied", (json_int_t)summary->denied,
		"quiet", (json_int_t)summary->quiet, "lost", (json_int_t)summary->lost, "denials",
		summary_denials_json(summary), "resources", resources, "limits",
		limits ? limits_json(limits) : json_null());

	json_object_update_new(resources, resources_json(ending ? ending->resources : NULL));
	if (summary->failed_trials)
		json_object_set_new(result, "failed_trials",
				    json_integer((json_int_t)summary->failed_trials));
	if (json_array_size(summary->trips))
		json_object_set(result, "trips", summary->trips);
	return result;
}
