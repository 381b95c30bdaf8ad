/* What the launcher takes from a member's requests, and what the agent then compiles. */
#include "base/file.h"
#include "control/rules.h"
#include "control/tool_records.h"
#include "event/fields.h"
#include "members/vet.h"
#include "policy/compile/tables.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_powerless(const struct policy *policy)
{
	if (policy_capabilities(policy) || !policy->for_member || policy->own_dirs.count != 4)
		abort();
	VEC_EACH (tool, &policy->tools)
		check_powerless(tool->policy);
}

static void try_policy(const Bailiff__MemberPolicy *given)
{
	AUTO(policy_free_auto) struct policy *policy = NULL, *bare = NULL;
	AUTO(tables_free_auto) struct tables *tables = NULL;
	struct error err;

	/* Few changed inputs keep their stored text, so the compiler gets the others too. */
	if (given && given->rules && rules_to_policy(given->rules, &bare, &err) == 0) {
		bare->for_member = true;
		tables_compile(bare, &tables, &err);
		VEC_EACH (tool, &bare->tools) {
			AUTO(tables_free_auto) struct tables *own = NULL;

			tool->policy->for_member = true;
			tables_compile(tool->policy, &own, &err);
		}
	}
	if (vet_policy(given, "/var/lib/bailiff", &policy, &err) < 0)
		return;
	VEC_EACH (path, &policy->visible_paths)
		if (!path_is_within(*path, "/tmp") && !path_is_within(*path, "/var/tmp") &&
		    !path_is_within(*path, "/dev/shm"))
			abort();
	check_powerless(policy);
	if (policy->tools.count == 1)
		protobuf_c_message_free_unpacked(&command_policy_of(policy)->base, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(request_free_auto) Bailiff__Request *request = NULL;
	AUTO(vetted_start_clear) struct vetted_start start = { 0 };
	AUTO_FREE char *directory = NULL;
	struct error err;

	if (control_parse_request(data, size, &request, &err) < 0)
		return 0;
	if (request->kind_case == BAILIFF__REQUEST__KIND_START)
		vet_start(request->start, &start, &err);
	if (request->kind_case == BAILIFF__REQUEST__KIND_RELOAD)
		try_policy(request->reload->policy);
	if (request->kind_case == BAILIFF__REQUEST__KIND_COMMAND)
		try_policy(request->command->member_policy);
	if (request->kind_case != BAILIFF__REQUEST__KIND_LAUNCH)
		return 0;
	try_policy(request->launch->policy);
	if (vet_path(request->launch->layer_directory, &directory, &err) == 0 &&
	    (directory[0] != '/' || strstr(directory, "/../")))
		abort();
	return 0;
}
