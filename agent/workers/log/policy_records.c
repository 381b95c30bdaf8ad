#include "workers/log/policy_records.h"

#include <openssl/sha.h>

#include "base/clock.h"
#include "event/fields.h"
#include "event/started.h"
#include "workers/log/intake.h"
#include "workers/log/room.h"

/* Replaces a field's value, and takes ownership of `text`. */
static void replace(ProtobufCBinaryData *field, char *text)
{
	free(field->data);
	*field = field_of(text);
}

static void mask_command(const struct redactor *redactor, Bailiff__SandboxStart *start)
{
	AUTO(strings_clear) struct strings command = { 0 };

	for (size_t i = 0; i < start->n_command; i++)
		VEC_PUSH(&command, field_text(start->command[i]));
	redact_args(redactor, &command);
	for (size_t i = 0; i < command.count; i++)
		replace(&start->command[i], TAKE(command.items[i]));
}

/* Masks secret variables. Paths are masked just as in the stored policy, so that replay matches. */
static void mask_vars(const struct redactor *redactor, Bailiff__PolicyRecord *given)
{
	const struct strings unstored = { given->unstored_vars, given->n_unstored_vars, 0 };
	AUTO(strings_clear) struct strings all = { 0 }, in_paths = { 0 };
	Bailiff__SandboxStart *start = given->start;

	for (size_t i = 0; i < start->n_vars; i++) {
		VEC_PUSH(&all, pair_text(start->vars[i]));
		if (assignment_is_secret(all.items[i]) &&
		    !assignment_is_of(all.items[i], &unstored))
			strings_add(&in_paths, all.items[i]);
	}
	for (size_t i = 0; i < all.count; i++) {
		const char *var = all.items[i], *value = strchr(var, '=') + 1;

		replace(&start->vars[i]->value,
			assignment_is_of(var, &unstored) ? xstrdup(REDACTED)
			: *value == '/' ? path_without_secrets(value, &in_paths, xstrdup)
					: redact_value(redactor, var));
	}
}

static int append(struct tracked *sandbox, enum action action, Bailiff__PolicyRecord *given,
		  struct error *err)
{
	Bailiff__SandboxStart *start = given->start;
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	uint8_t digest[SHA256_DIGEST_LENGTH];

	if (room_admits_member(sandbox, err) < 0)
		return -1;
	mask_command(sandbox->redactor, start);
	mask_vars(sandbox->redactor, given);
	for (size_t i = 0; i < start->n_labels; i++) {
		AUTO_FREE char *label = pair_text(start->labels[i]);

		replace(&start->labels[i]->value, redact_value(sandbox->redactor, label));
	}
	/* Only now, since masking can make it larger. */
	if (room_charge_policy(sandbox, start, err) < 0)
		return -1;
	event_set_action(&event, action);
	event.sandbox = sandbox->name;
	event.sandbox_id = sandbox->id;
	event.policy_digest =
		(ProtobufCBinaryData){ sizeof(digest),
				       SHA256(start->policy.data, start->policy.len, digest) };
	event.start = start;
	recorder_release(sandbox);
	if (log_append(sandbox->recorder->log, &event, err) < 0)
		return -1;
	sandbox->live = log_live_find(sandbox->recorder->log, sandbox->id);
	return 0;
}

/* By these a bundle shows that it leaves no sandbox out, and that the clock was not set. */
static void describe_host(const struct tracked *sandbox, Bailiff__SandboxStart *start)
{
	const struct log_writer *log = sandbox->recorder->log;
	VEC(const char *) ids = { 0 };

	VEC_PUSH(&ids, sandbox->id);
	for (const struct live_sandbox *live = NULL; (live = log_live_next(log, live));)
		VEC_PUSH(&ids, live->start->sandbox_id);
	start->boot_time = time_of_boot_ns();
	start->live = ids.count;
	free(start->live_digest.data);
	start->live_digest = (ProtobufCBinaryData){ DIGEST_SIZE, xcalloc(DIGEST_SIZE, 1) };
	live_digest(ids.items, ids.count, start->live_digest.data);
	free(ids.items);
}

int policy_record_start(struct recorder *recorder, Bailiff__PolicyRecord *given,
			struct log_position *position, struct error *err)
{
	struct tracked *sandbox = recorder_track(recorder, given->sandbox);

	/*
	 * This is right even for a repeated order: no event can have followed the start record yet.
	 */
	*position = log_writer_position(recorder->log);
	describe_host(sandbox, given->start);
	if (!sandbox->live && append(sandbox, ACTION_SANDBOX_START, given, err) < 0)
		return -1;
	/* Fail unless the record is written, since the next agent finds the sandbox by it. */
	return log_flush(recorder->log, err);
}

int policy_record_reload(struct recorder *recorder, Bailiff__PolicyRecord *given, struct error *err)
{
	struct tracked *sandbox = recorder_track(recorder, given->sandbox);
	AUTO_MESSAGE Bailiff__Event *before = NULL;
	struct error later;

	if (!sandbox->live)
		return fail(err, "the sandbox's start is not in the log");
	intake_collect(recorder);
	before = event_copy(sandbox->live->start);
	if (log_flush(recorder->log, err) < 0 ||
	    append(sandbox, ACTION_SANDBOX_RELOAD, given, err) < 0)
		return -1;
	/* The record is in the log now, so the reload goes ahead whatever else fails. */
	message_free_auto(&sandbox->before);
	sandbox->before = TAKE(before);
	if (log_sync(recorder->log, &later) < 0)
		error_print(&later);
	return 0;
}

static bool is_recorded(const struct tracked *sandbox, const Bailiff__RecordedTool *tool)
{
	const Bailiff__RecordedTool *known =
		tool_of(1u << tool->place, sandbox->live->start->start);

	return known && known->table == tool->table && strcmp(known->name, tool->name) == 0;
}

int policy_record_tools(struct recorder *recorder, Bailiff__PolicyRecord *given, struct error *err)
{
	struct tracked *sandbox = recorder_track(recorder, given->sandbox);

	if (!sandbox->live)
		return fail(err, "the sandbox's start is not in the log");
	if (room_admits_member(sandbox, err) < 0 ||
	    room_charge_policy(sandbox, given->start, err) < 0)
		return -1;
	recorder_release(sandbox);
	for (size_t i = 0; i < given->start->n_tools; i++) {
		Bailiff__RecordedTool *tool = given->start->tools[i];
		Bailiff__Event event = agent_record(ACTION_SANDBOX_TOOL, tool->name, 0, "");

		event.sandbox_id = sandbox->id;
		event.added_tool = tool;
		if (tool->of_command && !is_recorded(sandbox, tool) &&
		    log_append(recorder->log, &event, err) < 0)
			return -1;
	}
	return log_flush(recorder->log, err);
}

int policy_record_label(struct recorder *recorder, const Bailiff__PolicyRecord *given,
			struct error *err)
{
	struct tracked *sandbox = recorder_track(recorder, given->sandbox);
	Bailiff__PolicyRecord whole = BAILIFF__POLICY_RECORD__INIT;
	AUTO_MESSAGE Bailiff__Event *longer = NULL;
	struct error later;

	if (!sandbox->live)
		return fail(err, "the sandbox's start is not in the log");
	intake_collect(recorder);
	longer = record_with_labels(sandbox->live->start, given->start->labels,
				    given->start->n_labels);
	if (longer->start->n_labels == sandbox->live->start->start->n_labels)
		return 0;
	message_free_auto(&longer->start->caller);
	longer->start->caller = TAKE(given->start->caller);
	whole.start = longer->start;
	if (log_flush(recorder->log, err) < 0 ||
	    append(sandbox, ACTION_SANDBOX_RELOAD, &whole, err) < 0)
		return -1;
	if (log_sync(recorder->log, &later) < 0)
		error_print(&later);
	return 0;
}
