/* What readers ask of a start record, and of the policy that it holds. */
#pragma once

#include "base/json.h"
#include "event.pb-c.h"
#include "policy/policy.h"

/* `label` is NAME=VALUE, or NAME for any value. */
bool start_has_label(const Bailiff__SandboxStart *start, const char *label);
/* Returns a deep copy of the record, which also has those of `more` whose names are new to it. */
Bailiff__Event *record_with_labels(const Bailiff__Event *record, Bailiff__Pair *const *more,
				   size_t count);
/* Returns how the sandbox began. Old logs have no origin, which means "run". */
const char *start_origin(const Bailiff__SandboxStart *start);
Bailiff__RecordedLimits limits_record(const struct limits *limits);
/* Whether the record gives an approval or withdraws one. */
bool event_is_approval(const Bailiff__Event *event);
/* A start's `live_digest`, of these ids. It sorts them. */
void live_digest(const char **ids, size_t count, uint8_t out[DIGEST_SIZE]);
/* NAME=VALUE, for the caller to free. */
char *pair_text(const Bailiff__Pair *pair);

/* Parses the record's policy, as policy_json() wrote it. Returns a new value, or NULL. */
json_t *recorded_policy(const Bailiff__SandboxStart *start);
/* Returns the value at "section" or "section.key" of a recorded policy, or NULL. */
json_t *recorded_get(const json_t *policy, const char *key);
bool recorded_is(const json_t *policy, const char *key, const char *value);
/* Whether a rule's text, as records have it, is of that kind. */
bool rule_is_of_kind(const char *text, enum rule_kind kind);

/* Returns the text by which events name the rule with this number. */
char *rule_of(unsigned number, const Bailiff__SandboxStart *start);

/* The tool with this bit, or NULL. */
const Bailiff__RecordedTool *tool_of(uint32_t bit, const Bailiff__SandboxStart *start);
/* Its name, which is "" for the bit 0. */
char *tool_name_of(uint32_t bit, const Bailiff__SandboxStart *start);
/* As rule_of(), in the policy of the tool with this bit, or with 0 in the sandbox's own. */
char *tool_rule_of(unsigned number, uint32_t bit, const Bailiff__SandboxStart *start);
/* The value of the key `tool` for a mask. The caller frees it. */
char *tool_names_of(uint32_t mask, const Bailiff__SandboxStart *start);
/* Whether that tool binds the event's process. */
bool event_has_tool(const Bailiff__Event *event, const char *name);
