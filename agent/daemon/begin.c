#include "daemon/begin.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/member_names.h"
#include "control/rules.h"
#include "daemon/gateway.h"
#include "daemon/install.h"
#include "daemon/log_worker.h"
#include "daemon/name_files.h"
#include "daemon/net_worker.h"
#include "daemon/saved.h"
#include "daemon/tools.h"
#include "daemon/trips.h"
#include "event/fields.h"
#include "kernel/programs.h"
#include "policy/load/gateway.h"

/* What a member's sandbox may have masked, over all its commands. */
#define MEMBER_SECRET_LIMIT 4096
#define MEMBER_SECRET_BYTES (1u << 20)

int sandbox_add_secrets(struct entry *entry, const ProtobufCBinaryData *values, size_t count,
			struct error *err)
{
	AUTO(strings_clear) struct strings all = { 0 };
	size_t bytes = 0;

	VEC_EACH (known, &entry->secrets)
		strings_add(&all, *known);
	strings_add_fields(&all, values, count);
	strings_sort_unique(&all);
	VEC_EACH (value, &all)
		bytes += strlen(*value);
	if (member_suffix(entry->name) &&
	    (all.count > MEMBER_SECRET_LIMIT || bytes > MEMBER_SECRET_BYTES))
		return fail(err,
			    "without sudo a sandbox may be given %d secrets, of %u MiB in all; "
			    "start another",
			    MEMBER_SECRET_LIMIT, MEMBER_SECRET_BYTES >> 20);
	all = TAKE_AS(entry->secrets, all);
	return 0;
}

/* Puts the request's tables into the kernel, where nothing uses them yet. */
static int prepare(struct entry *entry, const Bailiff__StartRequest *request,
		   struct sandbox *settings, struct error *err)
{
	memcpy(settings, request->settings.data, sizeof(*settings));
	settings->cgroup = entry->cgroup;
	trips_prepare(entry, request->rules, settings);
	/* After a reload the workload still has the secrets that it started with. */
	if (sandbox_add_secrets(entry, request->secrets, request->n_secrets, err) < 0)
		return -1;
	/* It unlocks the host's own credentials, so no caller may claim it. */
	if (request->rules->proxy)
		request->rules->proxy->from_settings = false;
	if (rules_take_default_proxy(request->rules, entry->registry->proxy))
		request->record->proxy = proxy_url(entry->registry->proxy);
	if (tools_arrange(entry, request->rules, request->record, err) < 0)
		return -1;
	return install_tables(entry, request->rules, request->record, tools_all(request->record),
			      &settings->table, err);
}

static struct kernel_tools tools_of(const Bailiff__StartRequest *request)
{
	return tools_for_kernel(request->rules, request->record, tools_all(request->record));
}

/* An attached workload keeps the ports that its runtime gave it. */
static int find_network(const struct entry *entry, __u32 *inode, struct error *err)
{
	struct stat status = { 0 };

	if (!entry->attached &&
	    fstat(entry->network >= 0 ? entry->network : entry->registry->home_network, &status) <
		    0)
		return fail_errno(err, "cannot find the sandbox's network namespace");
	*inode = status.st_ino;
	return 0;
}

static int confine(struct entry *entry, const Bailiff__StartRequest *request,
		   struct sandbox settings, struct error *err)
{
	AUTO_FREE char *hosts = field_text(request->hosts);
	const struct kernel_tools tools = tools_of(request);
	Bailiff__SandboxStart start = *request->record;
	struct utsname system;

	if (uname(&system) == 0)
		start.host = system.nodename;
	start.cgroup = field_of(entry->path);
	start.cgroup_id = entry->cgroup;
	start.table = settings.table;
	entry_set_policy(entry, &start);
	entry->deny_on_loss = settings.deny_on_loss;
	entry->since = settings.since = entry->attached ? boot_clock_ns() : 0;
	name_files_begin(entry, request);
	if (gate_begin(entry, entry->attached ? entry->hosts : hosts, err) < 0 ||
	    gateway_commit(entry, err) < 0 || saved_write(entry, request->rules, err) < 0 ||
	    find_network(entry, &settings.network, err) < 0)
		return -1;
	return kernel_add_sandbox(entry->registry->kernel, &settings, &tools, err);
}

int sandbox_begin(struct entry *entry, const Bailiff__StartRequest *request,
		  struct log_position *position, struct error *err)
{
	struct sandbox settings;

	if (entry->start || entry->cause)
		return fail(err, "the sandbox has %s",
			    entry->cause ? "been ended" : "started already");
	message_free_auto(&entry->volumes);
	entry->volumes = request->volumes ? message_copy(&request->volumes->base) : NULL;
	/* Compiling may take long, so it comes before the log worker stops reading events. */
	if (prepare(entry, request, &settings, err) == 0 &&
	    gateway_prepare(entry, request, settings.table, err) == 0 &&
	    log_worker_pause(entry->registry, err) == 0 &&
	    confine(entry, request, settings, err) == 0)
		return log_worker_begin(entry, request, position, err);
	gateway_cancel(entry);
	entry->registry->spare_tables = true;
	name_files_end(entry);
	gate_remove(entry);
	message_free_auto(&entry->start);
	entry->start = NULL;
	log_worker_go(entry->registry);
	return -1;
}

int sandbox_admit_command(struct entry *entry, const Bailiff__CommandRequest *request,
			  struct error *err)
{
	size_t known = entry->secrets.count;

	if (gateway_admit_command(entry, request, err) < 0 ||
	    sandbox_add_secrets(entry, request->secrets, request->n_secrets, err) < 0)
		return -1;
	if (entry->secrets.count > known) {
		log_worker_track(entry);
		if (saved_update(entry, err) < 0)
			return -1;
	}
	return request->lists_changes
		       ? kernel_list_changes(entry->registry->kernel, entry->cgroup, err)
		       : 0;
}

/* Returns the start record with the new policy's fields, and everything else unchanged. */
static Bailiff__SandboxStart with_policy(Bailiff__SandboxStart start,
					 const Bailiff__SandboxStart *given)
{
	start.policy_name = given->policy_name;
	start.mode = given->mode;
	start.policy = given->policy;
	start.template_digest = given->template_digest;
	start.probed_in = "";
	start.caller = given->caller;
	start.rules = given->rules;
	start.n_rules = given->n_rules;
	start.vars = given->vars;
	start.n_vars = given->n_vars;
	start.given_vars = given->given_vars;
	start.n_given_vars = given->n_given_vars;
	start.not_applied = given->not_applied;
	start.n_not_applied = given->n_not_applied;
	return start;
}

static int reload(struct entry *entry, const Bailiff__StartRequest *request, struct error *err)
{
	Bailiff__SandboxStart merged = with_policy(*entry->start->start, request->record);
	AUTO_FREE char *hosts = field_text(request->hosts);
	struct kernel_tools tools;
	struct sandbox settings;
	struct error later;

	entry->registry->spare_tables = true;
	if (prepare(entry, request, &settings, err) < 0 ||
	    gateway_prepare(entry, request, settings.table, err) < 0)
		return -1;
	name_files_review(entry);
	merged.table = settings.table;
	merged.proxy = request->record->proxy;
	merged.tools = request->record->tools;
	merged.n_tools = request->record->n_tools;
	tools = tools_of(request);
	if (log_worker_reload(entry, &merged, request, err) < 0)
		return -1;
	if (kernel_configure_sandbox(entry->registry->kernel, &settings, &tools, err) < 0) {
		log_worker_append_loss(
			entry, ACTION_LOSS_GAP, 0,
			"the reload failed, and the policy before it is still in force", &later);
		return -1;
	}
	entry_set_policy(entry, &merged);
	entry->reloaded = true;
	entry->probing = false;
	entry->deny_on_loss = settings.deny_on_loss;
	/* A gateway that cannot take the new rules is stopped, so the old ones serve no request. */
	if (gateway_commit(entry, &later) < 0)
		warn("%s: %s", entry->name, later.text);
	log_worker_track(entry);
	if (!entry->attached && programs_publish_ports(&later) < 0)
		warn("%s: %s", entry->name, later.text);
	/* An attached workload may have changed its /etc/hosts, so use the text that we have. */
	if (gate_apply(entry, entry->attached ? entry->hosts : hosts, &later) < 0)
		warn("%s: %s", entry->name, later.text);
	if (saved_write(entry, request->rules, &later) < 0)
		warn("%s: %s", entry->name, later.text);
	return 0;
}

int sandbox_reload(struct entry *entry, const Bailiff__StartRequest *request, struct error *err)
{
	if (reload(entry, request, err) == 0)
		return 0;
	gateway_cancel(entry);
	return -1;
}
