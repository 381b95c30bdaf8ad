#include "daemon/requests.h"

#include <signal.h>
#include <string.h>

#include "base/build.h"
#include "daemon/attached.h"
#include "daemon/begin.h"
#include "daemon/command_tools.h"
#include "daemon/declare.h"
#include "daemon/ending.h"
#include "daemon/gateway.h"
#include "daemon/labels.h"
#include "daemon/layers.h"
#include "daemon/log_worker.h"
#include "daemon/name_files.h"
#include "daemon/probes.h"
#include "daemon/selftest.h"
#include "daemon/trips.h"
#include "event/fields.h"

static int await_end(struct connection *connection, struct entry *entry, const char *cause,
		     int status)
{
	sandbox_end(entry, cause, status);
	connection->awaited = entry;
	server_step(connection->server);
	return LATER;
}

static void own(struct connection *connection, struct entry *entry)
{
	connection->owned = entry;
	entry->owned = true;
}

static int handle_create(struct connection *connection, const char *name,
			 Bailiff__Response *response, struct error *err)
{
	struct entry *entry;

	if (connection->owned)
		return fail(err, "this connection has a sandbox already");
	if (registry_create(connection->server->registry, name, NULL, &entry, err) < 0)
		return -1;
	own(connection, entry);
	response->sandbox_id = entry->id;
	response->name = entry->name;
	response->cgroup = field_of(entry->path);
	return 0;
}

static int handle_start(struct connection *connection, Bailiff__StartRequest *request,
			Bailiff__Response *response, struct error *err)
{
	struct entry *entry = connection->owned;
	struct log_position position;

	if (!entry)
		return fail(err, "the sandbox was ended before it started");
	response->probe_due = probes_plan(entry->registry, request);
	if (sandbox_begin(entry, request, &position, err) < 0)
		return -1;
	probes_begin(entry, response->probe_due, position);
	response->segment = position.segment;
	response->offset = position.offset;
	return 0;
}

static int handle_trust(struct connection *connection, const Bailiff__TrustRequest *request,
			const Bailiff__Response *response, struct error *err)
{
	AUTO(strings_clear) struct strings stand_ins = { 0 };
	Bailiff__Response whole = *response;

	if (!connection->owned)
		return fail(err, "the sandbox was ended before it started");
	if (gateway_trust(connection->owned, request, NULL, &whole.authority, &stand_ins, err) < 0)
		return -1;
	whole.stand_ins = stand_ins.items;
	whole.n_stand_ins = stand_ins.count;
	connection_respond(connection, &whole, NULL);
	return LATER;
}

/*
 * Gives a sandbox back to its `run` after a restart. If it has ended meanwhile, that is no error.
 */
static int handle_claim(struct connection *connection, const char *id, struct error *err)
{
	struct entry *entry = registry_find(connection->server->registry, id);

	if (connection->owned || (entry && entry->owned && !entry->cause))
		return fail(err, "the sandbox %s has an owner", id);
	if (entry)
		own(connection, entry);
	return 0;
}

static void note_ender(struct entry *entry, const Bailiff__Request *request)
{
	if (entry && !entry->cause && request->caller)
		entry->ender = message_copy(&request->caller->base);
}

static int handle_kill(struct connection *connection, const Bailiff__Request *request,
		       Bailiff__Response *response)
{
	struct entry *entry = registry_find(connection->server->registry, request->kill);

	response->missing = !entry;
	note_ender(entry, request);
	return entry ? await_end(connection, entry, "killed", 128 + SIGKILL) : 0;
}

static struct entry *find_live(struct registry *registry, const char *id, struct error *err)
{
	struct entry *entry = registry_find(registry, id);

	if (entry && entry->start && !entry->cause)
		return entry;
	error_set(err, 0, "the sandbox has ended");
	return NULL;
}

static int handle_reload(struct registry *registry, Bailiff__ReloadRequest *request,
			 struct error *err)
{
	struct entry *entry = find_live(registry, request->sandbox_id, err);

	/* A trip is recorded first, while the log can still name its rule. */
	if (!entry || trips_check_running(entry, err) < 0 || trips_record(entry, err) < 0)
		return -1;
	return sandbox_reload(entry, request->start, err);
}

static int handle_label(struct registry *registry, const Bailiff__Request *request,
			struct error *err)
{
	struct entry *entry = find_live(registry, request->label->sandbox_id, err);

	return entry ? sandbox_add_labels(entry, request->label, request->caller, err) : -1;
}

static int handle_detach(struct connection *connection, const Bailiff__Request *request,
			 struct error *err)
{
	struct entry *entry = find_live(connection->server->registry, request->detach, err);

	if (!entry)
		return -1;
	if (!entry->attached)
		return fail(err,
			    "%s belongs to a `bailiff run`, and is confined for life; "
			    "`bailiff kill` ends it",
			    entry->name);
	if (trips_check_running(entry, err) < 0 && !(entry->trips & TRIPS_KILLED))
		return -1;
	note_ender(entry, request);
	sandbox_lift(entry, "detached");
	return await_end(connection, entry, "detached", -1);
}

static int handle_describe(struct connection *connection, const char *name,
			   Bailiff__Response *response, struct error *err)
{
	struct entry *entry = find_live(connection->server->registry, name, err);
	Bailiff__LiveSandbox described = BAILIFF__LIVE_SANDBOX__INIT, *list = &described;
	Bailiff__Response whole = *response;

	response->missing = !entry;
	if (!entry)
		return 0;
	described.start = entry->start;
	whole.sandboxes = &list;
	whole.n_sandboxes = 1;
	connection_respond(connection, &whole, NULL);
	return LATER;
}

static int handle_refresh(struct registry *registry, const char *name, Bailiff__Response *response,
			  struct error *err)
{
	struct entry *entry = find_live(registry, name, err);

	response->missing = !entry;
	if (entry)
		name_files_refresh(entry);
	return 0;
}

static int handle_probe(struct registry *registry, const Bailiff__ProbeRequest *request,
			Bailiff__Response *response, struct error *err)
{
	struct entry *entry = find_live(registry, request->sandbox, err);
	AUTO_MESSAGE Bailiff__Reply *reply = NULL;

	response->missing = !entry;
	if (!entry)
		return 0;
	/* Its trials were planned by the first policy, and would fail under another. */
	if (request->before_start && entry->reloaded && request->n_records &&
	    event_is(request->records[0], ACTION_PROBE_RESULT))
		return fail(err, "the policy was replaced meanwhile");
	if (log_worker_probe(entry, request, &reply, err) < 0 ||
	    trips_follow_probe(entry, request, err) < 0)
		return -1;
	probes_take(entry, request);
	response->segment = reply->segment;
	response->offset = reply->offset;
	return 0;
}

static int tell_log_end(struct entry *entry, Bailiff__Response *response, struct error *err)
{
	struct log_position position;

	if (trips_record(entry, err) < 0 || log_worker_collect(entry, &position, err) < 0)
		return -1;
	response->segment = position.segment;
	response->offset = position.offset;
	return 0;
}

/*
 * A sandbox leaves the kernel only once it is ending and empty. So if it is not ending now, when
 * the command's process is in it already, that process stays confined for life.
 */
static int handle_command(struct registry *registry, const Bailiff__CommandRequest *request,
			  Bailiff__Response *response, struct error *err)
{
	struct entry *entry = find_live(registry, request->sandbox_id, err);

	if (!entry || trips_check_running(entry, err) < 0 ||
	    sandbox_admit_command(entry, request, err) < 0 ||
	    (request->policy && command_tools_bind(entry, request, &response->tool, err) < 0))
		return -1;
	if (entry->listed)
		response->policy_digest = entry->listed->policy_digest;
	response->failed_trials = entry->failed_trials;
	response->breached = entry->breached;
	return tell_log_end(entry, response, err);
}

static int handle_collect(struct connection *connection, const Bailiff__CollectRequest *request,
			  Bailiff__Response *response, struct error *err)
{
	struct entry *entry = registry_find(connection->server->registry, request->sandbox_id);

	if (entry)
		trips_notice(entry);
	if (entry && (entry->cause || request->ending ||
		      (!entry->attached && entry->trips & TRIPS_KILLED))) {
		connection->awaited = entry;
		return LATER;
	}
	return entry ? tell_log_end(entry, response, err) : 0;
}

static int handle_files(struct entry *entry, const Bailiff__FilesRequest *request,
			Bailiff__Response *response, struct error *err)
{
	if (!entry || !entry->start || !entry->start->start->attest)
		return fail(err, "the sandbox's end is recorded already");
	if (tell_log_end(entry, response, err) < 0)
		return -1;
	for (size_t i = 0; i < request->n_parts; i++) {
		Bailiff__Event record = agent_record(ACTION_SANDBOX_FILES, NULL, 0, "");

		record.sandbox_id = entry->id;
		record.target = request->directory;
		record.files = request->parts[i];
		if (log_worker_append(entry->registry, &(Bailiff__Event *){ &record }, 1, false,
				      err) < 0)
			return -1;
	}
	return 0;
}

bool request_is_quick(const Bailiff__Request *request)
{
	switch (request->kind_case) {
	case BAILIFF__REQUEST__KIND_HELLO:
	case BAILIFF__REQUEST__KIND_CLAIM:
	case BAILIFF__REQUEST__KIND_FINISH:
	case BAILIFF__REQUEST__KIND_KILL:
	case BAILIFF__REQUEST__KIND_LIST:
	case BAILIFF__REQUEST__KIND_DESCRIBE:
	case BAILIFF__REQUEST__KIND_SELFTEST:
		return true;
	default:
		return false;
	}
}

/* Gives the record a copy of its own, since each part of a request is freed with it. */
static void name_caller(Bailiff__StartRequest *start, const Bailiff__Request *request)
{
	message_free_auto(&start->record->caller);
	start->record->caller = request->caller ? message_copy(&request->caller->base) : NULL;
}

int request_handle(struct connection *connection, const Bailiff__Request *request,
		   Bailiff__Response *response, struct error *err)
{
	struct server *server = connection->server;

	switch (request->kind_case) {
	case BAILIFF__REQUEST__KIND_HELLO:
		response->build = (char *)build_id();
		response->state_dir = field_of(server->options.state_dir);
		response->pid = getpid();
		response->on_demand = server->options.on_demand;
		response->member_disk_limit = server->options.member_disk_limit;
		return 0;
	case BAILIFF__REQUEST__KIND_RETIRE:
		response->busy = !server->options.on_demand || server->registry->count;
		/* Answer by exiting, so that no other command is served in between. */
		server->retiring = !response->busy;
		return server->retiring ? LATER : 0;
	case BAILIFF__REQUEST__KIND_CREATE:
		return handle_create(connection, request->create, response, err);
	case BAILIFF__REQUEST__KIND_TRUST:
		return handle_trust(connection, request->trust, response, err);
	case BAILIFF__REQUEST__KIND_START:
		name_caller(request->start, request);
		return handle_start(connection, request->start, response, err);
	case BAILIFF__REQUEST__KIND_CLAIM:
		return handle_claim(connection, request->claim, err);
	case BAILIFF__REQUEST__KIND_FINISH:
		if (!connection->owned)
			return 0;
		connection->owned->owner_done = true;
		return await_end(connection, connection->owned, request->finish->cause,
				 request->finish->status);
	case BAILIFF__REQUEST__KIND_KILL:
		return handle_kill(connection, request, response);
	case BAILIFF__REQUEST__KIND_ATTACH:
		server_step(server);
		name_caller(request->attach->start, request);
		return attached_start(server->registry, request->attach, err);
	case BAILIFF__REQUEST__KIND_RECORD_APPLY:
		return layers_record_apply(server->registry, request->record_apply, request->caller,
					   err);
	case BAILIFF__REQUEST__KIND_DECLARE:
		return declare(server->registry, request->declare, request->caller, err);
	case BAILIFF__REQUEST__KIND_RELOAD:
		name_caller(request->reload->start, request);
		return handle_reload(server->registry, request->reload, err);
	case BAILIFF__REQUEST__KIND_LABEL:
		return handle_label(server->registry, request, err);
	case BAILIFF__REQUEST__KIND_DETACH:
		return handle_detach(connection, request, err);
	case BAILIFF__REQUEST__KIND_LIST:
		connection->listing = server->list_due = true;
		return LATER;
	case BAILIFF__REQUEST__KIND_DESCRIBE:
		return handle_describe(connection, request->describe, response, err);
	case BAILIFF__REQUEST__KIND_REFRESH_NAMES:
		return handle_refresh(server->registry, request->refresh_names, response, err);
	case BAILIFF__REQUEST__KIND_PROBE:
		return handle_probe(server->registry, request->probe, response, err);
	case BAILIFF__REQUEST__KIND_COMMAND:
		return handle_command(server->registry, request->command, response, err);
	case BAILIFF__REQUEST__KIND_COLLECT:
		return handle_collect(connection, request->collect, response, err);
	case BAILIFF__REQUEST__KIND_FILES:
		return handle_files(connection->owned, request->files, response, err);
	case BAILIFF__REQUEST__KIND_SELFTEST:
		return selftest(server->registry->kernel, err);
	default:
		return fail(err, "the agent does not know this request");
	}
}
