#include "evidence/manifest.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"

#define HEX_DIGEST_LENGTH 64
#define URI_LETTERS                                                                                \
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~:/?#@!$&'()*+,;=%"

static const char *const pin_kinds[PIN_KIND_COUNT] = { "bailiff", "policy", "program" };

int pins_add(json_t *pins, const char *text, struct error *err)
{
	for (size_t i = 0; i < PIN_KIND_COUNT; i++) {
		size_t length = strlen(pin_kinds[i]);

		if (strncmp(text, pin_kinds[i], length) != 0 || text[length] != '=' ||
		    strspn(text + length + 1, "0123456789abcdef") != HEX_DIGEST_LENGTH ||
		    text[length + 1 + HEX_DIGEST_LENGTH])
			continue;
		if (!json_object_get(pins, pin_kinds[i]))
			json_object_set_new(pins, pin_kinds[i], json_array());
		return json_array_append_new(json_object_get(pins, pin_kinds[i]),
					     json_string(text + length + 1));
	}
	return fail(err,
		    "--pin %.100s is not bailiff=, policy= or program= with a SHA-256 as "
		    "sha256sum prints it",
		    text);
}

int ssp_check(const char *text, struct error *err)
{
	if (*text && !text[strspn(text, URI_LETTERS)])
		return 0;
	return fail(err, "--ssp \"%.200s\" is not a URL or a relative path; write a space as %%20",
		    text);
}

const char *extent_name(unsigned extent)
{
	static const char *const names[] = { "no start or end", "no end", "no start", "whole" };

	return names[extent & WHOLE];
}

char *manifest_format(const char *selection, const char *ssp, json_t *pins, json_t *sandboxes)
{
	char now[TIME_TEXT_SIZE];
	AUTO(json_decref_auto)
	json_t *document =
		json_pack("{si ss ss so ss* sO sO}", "version", BUNDLE_VERSION, "bailiff",
			  BAILIFF_VERSION, "created", time_format(time_now_ns(), 0, now),
			  "selection", json_text(selection, strlen(selection)), "ssp", ssp, "pins",
			  pins, "sandboxes", sandboxes);
	AUTO_FREE char *text = json_dumps(document, JSON_INDENT(2) | JSON_ENSURE_ASCII);

	return xasprintf("%s\n", text);
}

int manifest_parse(const char *text, size_t size, struct manifest *out, struct error *err)
{
	json_error_t fault;
	uint64_t time;
	int version = 0;

	*out = (struct manifest){ .document =
					  json_loadb(text, size, JSON_REJECT_DUPLICATES, &fault) };
	if (out->document && json_unpack(out->document, "{si}", "version", &version) == 0 &&
	    version > BUNDLE_VERSION) {
		error_set(err, EPROTONOSUPPORT,
			  "the bundle is in format %d, and this bailiff knows only format %d; "
			  "upgrade it",
			  version, BUNDLE_VERSION);
		return -1;
	}
	if (!out->document ||
	    json_unpack_ex(out->document, &fault, 0, "{ss ss ss s?s so so}", "bailiff",
			   &out->made_by, "created", &out->created, "selection", &out->selection,
			   "ssp", &out->ssp, "pins", &out->pins, "sandboxes", &out->sandboxes) < 0)
		return fail(err, MANIFEST_FILE ": %s", fault.text);
	if (version != BUNDLE_VERSION || !json_object_size(out->sandboxes) ||
	    json_object_size(out->sandboxes) > BUNDLE_SANDBOX_LIMIT ||
	    time_parse(out->created, 0, &time, err) < 0)
		return fail(err, MANIFEST_FILE " has a wrong version, time or list of sandboxes");
	return 0;
}

void manifest_clear(struct manifest *manifest)
{
	json_decref(TAKE(manifest->document));
}

enum pin_result manifest_pin(const struct manifest *manifest, enum pin_kind kind, const char *hex)
{
	json_t *list = json_object_get(manifest->pins, pin_kinds[kind]), *pin;
	size_t index;

	json_array_foreach (list, index, pin)
		if (json_is_string(pin) && strcmp(json_string_value(pin), hex) == 0)
			return PIN_HOLDS;
	return json_array_size(list) ? PIN_DIFFERS : NOT_PINNED;
}
