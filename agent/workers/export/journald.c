/* Sends each record to the journal, as a line of text with fields to search by. */
#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <syslog.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "base/text.h"
#include "event/render.h"
#include "workers/export/sink.h"

#define JOURNAL_SOCKET "/run/systemd/journal/socket"

static void print_label(const char *key, const json_t *value, FILE *out)
{
	AUTO_FREE char *text = text_escape(json_string_value(value), json_string_length(value));

	fputs("BAILIFF_", out);
	for (; *key; key++)
		fputc(toupper((unsigned char)*key), out);
	if (json_is_integer(value))
		fprintf(out, "=%lld\n", json_integer_value(value));
	else
		fprintf(out, "=%s\n", text);
}

/* A line for each field: everything that goes into one has its newlines escaped. */
static void encode(const struct parcel *parcel, FILE *out)
{
	static const int priorities[] = { [URGENCY_ROUTINE] = LOG_INFO,
					  [URGENCY_DENIAL] = LOG_WARNING,
					  [URGENCY_LOSS] = LOG_ERR };
	const char *key;
	json_t *value;

	fputs("MESSAGE=", out);
	event_print_text(parcel->event, out, false);
	fprintf(out, "PRIORITY=%d\nSYSLOG_IDENTIFIER=bailiff\n", priorities[parcel->urgency]);
	json_object_foreach ((json_t *)parcel->labels, key, value)
		print_label(key, value, out);
	fputs("BAILIFF_JSON=", out);
	json_print(parcel->body, out);
}

static int send_entry(char *start, const char *end)
{
	VEC(struct iovec) fields = { 0 };
	int result;

	for (char *line_end; (line_end = memchr(start, '\n', end - start)); start = line_end + 1)
		VEC_PUSH(&fields, (struct iovec){ start, line_end - start });
	result = sd_journal_sendv(fields.items, (int)fields.count);
	free(fields.items);
	return result;
}

static int send_batch(struct sink *sink, const struct batch *batch, struct delivery *out)
{
	size_t start = 0;

	(void)sink;
	VEC_EACH (end, &batch->ends) {
		/* Where there is no socket, libsystemd reports success. */
		if (access(JOURNAL_SOCKET, F_OK) == 0)
			errno = -send_entry(batch->bytes + start, batch->bytes + *end);
		if (errno)
			return fail_errno(&out->err, "cannot send to journald at " JOURNAL_SOCKET);
		start = *end;
	}
	return 0;
}

const struct sink_type journald_sink = { .encode = encode, .send = send_batch };
