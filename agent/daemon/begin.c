/* A sandbox's start: its gate, its place in the kernel, and the record of its policy. */
#include <openssl/sha.h>
#include <string.h>
#include <sys/utsname.h>

#include "event/fields.h"
#include "base/clock.h"
#include "daemon/log_room.h"
#include "daemon/registry_parts.h"

int registry_append_policy(struct registry *registry, struct entry *entry, const char *action,
			   const Bailiff__SandboxStart *start, struct error *err)
{
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	uint8_t digest[SHA256_DIGEST_LENGTH];

	event.type = "sandbox";
	event.action = (char *)action;
	event.sandbox = entry->name;
	event.sandbox_id = entry->id;
	event.policy_digest =
		(ProtobufCBinaryData){ sizeof(digest),
				       SHA256(start->policy.data, start->policy.len, digest) };
	event.start = (Bailiff__SandboxStart *)start;
	intake_release(entry);
	registry->spare_tables |= entry->live != NULL;
	if (log_append(registry->log, &event, err) < 0)
		return -1;
	entry->live = log_live_find(registry->log, entry->id);
	return 0;
}

static int append_start(struct registry *registry, struct entry *entry,
			const Bailiff__SandboxStart *given, struct error *err)
{
	Bailiff__SandboxStart start = *given;
	struct sandbox sandbox;
	struct utsname system;

	start.cgroup = field_of(entry->path);
	if (uname(&system) == 0)
		start.host = system.nodename;
	start.cgroup_id = entry->cgroup;
	if (kernel_find_sandbox(registry->kernel, entry->cgroup, &sandbox))
		start.table = sandbox.table;
	return registry_append_policy(registry, entry, "start", &start, err);
}

int registry_open_gate(struct entry *entry, pid_t pid, struct error *err)
{
	struct gate_request request = { entry->cgroup, pid, intake_lookup, intake_may_look_up,
					entry };

	return gate_open(&entry->registry->gates, &request, &entry->gate, err);
}

static int start_in_kernel(struct entry *entry, const Bailiff__StartRequest *request,
			   struct error *err)
{
	struct sandbox settings;

	memcpy(&settings, request->settings.data, sizeof(settings));
	settings.cgroup = entry->cgroup;
	settings.since = entry->since = entry->attached ? boot_clock_ns() : 0;
	if (registry_open_gate(entry, request->record->pid, err) < 0)
		return -1;
	return kernel_add_sandbox(entry->registry->kernel, &settings, request->table.data,
				  request->table.len, err);
}

int registry_start(struct registry *registry, struct entry *entry, Bailiff__StartRequest *request,
		   struct log_position *position, struct error *err)
{
	AUTO_FREE char *hosts = field_text(request->hosts);

	if (entry->live || entry->cause)
		return fail(err, "the sandbox has %s",
			    entry->cause ? "been ended" : "started already");
	if (log_room_check(registry, err) < 0)
		return -1;
	*position = log_writer_position(registry->log);
	/* The gate comes last, since it keeps the record, and only the log's copy of that lasts. */
	if (withheld_take(entry, request, err) < 0 || start_in_kernel(entry, request, err) < 0 ||
	    append_start(registry, entry, request->record, err) < 0 ||
	    gate_configure(entry->gate, entry->live->start->start, hosts, err) < 0) {
		if (entry->gate)
			gate_close(TAKE(entry->gate), true);
		return -1;
	}
	/* The next agent knows a sandbox by this record, so none starts without it. */
	return log_flush(registry->log, err);
}
