#include "service/registry.h"

#include <errno.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "audit/decode.h"
#include "audit/fields.h"
#include "base/clock.h"
#include "base/text.h"
#include "sandbox/cgroup.h"
#include "service/attached.h"

/* How long an empty sandbox's last events may take, behind those of busy neighbours. */
#define STRAGGLER_WAIT_MS 5000
#define MADE_UP_NAME_DIGITS 8

void registry_init(struct registry *registry)
{
	TAILQ_INIT(&registry->entries);
	registry->boot_time = time_of_boot_ns();
}

struct entry *registry_add(struct registry *registry, const char *id, const char *name, char *path,
			   uint64_t cgroup)
{
	struct entry *entry = xcalloc(1, sizeof(*entry));

	snprintf(entry->id, sizeof(entry->id), "%s", id);
	entry->registry = registry;
	entry->name = xstrdup(name);
	entry->path = path;
	entry->cgroup = cgroup ? cgroup : cgroup_id(path);
	TAILQ_INSERT_TAIL(&registry->entries, entry, in_order);
	LIST_INSERT_HEAD(&registry->buckets[entry->cgroup % SANDBOX_LIMIT], entry, in_bucket);
	registry->count++;
	return entry;
}

static void forget(struct registry *registry, struct entry *entry)
{
	if (entry->gate)
		gate_close(entry->gate, false);
	TAILQ_REMOVE(&registry->entries, entry, in_order);
	LIST_REMOVE(entry, in_bucket);
	registry->count--;
	registry->ending -= entry->cause != NULL;
	if (entry->before)
		bailiff__event__free_unpacked(entry->before, NULL);
	free(entry->name);
	free(entry->path);
	free(entry->cause);
	free(entry);
}

void registry_clear(struct registry *registry)
{
	while (!TAILQ_EMPTY(&registry->entries))
		forget(registry, TAILQ_FIRST(&registry->entries));
}

struct entry *registry_find(const struct registry *registry, const char *key)
{
	struct entry *entry;

	TAILQ_FOREACH (entry, &registry->entries, in_order)
		if (strcmp(entry->id, key) == 0 ||
		    (!entry->lifted && strcmp(entry->name, key) == 0))
			return entry;
	return NULL;
}

struct entry *registry_find_cgroup(const struct registry *registry, uint64_t cgroup)
{
	struct entry *entry;

	LIST_FOREACH (entry, &registry->buckets[cgroup % SANDBOX_LIMIT], in_bucket)
		if (entry->cgroup == cgroup)
			return entry;
	return NULL;
}

int registry_create(struct registry *registry, const char *name, const char *cgroup,
		    struct entry **out, struct error *err)
{
	uint8_t random[SANDBOX_ID_SIZE / 2];
	AUTO_FREE char *id = NULL;
	AUTO_FREE char *made_up = NULL;
	char *path;

	if (registry->count >= SANDBOX_LIMIT)
		return fail(err, "this host has %d live sandboxes, which is the limit",
			    SANDBOX_LIMIT);
	if (registry_find(registry, name))
		return fail(
			err,
			"a sandbox named \"%s\" is running; pick another --name, or end it with "
			"`bailiff kill %s`",
			name, name);
	if (getrandom(random, sizeof(random), 0) < 0)
		return fail_errno(err, "cannot get random bytes");
	id = text_hex(random, sizeof(random));
	made_up = xasprintf("run-%.*s", MADE_UP_NAME_DIGITS, id);
	if (cgroup)
		path = xstrdup(cgroup);
	else if (cgroup_make(id, &path, err) < 0)
		return -1;
	*out = registry_add(registry, id, *name ? name : made_up, path, 0);
	(*out)->attached = cgroup != NULL;
	return 0;
}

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
	if (log_append(registry->log, &event, err) < 0)
		return -1;
	entry->live = log_live_find(registry->log, entry->id);
	return 0;
}

static int append_start(struct registry *registry, struct entry *entry,
			const Bailiff__SandboxStart *given, struct error *err)
{
	Bailiff__SandboxStart start = *given;
	AUTO(strings_clear) struct strings command = { 0 };
	AUTO_FREE ProtobufCBinaryData *redacted = NULL;
	struct sandbox sandbox;
	struct utsname system;

	for (size_t i = 0; i < start.n_command; i++)
		VEC_PUSH(&command, field_text(start.command[i]));
	redact_args(registry->redactor, &command);
	start.command = redacted = fields_of(&command);
	start.cgroup = field_of(entry->path);
	if (uname(&system) == 0)
		start.host = system.nodename;
	start.cgroup_id = entry->cgroup;
	if (kernel_find_sandbox(registry->kernel, entry->cgroup, &sandbox))
		start.table = sandbox.table;
	return registry_append_policy(registry, entry, "start", &start, err);
}

/* Says so once when the log stops taking records, and once when it takes them again. */
static void note_log(struct registry *registry, int result, const struct error *err)
{
	static const struct log_note resume = { "resume", "", 0, "the log can be written again" };
	struct error ignored;

	if (result < 0 && !registry->log_failing) {
		error_print(err);
		log_append_note(registry->log, &(struct log_note){ "alarm", "", 0, err->text },
				&ignored);
	}
	if (result == 0 && registry->log_failing) {
		warn("%s", resume.detail);
		log_append_note(registry->log, &resume, &ignored);
	}
	registry->log_failing = result < 0;
}

static bool may_go_unrecorded(const struct entry *entry)
{
	struct sandbox sandbox;

	return kernel_find_sandbox(entry->registry->kernel, entry->cgroup, &sandbox) &&
	       !sandbox.deny_on_loss;
}

static bool may_look_up(void *context)
{
	const struct entry *entry = context;

	return !entry->registry->log_failing || may_go_unrecorded(entry);
}

static bool record_lookup(void *context, Bailiff__Event *record)
{
	struct entry *entry = context;
	struct registry *registry = entry->registry;
	struct error err;
	bool stored;

	/* What the workload did before it asked comes first. */
	if (!registry->log_failing)
		kernel_read_events(registry->kernel);
	record->sandbox_id = entry->id;
	stored = log_append(registry->log, record, &err) == 0;
	entry->dropped += !stored;
	note_log(registry, log_flush(registry->log, &err), &err);
	return stored || may_go_unrecorded(entry);
}

int registry_open_gate(struct entry *entry, pid_t pid, struct error *err)
{
	struct gate_request request = { entry->cgroup, pid, record_lookup, may_look_up, entry };

	return gate_open(&entry->registry->gates, &request, &entry->gate, err);
}

static int start_in_kernel(struct entry *entry, const Bailiff__StartRequest *request,
			   struct error *err)
{
	AUTO_FREE char *hosts = field_text(request->hosts);
	struct sandbox settings;

	memcpy(&settings, request->settings.data, sizeof(settings));
	settings.cgroup = entry->cgroup;
	settings.since = entry->since = entry->attached ? boot_clock_ns() : 0;
	if (registry_open_gate(entry, request->record->pid, err) < 0 ||
	    kernel_add_sandbox(entry->registry->kernel, &settings, request->table.data,
			       request->table.len, err) < 0)
		return -1;
	return gate_configure(entry->gate, request->record, hosts, err);
}

int registry_start(struct registry *registry, struct entry *entry, Bailiff__StartRequest *request,
		   struct log_position *position, struct error *err)
{
	if (entry->live || entry->cause)
		return fail(err, "the sandbox has %s",
			    entry->cause ? "been ended" : "started already");
	*position = log_writer_position(registry->log);
	if (start_in_kernel(entry, request, err) < 0 ||
	    append_start(registry, entry, request->record, err) < 0) {
		if (entry->gate)
			gate_close(TAKE(entry->gate), true);
		return -1;
	}
	if (gate_configure(entry->gate, entry->live->start->start, "", err) < 0)
		return -1;
	/* The next agent knows a sandbox by this record, so none starts without it. */
	return log_flush(registry->log, err);
}

/* A cgroup can have a second sandbox while the first one's last events are still waiting. */
static struct entry *owner_of(const struct registry *registry, const struct raw_event *event)
{
	struct entry *entry;

	LIST_FOREACH (entry, &registry->buckets[event->cgroup % SANDBOX_LIMIT], in_bucket)
		if (entry->cgroup == event->cgroup && entry->since <= event->time)
			return entry;
	return NULL;
}

void registry_on_event(void *context, const struct raw_event *event, size_t size)
{
	struct registry *registry = context;
	struct entry *entry = owner_of(registry, event);
	const Bailiff__Event *start;
	struct decoded decoded;
	struct error err;

	/* The self-test's have no sandbox in the log. */
	if (!entry || !entry->live)
		return;
	start = entry->live->start;
	if (entry->before && event->table == entry->before->start->table &&
	    event->table != start->start->table)
		start = entry->before;
	if (!event_decode(event, size, start, registry->redactor, registry->boot_time, &decoded)) {
		entry->dropped++;
		return;
	}
	if (start != entry->live->start)
		decoded.record.policy_digest = start->policy_digest;
	if (log_append(registry->log, &decoded.record, &err) < 0)
		entry->dropped++;
	decoded_clear(&decoded);
}

void registry_collect(struct registry *registry)
{
	struct error err;

	/* With no room on the disk, events wait in the kernel, which knows when to deny. */
	if (!registry->log_failing)
		kernel_read_events(registry->kernel);
	note_log(registry, log_flush(registry->log, &err), &err);
}

int registry_append_loss(struct registry *registry, struct entry *entry, const char *action,
			 uint64_t count, const char *why, struct error *err)
{
	Bailiff__Event event = BAILIFF__EVENT__INIT;

	event.type = "loss";
	event.action = (char *)action;
	event.sandbox_id = entry->id;
	event.count = count;
	event.detail = (char *)why;
	return log_append(registry->log, &event, err);
}

static int report_known_losses(struct registry *registry, struct entry *entry,
			       const struct sandbox *sandbox, struct error *err)
{
	uint64_t known = sandbox->lost + entry->dropped;

	if (known <= entry->live->lost)
		return 0;
	return registry_append_loss(registry, entry, "lost", known - entry->live->lost,
				    entry->dropped ? "the log could not be written"
						   : "the kernel's buffer was full",
				    err);
}

static void set_cause(struct registry *registry, struct entry *entry, const char *cause, int status)
{
	if (entry->cause)
		return;
	entry->cause = xstrdup(cause);
	entry->status = status;
	registry->ending++;
}

static bool has_gone(const struct entry *entry)
{
	struct stat status;

	if (stat(entry->path, &status) < 0)
		return errno == ENOENT;
	return status.st_ino != entry->cgroup;
}

void registry_end(struct registry *registry, struct entry *entry, const char *cause, int status)
{
	struct error err;

	if (!entry->lifted && !has_gone(entry) && cgroup_kill(entry->path, &err) < 0)
		error_print(&err);
	set_cause(registry, entry, cause, status);
}

/* From here on another sandbox may have the cgroup, and so the same key in the kernel. */
void registry_lift(struct registry *registry, struct entry *entry, const char *cause)
{
	set_cause(registry, entry, cause, -1);
	if (entry->lifted)
		return;
	if (entry->gate)
		gate_close(TAKE(entry->gate), true);
	if (kernel_find_sandbox(registry->kernel, entry->cgroup, &entry->final))
		entry->final.produced += gates_lookups(&registry->gates, entry->cgroup);
	kernel_remove_sandbox(registry->kernel, entry->cgroup);
	gates_forget(&registry->gates, entry->cgroup);
	entry->lifted = true;
	registry_collect(registry);
}

/*
 * The kernel counts every event that it produces. What is neither stored nor reported lost by now
 * went with an agent that crashed. Returns 1 while more may still arrive.
 */
static int settle_account(struct registry *registry, struct entry *entry, struct error *err)
{
	const struct live_sandbox *live = entry->live;
	const struct sandbox *sandbox = &entry->final;
	uint64_t accounted;

	if (!sandbox->cgroup)
		return registry_append_loss(
			registry, entry, "unknown", 0,
			"the host went down, or the programs were removed, before the "
			"sandbox's end was recorded",
			err);
	if (report_known_losses(registry, entry, sandbox, err) < 0)
		return -1;
	accounted = live->allowed + live->denied + live->would_deny + live->lost + live->probed;
	if (accounted >= sandbox->produced)
		return 0;
	if (monotonic_ms() - entry->empty_since_ms < STRAGGLER_WAIT_MS)
		return 1;
	return registry_append_loss(registry, entry, "lost", sandbox->produced - accounted,
				    "an agent stopped before it had stored them", err);
}

static int append_end(struct registry *registry, struct entry *entry, struct error *err)
{
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	Bailiff__SandboxEnd end = BAILIFF__SANDBOX_END__INIT;

	end.cause = entry->cause;
	end.status = entry->status;
	event.type = "sandbox";
	event.action = "end";
	event.sandbox_id = entry->id;
	event.end = &end;
	return log_append(registry->log, &event, err);
}

static void try_finish(struct registry *registry, struct entry *entry)
{
	struct error err, leftover;
	int result = 0;

	if (!entry->lifted && !has_gone(entry) && !cgroup_is_empty(entry->path))
		return;
	registry_lift(registry, entry, entry->cause);
	if (!entry->empty_since_ms)
		entry->empty_since_ms = monotonic_ms();
	if (entry->live) {
		registry_collect(registry);
		result = registry->log_failing ? log_flush(registry->log, &err) : 0;
		if (result < 0)
			entry->empty_since_ms = 0;
		else
			result = settle_account(registry, entry, &err);
		if (result > 0)
			return;
		/* With no room for the record, whoever waits is told, and a later step tries again.
		 */
		if (result < 0 || append_end(registry, entry, &err) < 0) {
			registry->on_end(registry->context, entry, &err);
			return;
		}
		result = log_sync(registry->log, &err);
	}
	if (entry->attached)
		attached_forget(entry);
	else if (cgroup_remove(entry->path, &leftover) < 0)
		error_print(&leftover);
	registry->on_end(registry->context, entry, result < 0 ? &err : NULL);
	forget(registry, entry);
}

void registry_step(struct registry *registry)
{
	struct entry *entry = TAILQ_FIRST(&registry->entries), *next;

	for (; entry && registry->ending; entry = next) {
		next = TAILQ_NEXT(entry, in_order);
		if (entry->cause)
			try_finish(registry, entry);
	}
}

static void end_if_abandoned(struct registry *registry, struct entry *entry)
{
	struct error err;
	AUTO_CLOSE int lock = cgroup_lock(entry->path, &err);

	if (lock >= 0 || err.code == ENOENT)
		registry_end(registry, entry, lock >= 0 ? "abandoned" : "unknown", -1);
}

void registry_notice_end(struct registry *registry, struct entry *entry)
{
	if (entry->attached && has_gone(entry))
		registry_lift(registry, entry, "ended");
	else if (!entry->attached && !entry->owned && !entry->cause)
		end_if_abandoned(registry, entry);
}

void registry_tick(struct registry *registry)
{
	uint64_t lost = kernel_lost(registry->kernel);
	struct sandbox sandbox;
	struct entry *entry;
	struct error err;

	registry->boot_time = time_of_boot_ns();
	TAILQ_FOREACH (entry, &registry->entries, in_order) {
		registry_notice_end(registry, entry);
		if (entry->live && !entry->lifted &&
		    (lost != registry->lost_seen || entry->dropped) &&
		    kernel_find_sandbox(registry->kernel, entry->cgroup, &sandbox))
			report_known_losses(registry, entry, &sandbox, &err);
	}
	registry->lost_seen = lost;
	note_log(registry, log_sync(registry->log, &err), &err);
}
