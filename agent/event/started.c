#include "event/started.h"

#include "base/digest.h"
#include "event/fields.h"

bool start_has_label(const Bailiff__SandboxStart *start, const char *label)
{
	size_t length = strcspn(label, "=");
	const char *value = label[length] ? label + length + 1 : NULL;

	for (size_t i = 0; i < start->n_labels; i++) {
		const Bailiff__Pair *pair = start->labels[i];

		if (strncmp(pair->key, label, length) != 0 || pair->key[length])
			continue;
		if (!value || (pair->value.len == strlen(value) &&
			       (!*value || memcmp(pair->value.data, value, pair->value.len) == 0)))
			return true;
	}
	return false;
}

Bailiff__Event *record_with_labels(const Bailiff__Event *record, Bailiff__Pair *const *more,
				   size_t count)
{
	Bailiff__SandboxStart start = *record->start;
	AUTO_FREE Bailiff__Pair **all = xcalloc(start.n_labels + count, sizeof(Bailiff__Pair *));
	Bailiff__Event longer = *record;

	for (size_t i = 0; i < start.n_labels; i++)
		all[i] = start.labels[i];
	start.labels = all;
	for (size_t i = 0; i < count; i++)
		if (!start_has_label(&start, more[i]->key))
			all[start.n_labels++] = more[i];
	longer.start = &start;
	return event_copy(&longer);
}

const char *start_origin(const Bailiff__SandboxStart *start)
{
	return *start->origin ? start->origin : "run";
}

Bailiff__RecordedLimits limits_record(const struct limits *limits)
{
	Bailiff__RecordedLimits record = BAILIFF__RECORDED_LIMITS__INIT;

	record.memory_bytes = limits->memory_bytes;
	record.tmp_bytes = limits->tmp_bytes;
	record.disk_bytes = limits->disk_bytes;
	record.pids = limits->pids;
	record.millicpus = limits->cpu_thousandths;
	record.timeout_ms = limits->timeout_ms;
	return record;
}

bool event_is_approval(const Bailiff__Event *event)
{
	return event_is(event, ACTION_AGENT_APPROVE) || event_is(event, ACTION_AGENT_WITHDRAW);
}

static int by_text(const void *one, const void *other)
{
	return strcmp(*(const char *const *)one, *(const char *const *)other);
}

void live_digest(const char **ids, size_t count, uint8_t out[DIGEST_SIZE])
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	qsort(ids, count, sizeof(*ids), by_text);
	for (size_t i = 0; i < count; i++) {
		fputs(ids[i], stream);
		fputc('\n', stream);
	}
	fclose(stream);
	sha256_pair(text, size, "", 0, out);
}

char *pair_text(const Bailiff__Pair *pair)
{
	AUTO_FREE char *value = field_text(pair->value);

	return xasprintf("%s=%s", pair->key, value);
}

json_t *recorded_policy(const Bailiff__SandboxStart *start)
{
	return json_loadb((const char *)start->policy.data, start->policy.len, 0, NULL);
}

json_t *recorded_get(const json_t *policy, const char *key)
{
	size_t length = strcspn(key, ".");
	json_t *section = json_object_getn(policy, key, length);

	return key[length] ? json_object_get(section, key + length + 1) : section;
}

bool recorded_is(const json_t *policy, const char *key, const char *value)
{
	const char *text = json_string_value(recorded_get(policy, key));

	return text && strcmp(text, value) == 0;
}

bool rule_is_of_kind(const char *text, enum rule_kind kind)
{
	size_t length = strlen(rule_kind_name(kind));

	return strncmp(text, rule_kind_name(kind), length) == 0 && text[length] == ':';
}

char *rule_of(unsigned number, const Bailiff__SandboxStart *start)
{
	if (number < RULE_FIRST)
		return (char *)reason_name(number);
	return number - RULE_FIRST < start->n_rules ? start->rules[number - RULE_FIRST] : "unknown";
}

const Bailiff__RecordedTool *tool_of(uint32_t bit, const Bailiff__SandboxStart *start)
{
	return bit && (size_t)__builtin_ctz(bit) < start->n_tools ? start->tools[__builtin_ctz(bit)]
								  : NULL;
}

char *tool_name_of(uint32_t bit, const Bailiff__SandboxStart *start)
{
	const Bailiff__RecordedTool *tool = tool_of(bit, start);

	return tool ? tool->name : bit ? "unknown" : "";
}

char *tool_rule_of(unsigned number, uint32_t bit, const Bailiff__SandboxStart *start)
{
	const Bailiff__RecordedTool *tool = tool_of(bit, start);

	if (!bit || number < RULE_FIRST)
		return rule_of(number, start);
	return tool && number - RULE_FIRST < tool->n_rules ? tool->rules[number - RULE_FIRST]
							   : "unknown";
}

char *tool_names_of(uint32_t mask, const Bailiff__SandboxStart *start)
{
	char *names = xstrdup(tool_name_of(mask & -mask, start));

	while ((mask &= mask - 1)) {
		AUTO_FREE char *earlier = names;

		names = xasprintf("%s,%s", earlier, tool_name_of(mask & -mask, start));
	}
	return names;
}

bool event_has_tool(const Bailiff__Event *event, const char *name)
{
	for (const char *at = event->tool; *at; at += *at == ',') {
		size_t length = strcspn(at, ",");

		if (length == strlen(name) && memcmp(at, name, length) == 0)
			return true;
		at += length;
	}
	return false;
}
