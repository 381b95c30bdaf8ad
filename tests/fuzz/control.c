/* A request to the agent: its header, and then its body. */
#include "control/control.h"

#include "bpf/include/abi.h"
#include "control/rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(request_free_auto) Bailiff__Request *request = NULL;
	AUTO(policy_free_auto) struct policy *policy = NULL;
	AUTO(tables_free_auto) struct tables *tables = NULL;
	struct error err;
	size_t stated;

	if (size < CONTROL_HEADER_SIZE)
		return 0;
	if (control_size(data, &stated, &err) == 0 && stated > CONTROL_SIZE_LIMIT)
		abort();
	if (control_parse_request(data + CONTROL_HEADER_SIZE, size - CONTROL_HEADER_SIZE, &request,
				  &err) < 0)
		return 0;
	if (request->kind_case == BAILIFF__REQUEST__KIND_START &&
	    (!request->start->record->policy_name ||
	     request->start->settings.len != sizeof(struct sandbox)))
		abort();
	if (request->kind_case == BAILIFF__REQUEST__KIND_START &&
	    rules_to_policy(request->start->rules, &policy, &err) == 0)
		tables_compile(policy, &tables, &err);
	return 0;
}
