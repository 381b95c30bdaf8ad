/* Helpers to build and copy records, and to convert between C strings and protobuf `bytes`. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <string.h>

#include "base/memory.h"
#include "event/actions.h"

/* The detail of an operation that the policy forbids, and that would have failed without it. */
#define DETAIL_SITE "the site that its first bytes ask for"
#define DETAIL_REFUSED_FIRST "the kernel refused it first"

/* The rule of a trip that no rule with `then` set off. */
#define RULE_ON_DENY "on_deny"
/* In the end record of a sandbox that a tripwire ended. */
#define CAUSE_RULE "rule"
#define STATUS_RULE 123
/* What `run` exits with when the cause is "timeout". */
#define STATUS_TIMEOUT 124

/* Stands, among a probe's results, for the trials that it did not get to judge. */
#define TRIAL_UNFINISHED "the-rest"

/* The roles in a record of files. */
#define ROLE_INPUT "input"
#define ROLE_WRITTEN "written"
#define ROLE_TOUCHED "touched"
#define ROLE_REMOVED "removed"

/* A cleanup function for an unpacked protobuf message of any type. */
static inline void message_free_auto(void *owner)
{
	protobuf_c_message_free_unpacked(*(ProtobufCMessage **)owner, NULL);
}

#define AUTO_MESSAGE AUTO(message_free_auto)

/* Makes a `bytes` field that points at `text`, which may be NULL. */
static inline ProtobufCBinaryData field_of(const char *text)
{
	return (ProtobufCBinaryData){ text ? strlen(text) : 0, (uint8_t *)text };
}

/* Returns a new array of fields that point at the strings. */
static inline ProtobufCBinaryData *fields_of(const struct strings *list)
{
	ProtobufCBinaryData *fields = xcalloc(list->count, sizeof(*fields));

	for (size_t i = 0; i < list->count; i++)
		fields[i] = field_of(list->items[i]);
	return fields;
}

/* Returns a copy of a field as a C string, for the caller to free. */
static inline char *field_text(ProtobufCBinaryData field)
{
	return xmemdup(field.data, field.len);
}

/* As fields_of(), for a message that is to own the texts. */
static inline ProtobufCBinaryData *fields_copy(const struct strings *list, size_t *count)
{
	ProtobufCBinaryData *fields = xcalloc(list->count + 1, sizeof(*fields));

	for (*count = 0; *count < list->count; ++*count)
		fields[*count] = field_of(xstrdup(list->items[*count]));
	return fields;
}

static inline void strings_add_fields(struct strings *list, const ProtobufCBinaryData *fields,
				      size_t count)
{
	for (size_t i = 0; i < count; i++)
		VEC_PUSH(list, field_text(fields[i]));
}

/* Returns a deep copy, to be freed as an unpacked message is. */
static inline void *message_copy(const ProtobufCMessage *message)
{
	AUTO_FREE uint8_t *bytes = xcalloc(protobuf_c_message_get_packed_size(message) + 1, 1);

	return protobuf_c_message_unpack(message->descriptor, NULL,
					 protobuf_c_message_pack(message, bytes), bytes);
}

static inline Bailiff__Event *event_copy(const Bailiff__Event *event)
{
	return message_copy(&event->base);
}

/* These two build records that point at their arguments. `target` and `detail` may be NULL. */
static inline Bailiff__Event agent_record(enum action action, const char *target, uint64_t count,
					  const char *detail)
{
	Bailiff__Event event = BAILIFF__EVENT__INIT;

	event_set_action(&event, action);
	event.target = field_of(target);
	event.count = count;
	event.detail = (char *)detail;
	return event;
}

static inline Bailiff__Event loss_record(const char *sandbox_id, enum action action, uint64_t count,
					 const char *why)
{
	Bailiff__Event event = agent_record(action, NULL, count, why);

	event.sandbox_id = (char *)sandbox_id;
	return event;
}
