#include "workers/export/webhook.h"

#include <inttypes.h>
#include <openssl/hmac.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/text.h"
#include "workers/export/http.h"
#include "workers/export/slack.h"

#define SECRET_PREFIX "whsec_"
#define SECRET_SHORTEST 24
#define SECRET_LONGEST 64
#define ID_BYTES 16
#define REASON_LIMIT 64

/* Returns the key's size, or 0. */
static size_t decode_secret(const char *line, uint8_t key[SECRET_LONGEST])
{
	if (!starts_with(line, SECRET_PREFIX))
		return 0;
	line += strlen(SECRET_PREFIX);
	for (size_t size = SECRET_SHORTEST; size <= SECRET_LONGEST; size++)
		if (base64_decode(line, strlen(line), key, size))
			return size;
	return 0;
}

int webhook_sign(const char *path, const struct strings *lines, const char *content, char **out,
		 struct error *err)
{
	AUTO_FREE char *signatures = NULL;

	VEC_EACH (line, lines) {
		uint8_t key[SECRET_LONGEST], mac[SHA256_SIZE];
		size_t size = decode_secret(*line, key);
		AUTO_FREE char *before = TAKE(signatures);
		AUTO_FREE char *encoded = NULL;

		if (!size)
			break;
		if (!HMAC(EVP_sha256(), key, (int)size, (const uint8_t *)content, strlen(content),
			  mac, NULL))
			abort();
		encoded = base64_encode(mac, sizeof(mac));
		signatures =
			xasprintf("%s%sv1,%s", before ? before : "", before ? " " : "", encoded);
	}
	if (!signatures)
		return fail(err,
			    "%s must hold secrets, one a line: \"" SECRET_PREFIX
			    "\", then %d to %d "
			    "random bytes in base64",
			    path, SECRET_SHORTEST, SECRET_LONGEST);
	*out = TAKE(signatures);
	return 0;
}

/* The id comes from the records, and not from the attempt, so that each retry has the same. */
static char *message_id(const char *name, const struct batch *batch)
{
	AUTO_FREE char *range =
		xasprintf(" %s %" PRIu64 " %" PRIu64 " %" PRIu64, batch->log_id,
			  batch->message.first_seq, batch->message.last_seq, batch->message.time);
	uint8_t digest[SHA256_SIZE];

	sha256_pair(name, strlen(name), range, strlen(range), digest);
	return text_hex(digest, ID_BYTES);
}

/* The file is read for each request, so that a secret can be replaced without a restart. */
static int list_headers(const struct exporter_settings *settings, const struct batch *batch,
			const char *body, struct strings *out, struct error *err)
{
	uint64_t now = time_now_ns() / NS_PER_SECOND;
	AUTO_FREE char *id = message_id(settings->name, batch);
	AUTO_FREE char *content = xasprintf("msg_%s.%" PRIu64 ".%s", id, now, body);
	AUTO(strings_clear) struct strings secrets = { 0 };
	AUTO_FREE char *signatures = NULL;

	VEC_PUSH(out, xasprintf("webhook-id: msg_%s", id));
	VEC_PUSH(out, xasprintf("webhook-timestamp: %" PRIu64, now));
	if (!settings->secret_file)
		return 0;
	if (http_read_lines(settings->secret_file, &secrets, err) < 0 ||
	    webhook_sign(settings->secret_file, &secrets, content, &signatures, err) < 0)
		return -1;
	VEC_PUSH(out, xasprintf("webhook-signature: %s", signatures));
	return 0;
}

static char *body_of(const struct exporter_settings *settings, const struct batch *batch, bool bare)
{
	const struct message_origin origin = { batch->log_id, batch->host, settings->console_url };
	AUTO(json_decref_auto)
	json_t *message = webhook_message_json(&batch->message, &origin, bare);
	AUTO(json_decref_auto) json_t *slack = settings->slack ? slack_json(message) : NULL;
	char *body;
	size_t size;
	FILE *out = open_memstream(&body, &size);

	if (!out)
		abort();
	json_print(slack ? slack : message, out);
	if (fclose(out) != 0)
		abort();
	return body;
}

/* Slack gives a reason such as no_service. Any other answer may repeat the URL, a secret. */
static void describe_refusal(const struct http_response *response, struct error *err)
{
	AUTO_FREE char *word = xmemdup(response->body ? (const char *)response->body : "",
				       response->size <= REASON_LIMIT ? response->size : 0);
	bool plain = strchr(word, '_') && !word[strspn(word, "abcdefghijklmnopqrstuvwxyz_")];

	error_set(err, 0, "HTTP %ld%s%s", response->status, plain ? ": " : "", plain ? word : "");
}

/* Returns the status, or -1. */
static long post(struct sink *sink, const struct batch *batch, bool bare, struct delivery *out)
{
	AUTO_FREE char *body = body_of(sink->settings, batch, bare);
	AUTO(strings_clear) struct strings headers = { 0 };
	struct http_response response = { 0 };
	struct http *http = NULL;
	int result = -1;

	/* Messages are far apart, so each has a connection of its own. */
	if (list_headers(sink->settings, batch, body, &headers, &out->err) == 0 &&
	    http_open(sink->settings, &http, &out->err) == 0)
		result = http_post(http, body, strlen(body), &headers, &response, &out->err);
	http_close(http);
	if (result == 0 && response.status / 100 != 2)
		describe_refusal(&response, &out->err);
	out->retry_after_ms = response.retry_after_ms;
	free(response.body);
	return result < 0 ? -1 : response.status;
}

/*
 * No message is given up, since it may hold a trip. So that a workload cannot block them all with
 * a name that the receiver or its firewall rejects, a rejected message goes again with no names.
 */
static int send_batch(struct sink *sink, const struct batch *batch, struct delivery *out)
{
	long status = post(sink, batch, false, out);

	if (status == 400 || status == 403 || status == 406 || status == 413 || status == 422) {
		status = post(sink, batch, true, out);
		if (status / 100 == 2)
			error_prefix(&out->err, "a message was accepted only without its names");
	}
	return status / 100 == 2 ? 0 : -1;
}

const struct sink_type webhook_sink = { .send = send_batch };
