#include "daemon/log_worker.h"

#include "daemon/gateway_state.h"
#include "daemon/log_requests.h"
#include "event/fields.h"

static void tracking_clear(Bailiff__Tracking *tracking)
{
	free(tracking->secrets);
}

static Bailiff__Tracking describe(struct entry *entry)
{
	Bailiff__Tracking tracking = BAILIFF__TRACKING__INIT;

	tracking.id = entry->id;
	tracking.name = entry->name;
	tracking.cgroup = entry->cgroup;
	tracking.since = entry->since;
	tracking.deny_on_loss = entry->deny_on_loss;
	tracking.secrets = fields_of(&entry->secrets);
	tracking.n_secrets = entry->secrets.count;
	tracking.final = entry->lifted ? &entry->final : NULL;
	return tracking;
}

static int track(struct entry *entry, struct error *err)
{
	AUTO(tracking_clear) Bailiff__Tracking tracking = describe(entry);
	Bailiff__Order order = BAILIFF__ORDER__INIT;

	order.kind_case = BAILIFF__ORDER__KIND_TRACK;
	order.track = &tracking;
	return worker_order(&entry->registry->log, &order,
			    entry->gateway ? entry->gateway->records[0] : -1, true, NULL, err);
}

/* A failure is harmless: it means that the worker died, and the next is told of every sandbox. */
void log_worker_track(struct entry *entry)
{
	struct error ignored;

	if (entry->start)
		track(entry, &ignored);
}

static int restore(void *context, struct error *err)
{
	struct registry *registry = context;
	struct entry *entry;

	registry->log_failing = false;
	TAILQ_FOREACH (entry, &registry->entries, in_order)
		if (entry->start && track(entry, err) < 0)
			return -1;
	return registry->log_paused
		       ? 0
		       : worker_order_plain(&registry->log, BAILIFF__ORDER__KIND_GO, err);
}

int log_worker_start(struct registry *registry, struct error *err)
{
	registry->state_access = state_access_new(registry->log.setup.state_dir);
	registry->log_paused = true;
	registry->log.name = "log";
	registry->log.serve = log_request_serve;
	registry->log.restore = restore;
	registry->log.context = registry;
	return worker_start(&registry->log, err);
}

int log_worker_pause(struct registry *registry, struct error *err)
{
	registry->log_paused = true;
	return worker_order_plain(&registry->log, BAILIFF__ORDER__KIND_PAUSE, err);
}

void log_worker_go(struct registry *registry)
{
	struct error ignored;

	registry->log_paused = false;
	worker_order_plain(&registry->log, BAILIFF__ORDER__KIND_GO, &ignored);
}

static bool is_whole(const Bailiff__LiveSandbox *live)
{
	return live->start && live->start->start && live->totals;
}

static int send_policy(struct entry *entry, Bailiff__Order__KindCase kind,
		       const Bailiff__SandboxStart *start, const Bailiff__StartRequest *request,
		       struct log_position *position, struct error *err)
{
	Bailiff__PolicyRecord record = BAILIFF__POLICY_RECORD__INIT;
	AUTO_MESSAGE Bailiff__Reply *reply = NULL;
	AUTO(tracking_clear) Bailiff__Tracking tracking = describe(entry);
	Bailiff__Order order = BAILIFF__ORDER__INIT;

	record.sandbox = &tracking;
	record.adopting = !request;
	record.start = (Bailiff__SandboxStart *)start;
	record.unstored_vars = request ? request->unstored_vars : NULL;
	record.n_unstored_vars = request ? request->n_unstored_vars : 0;
	order.kind_case = kind;
	order.start = &record; /* the kinds share one union */
	if (worker_order(&entry->registry->log, &order, -1, true, &reply, err) < 0)
		return -1;
	if (position)
		*position = (struct log_position){ reply->segment, reply->offset };
	if (reply->n_sandboxes && is_whole(reply->sandboxes[0])) {
		message_free_auto(&entry->listed);
		entry->listed = TAKE(reply->sandboxes[0]->start);
	}
	return 0;
}

int log_worker_begin(struct entry *entry, const Bailiff__StartRequest *request,
		     struct log_position *position, struct error *err)
{
	int result = send_policy(entry, BAILIFF__ORDER__KIND_START, entry->start->start, request,
				 position, err);

	if (request)
		entry->registry->log_paused = false;
	if (result == 0 && entry->gateway)
		log_worker_track(entry);
	return result;
}

int log_worker_label(struct entry *entry, const Bailiff__LabelRequest *request,
		     Bailiff__Caller *caller, struct error *err)
{
	Bailiff__SandboxStart added = BAILIFF__SANDBOX_START__INIT;

	added.caller = caller;
	added.labels = request->labels;
	added.n_labels = request->n_labels;
	return send_policy(entry, BAILIFF__ORDER__KIND_LABEL, &added, NULL, NULL, err);
}

int log_worker_reload(struct entry *entry, const Bailiff__SandboxStart *start,
		      const Bailiff__StartRequest *request, struct error *err)
{
	return send_policy(entry, BAILIFF__ORDER__KIND_RELOAD, start, request, NULL, err);
}

int log_worker_add_tools(struct entry *entry, struct error *err)
{
	return send_policy(entry, BAILIFF__ORDER__KIND_ADD_TOOLS, entry->start->start, NULL, NULL,
			   err);
}

int log_worker_append(struct registry *registry, Bailiff__Event **events, size_t count,
		      bool durable, struct error *err)
{
	Bailiff__Records records = BAILIFF__RECORDS__INIT;
	Bailiff__Order order = BAILIFF__ORDER__INIT;
	AUTO_MESSAGE Bailiff__Reply *reply = NULL;

	records.events = events;
	records.n_events = count;
	records.durable = durable;
	order.kind_case = BAILIFF__ORDER__KIND_APPEND;
	order.append = &records;
	/*
	 * Do not repeat an order with a count if the worker dies, since it could be stored twice.
	 */
	if (worker_order(&registry->log, &order, -1, !events[0]->count, &reply, err) < 0)
		return -1;
	return *reply->trouble != '\0';
}

int log_worker_append_loss(struct entry *entry, enum action action, uint64_t count, const char *why,
			   struct error *err)
{
	Bailiff__Event event = loss_record(entry->id, action, count, why);

	return log_worker_append(entry->registry, &(Bailiff__Event *){ &event }, 1, false, err);
}

bool log_worker_note(struct registry *registry, enum action action, const char *target,
		     const char *detail)
{
	Bailiff__Event event = agent_record(action, target, 0, detail);
	struct error ignored;

	return log_worker_append(registry, &(Bailiff__Event *){ &event }, 1, false, &ignored) == 0;
}

int log_worker_probe(struct entry *entry, const Bailiff__ProbeRequest *request,
		     Bailiff__Reply **out, struct error *err)
{
	Bailiff__Order order = BAILIFF__ORDER__INIT;
	Bailiff__ProbeRequest by_id = *request;

	by_id.sandbox = entry->id;
	order.kind_case = BAILIFF__ORDER__KIND_PROBE;
	order.probe = &by_id;
	return worker_order(&entry->registry->log, &order, -1, false, out, err);
}

int log_worker_trip(struct entry *entry, const struct trip *trip, bool audit, struct error *err)
{
	Bailiff__KeptTrip kept = BAILIFF__KEPT_TRIP__INIT;
	Bailiff__Order order = BAILIFF__ORDER__INIT;

	kept.id = entry->id;
	kept.audit = audit;
	kept.trip = (ProtobufCBinaryData){ sizeof(*trip), (uint8_t *)trip };
	order.kind_case = BAILIFF__ORDER__KIND_TRIP;
	order.trip = &kept;
	return worker_order(&entry->registry->log, &order, -1, true, NULL, err);
}

int log_worker_collect(struct entry *entry, struct log_position *position, struct error *err)
{
	AUTO_MESSAGE Bailiff__Reply *reply = NULL;
	Bailiff__Order order = BAILIFF__ORDER__INIT;

	order.kind_case = BAILIFF__ORDER__KIND_COLLECT;
	order.collect = entry->id;
	if (worker_order(&entry->registry->log, &order, -1, true, &reply, err) < 0)
		return -1;
	*position = (struct log_position){ reply->segment, reply->offset };
	return 0;
}

int log_worker_end(struct entry *entry, Bailiff__Resources *resources, Bailiff__Reply **out,
		   struct error *err)
{
	Bailiff__SandboxEnd end = BAILIFF__SANDBOX_END__INIT;
	Bailiff__Ending ending = BAILIFF__ENDING__INIT;
	Bailiff__Order order = BAILIFF__ORDER__INIT;

	end.cause = entry->cause;
	end.status = entry->status;
	end.caller = entry->ender;
	end.resources = resources;
	ending.id = entry->id;
	ending.end = &end;
	order.kind_case = BAILIFF__ORDER__KIND_END;
	order.end = &ending;
	return worker_order(&entry->registry->log, &order, -1, true, out, err);
}

int log_worker_list(struct registry *registry, const char *id, Bailiff__Reply **out,
		    struct error *err)
{
	Bailiff__Order order = BAILIFF__ORDER__INIT;

	order.kind_case = BAILIFF__ORDER__KIND_LIST;
	order.list = (char *)id;
	if (worker_order(&registry->log, &order, -1, true, out, err) < 0)
		return -1;
	for (size_t i = 0; i < (*out)->n_sandboxes; i++)
		if (!is_whole((*out)->sandboxes[i]))
			return fail(err, "the log worker's list of sandboxes is malformed");
	return 0;
}
