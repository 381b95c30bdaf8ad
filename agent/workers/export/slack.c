/*
 * Text from the log goes only into `plain_text` objects, where Slack formats and links nothing. It
 * is escaped as well, since previews and other clients show it too. The only markup is our own
 * link, and the notification's `text` has only the host's name, counts and a time.
 *
 * Slack takes 50 blocks, and 3,000 characters in each. A message has at most 11 groups of two
 * blocks, and a group at most 8 records, so the widths here keep it within both.
 */
#include "workers/export/slack.h"

#include "base/text.h"

#define TARGET_WIDTH 120
#define WORD_WIDTH 40
#define LINE_WIDTH 240
#define LABEL_LIMIT 3
#define EMOJI_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-'"

struct text {
	FILE *out;
	char *bytes;
	size_t size;
};

static FILE *text_begin(struct text *text)
{
	text->out = open_memstream(&text->bytes, &text->size);
	if (!text->out)
		abort();
	return text->out;
}

static json_t *text_end(struct text *text)
{
	json_t *string;

	if (fclose(text->out) != 0)
		abort();
	string = json_text(text->bytes, text->size);
	free(text->bytes);
	return string;
}

/* Whether the colon at `at` is that of a URL, or opens an emoji such as :smile:. */
static bool colon_is_active(const char *at)
{
	size_t name = strspn(at + 1, EMOJI_CHARACTERS);

	return at[1] == '/' || (name && at[1 + name] == ':');
}

/* Prints about `width` bytes at most, in which nothing is markup. */
static void print_inert(const char *bytes, size_t size, long width, FILE *out)
{
	AUTO_FREE char *text = text_escape(bytes, size);
	long end = ftell(out) + width;

	for (const char *at = text; *at; at++) {
		if (ftell(out) >= end && (*at & 0xc0) != 0x80) {
			fputs("…", out);
			return;
		}
		if (strchr("<>&@`\"", *at))
			fprintf(out, "\\x%02x", *at);
		else if (*at == ':' && colon_is_active(at))
			fputs("[:]", out);
		else
			fputc(*at, out);
	}
}

/* Quotes a value with a space, so that it cannot pass for our own words. */
static void print_value(const char *lead, const json_t *value, long width, FILE *out)
{
	const char *text = json_string_value(value), *quote;
	size_t size = json_string_length(value);

	if (!size)
		return;
	quote = memchr(text, ' ', size) ? "\"" : "";
	fprintf(out, "%s%s", lead, quote);
	print_inert(text, size, width, out);
	fputs(quote, out);
}

static json_int_t number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static void print_counts(const json_t *counts, FILE *out)
{
	static const struct {
		const char *key, *one, *many;
	} names[] = {
		{ "trips", "trip", "trips" },
		{ "alarms", "alarm", "alarms" },
		{ "unconfined", "unconfined container", "unconfined containers" },
		{ "gaps", "gap", "gaps" },
		{ "lost", "lost", "lost" },
		{ "denied", "denied", "denied" },
		{ "would_deny", "would be denied", "would be denied" },
		{ "allowed", "allowed", "allowed" },
		{ "other", "other record", "other records" },
	};
	const char *lead = ": ";

	for (size_t i = 0; i < COUNT(names); i++) {
		json_int_t number = number_at(counts, names[i].key);

		if (number) {
			fprintf(out, "%s%lld %s", lead, number,
				number == 1 ? names[i].one : names[i].many);
			lead = ", ";
		}
	}
}

static void print_record(const json_t *record, FILE *out)
{
	static const struct {
		const char *lead, *key;
		long width;
	} parts[] = {
		{ " ", "target", TARGET_WIDTH }, { " to ", "destination", WORD_WIDTH },
		{ " ", "cause", WORD_WIDTH },    { ", rule ", "rule", WORD_WIDTH },
		{ ", by ", "exe", WORD_WIDTH },  { ", ", "detail", TARGET_WIDTH },
	};
	const json_t *trip = json_object_get(record, "trip");
	const json_t *verdict = json_object_get(record, "verdict");
	long end = ftell(out) + LINE_WIDTH;

	if (trip) {
		print_value(json_is_true(json_object_get(trip, "enforced")) ? "\n• TRIPPED, then "
									    : "\n• TRIPPED, would ",
			    json_object_get(trip, "then"), WORD_WIDTH, out);
		print_value(": ", json_object_get(trip, "action"), WORD_WIDTH, out);
	} else {
		print_value("\n• ", verdict ? verdict : json_object_get(record, "type"), WORD_WIDTH,
			    out);
		print_value(" ", json_object_get(record, "action"), WORD_WIDTH, out);
	}
	for (size_t i = 0; i < COUNT(parts); i++)
		if (ftell(out) + parts[i].width <= end)
			print_value(parts[i].lead, json_object_get(record, parts[i].key),
				    parts[i].width, out);
	if (number_at(record, "count") > 1)
		fprintf(out, " (×%lld)", number_at(record, "count"));
}

static void print_title(const json_t *group, FILE *out)
{
	const json_t *name = json_object_get(group, "sandbox");
	const json_t *id = json_object_get(group, "sandbox_id");
	const char *key;
	json_t *value;
	int shown = 0;

	fputs(id ? "Sandbox" : "The host", out);
	print_value(" ", name ? name : id, WORD_WIDTH, out);
	json_object_foreach (json_object_get(group, "labels"), key, value) {
		fputs(shown ? ", " : " (", out);
		if (shown++ == LABEL_LIMIT) {
			fputs("…", out);
			break;
		}
		print_inert(key, strlen(key), WORD_WIDTH, out);
		print_value("=", value, WORD_WIDTH, out);
	}
	fputs(shown ? ")" : "", out);
}

static void add_section(json_t *blocks, json_t *string)
{
	json_array_append_new(blocks, json_pack("{s:s,s:{s:s,s:o,s:b}}", "type", "section", "text",
						"type", "plain_text", "text", string, "emoji", 0));
}

static void add_group(json_t *blocks, const json_t *group)
{
	const char *url = json_string_value(json_object_get(group, "url"));
	const json_t *records = json_object_get(group, "records");
	struct text text;
	FILE *out = text_begin(&text);

	print_title(group, out);
	print_counts(json_object_get(group, "counts"), out);
	for (size_t i = 0; i < json_array_size(records); i++)
		print_record(json_array_get(records, i), out);
	if (number_at(group, "omitted"))
		fprintf(out, "\n• and %lld more", number_at(group, "omitted"));
	add_section(blocks, text_end(&text));
	if (url)
		json_array_append_new(blocks,
				      json_pack("{s:s,s:[{s:s,s:s++,s:b}]}", "type", "context",
						"elements", "type", "mrkdwn", "text", "<", url,
						"|Open in the console>", "verbatim", 1));
}

json_t *slack_json(const json_t *message)
{
	const json_t *data = json_object_get(message, "data");
	const json_t *groups = json_object_get(data, "groups");
	const char *time = json_string_value(json_object_get(message, "timestamp"));
	json_int_t omitted = number_at(data, "omitted_sandboxes");
	json_t *blocks = json_array(), *headline;
	struct text text;
	FILE *out = text_begin(&text);

	fputs("bailiff", out);
	print_value(" on ", json_object_get(data, "host"), TARGET_WIDTH, out);
	print_counts(json_object_get(data, "counts"), out);
	/* After an outage, a message can be hours late. */
	fprintf(out, " (up to %.10s %.5s UTC)", time, strchr(time, 'T') + 1);
	headline = text_end(&text);
	add_section(blocks, json_incref(headline));
	for (size_t i = 0; i < json_array_size(groups); i++)
		add_group(blocks, json_array_get(groups, i));
	if (omitted)
		add_section(blocks, json_sprintf("The first line also counts %lld more sandbox%s.",
						 omitted, omitted == 1 ? "" : "es"));
	if (json_is_true(json_object_get(data, "bare")))
		add_section(blocks, json_string("Names are left out, as the message was refused "
						"with them."));
	return json_pack("{s:o,s:o,s:b,s:b,s:b}", "text", headline, "blocks", blocks, "mrkdwn", 0,
			 "unfurl_links", 0, "unfurl_media", 0);
}
