#include "workers/export/otlp.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "otlp.pb-c.h"

/* The allocations that make up a message, which are freed together once it is packed. */
struct parts {
	void **items;
	size_t count, capacity;
};

static void *part(struct parts *parts, size_t count, size_t size)
{
	VEC_PUSH(parts, xcalloc(count, size));
	return parts->items[parts->count - 1];
}

static void parts_clear(struct parts *parts)
{
	VEC_EACH (item, parts)
		free(*item);
	free(parts->items);
}

static Otlp__Value *value_of(const json_t *json, struct parts *parts);

/* These three convert JSON to OTLP values, which point into `json`. */
static Otlp__Pairs *pairs_of(const json_t *json, struct parts *parts)
{
	Otlp__Pairs *pairs = part(parts, 1, sizeof(*pairs));
	Otlp__Pair *pair = part(parts, json_object_size(json), sizeof(*pair));
	const char *key;
	json_t *value;

	otlp__pairs__init(pairs);
	pairs->items = part(parts, json_object_size(json), sizeof(*pairs->items));
	json_object_foreach ((json_t *)json, key, value) {
		otlp__pair__init(pair);
		pair->key = (char *)key;
		pair->value = value_of(value, parts);
		pairs->items[pairs->n_items++] = pair++;
	}
	return pairs;
}

static Otlp__Values *values_of(const json_t *json, struct parts *parts)
{
	Otlp__Values *values = part(parts, 1, sizeof(*values));

	otlp__values__init(values);
	values->n_items = json_array_size(json);
	values->items = part(parts, values->n_items, sizeof(*values->items));
	for (size_t i = 0; i < values->n_items; i++)
		values->items[i] = value_of(json_array_get(json, i), parts);
	return values;
}

static Otlp__Value *value_of(const json_t *json, struct parts *parts)
{
	Otlp__Value *value = part(parts, 1, sizeof(*value));

	otlp__value__init(value);
	if (json_is_string(json)) {
		value->kind_case = OTLP__VALUE__KIND_TEXT;
		value->text = (ProtobufCBinaryData){ json_string_length(json),
						     (uint8_t *)json_string_value(json) };
	} else if (json_is_integer(json)) {
		value->kind_case = OTLP__VALUE__KIND_INTEGER;
		value->integer = json_integer_value(json);
	} else if (json_is_real(json)) {
		value->kind_case = OTLP__VALUE__KIND_REAL;
		value->real = json_real_value(json);
	} else if (json_is_boolean(json)) {
		value->kind_case = OTLP__VALUE__KIND_FLAG;
		value->flag = json_is_true(json);
	} else if (json_is_array(json)) {
		value->kind_case = OTLP__VALUE__KIND_LIST;
		value->list = values_of(json, parts);
	} else if (json_is_object(json)) {
		value->kind_case = OTLP__VALUE__KIND_MAP;
		value->map = pairs_of(json, parts);
	}
	return value;
}

static json_t *attributes_of(const json_t *labels)
{
	const json_t *seq = json_object_get(labels, "seq");
	json_t *attributes = json_object(), *value;
	const char *key;

	json_object_foreach ((json_t *)labels, key, value) {
		AUTO_FREE char *name = xasprintf("bailiff.%s", key);

		json_object_set_nocheck(attributes, name, value);
	}
	/* OpenTelemetry's standard attribute for detecting duplicates. */
	if (seq)
		json_object_set_new(
			attributes, "log.record.uid",
			json_sprintf("%s:%lld",
				     json_string_value(json_object_get(labels, "log_id")),
				     json_integer_value(seq)));
	return attributes;
}

static void encode(const struct parcel *parcel, FILE *out)
{
	static const struct {
		unsigned number;
		char *text;
	} severities[] = { [URGENCY_ROUTINE] = { 9, "INFO" },
			   [URGENCY_DENIAL] = { 13, "WARN" },
			   [URGENCY_LOSS] = { 17, "ERROR" } };
	const char *type = json_string_value(json_object_get(parcel->labels, "type"));
	AUTO(json_decref_auto) json_t *attributes = attributes_of(parcel->labels);
	AUTO(parts_clear) struct parts parts = { 0 };
	AUTO_FREE char *name = xasprintf("bailiff.%s", type ? type : "unknown");
	const Otlp__Pairs *pairs = pairs_of(attributes, &parts);
	Otlp__Record record = OTLP__RECORD__INIT;
	uint8_t *bytes;

	record.time = parcel->event->time;
	record.observed_time = time_now_ns();
	record.severity_number = severities[parcel->urgency].number;
	record.severity_text = severities[parcel->urgency].text;
	record.event_name = name;
	record.body = value_of(parcel->body, &parts);
	record.attributes = pairs->items;
	record.n_attributes = pairs->n_items;
	bytes = part(&parts, otlp__record__get_packed_size(&record), 1);
	fwrite(bytes, 1, otlp__record__pack(&record, bytes), out);
}

static uint8_t *pack_request(const struct batch *batch, size_t *size)
{
	AUTO(json_decref_auto)
	json_t *resource = json_pack(
		"{s:s,s:s,s:o,s:o*}", "service.name", "bailiff", "service.version", BAILIFF_VERSION,
		"service.instance.id", json_text(batch->log_id, strlen(batch->log_id)), "host.name",
		*batch->host ? json_text(batch->host, strlen(batch->host)) : NULL);
	AUTO(parts_clear) struct parts parts = { 0 };
	Otlp__Request request = OTLP__REQUEST__INIT;
	Otlp__ResourceLogs resource_logs = OTLP__RESOURCE_LOGS__INIT;
	Otlp__ScopeLogs logs = OTLP__SCOPE_LOGS__INIT;
	Otlp__Scope scope = OTLP__SCOPE__INIT;
	size_t start = 0;
	uint8_t *bytes;

	scope.name = "bailiff";
	scope.version = BAILIFF_VERSION;
	logs.scope = &scope;
	logs.records = part(&parts, batch->ends.count, sizeof(*logs.records));
	VEC_EACH (end, &batch->ends) {
		logs.records[logs.n_records++] =
			(ProtobufCBinaryData){ *end - start, (uint8_t *)batch->bytes + start };
		start = *end;
	}
	resource_logs.resource = pairs_of(resource, &parts);
	resource_logs.scope_logs = &logs;
	request.resource_logs = &resource_logs;
	bytes = xreallocarray(NULL, otlp__request__get_packed_size(&request), 1);
	*size = otlp__request__pack(&request, bytes);
	return bytes;
}

static void judge_success(const struct http_response *response, size_t count, struct delivery *out)
{
	Otlp__Response *answer =
		response->unreadable ? NULL
				     : otlp__response__unpack(NULL, response->size, response->body);
	const Otlp__PartialSuccess *partial = answer ? answer->partial_success : NULL;

	/*
	 * Many receivers answer in JSON or plain text. Count that as delivered, or we would resend
	 * for ever.
	 */
	if (!answer) {
		error_set(
			&out->err, 0,
			"HTTP %ld counts as a delivery, but the answer is not OTLP; check the URL",
			response->status);
		return;
	}
	if (partial && (partial->rejected > 0 || *partial->error_message)) {
		out->refused = MIN((uint64_t)MAX(partial->rejected, 0), count);
		error_set(&out->err, 0, "the collector said: %.200s", partial->error_message);
	}
	otlp__response__free_unpacked(answer, NULL);
}

void otlp_judge(const struct http_response *response, size_t count, struct delivery *out)
{
	long status = response->status;
	Otlp__Status *answer;

	if (status / 100 == 2) {
		judge_success(response, count, out);
		return;
	}
	/*
	 * Only 400 and 413 can be a record's fault. OTLP would give up on most other statuses too,
	 * but we retry, since an expired token or a wrong route can be fixed. Redirects are not
	 * followed, since the headers hold secrets.
	 */
	out->divisible = status == 400 || status == 413;
	out->retry = !out->divisible;
	out->retry_after_ms = response->retry_after_ms;
	out->refused = out->retry ? 0 : count;
	answer = otlp__status__unpack(NULL, response->size, response->body);
	error_set(&out->err, 0, "HTTP %ld%s%.200s", status,
		  answer && *answer->error_message ? ": " : "",
		  answer ? answer->error_message : "");
	if (answer)
		otlp__status__free_unpacked(answer, NULL);
}

static int send_batch(struct sink *sink, const struct batch *batch, struct delivery *out)
{
	struct http_response response = { 0 };
	struct http *http = sink->connection;
	size_t size;
	AUTO_FREE uint8_t *request = pack_request(batch, &size);
	int result;

	if (!http && http_open(sink->settings, &http, &out->err) < 0)
		return -1;
	sink->connection = http;
	result = http_post(http, request, size, NULL, &response, &out->err);
	if (result == 0)
		otlp_judge(&response, batch->ends.count, out);
	else /* close, so that the next attempt reads the certificates again */
		http_close(TAKE(sink->connection));
	free(response.body);
	return result;
}

static void close_sink(struct sink *sink)
{
	http_close(TAKE(sink->connection));
}

const struct sink_type otlp_sink = { encode, send_batch, close_sink };
