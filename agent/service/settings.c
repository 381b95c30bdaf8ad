#include "service/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "audit/redact.h"
#include "base/file.h"
#include "policy/document.h"
#include "policy/units.h"

#define SETTINGS_SIZE_LIMIT (1u << 20)
#define DEFAULT_IDLE_MS 30000

static int read_quantity(const struct node *root, const char *key, enum quantity kind,
			 uint64_t *out, struct error *err)
{
	const struct node *node = node_get(root, key);

	if (!node)
		return 0;
	if (node_expect_scalar(node, key, err) < 0)
		return -1;
	return quantity_parse(kind, node->text, out, err) < 0 ? add_origin(err, node->origin) : 0;
}

static int read_patterns(const struct node *list, struct strings *out, struct error *err)
{
	for (size_t i = 0; i < node_count(list); i++) {
		const struct node *node = node_item(list, i);
		AUTO(redactor_free_auto) struct redactor *trial = NULL;
		char *text = node->text;

		if (node_expect_scalar(node, "redact", err) < 0)
			return -1;
		if (redactor_new(&(struct strings){ .items = &text, .count = 1 }, &trial, err) < 0)
			return add_origin(err, node->origin);
		strings_add(out, text);
	}
	return 0;
}

int settings_parse(const char *path, const void *text, size_t size, struct settings *out,
		   struct error *err)
{
	static const char *const keys[] = { "version",
					    "redact",
					    "idle",
					    "segment_size",
					    "retain_size",
					    "retain_age",
					    EXPORT_SETTINGS_KEYS,
					    NULL };
	static const char *const versions[] = { "1", NULL };
	AUTO(document_free_auto) struct document *document = NULL;
	AUTO(settings_clear) struct settings settings = { .idle_ms = DEFAULT_IDLE_MS };
	const struct node *root, *version;

	if (document_parse(path, text, size, &document, err) < 0)
		return -1;
	root = document->root;
	if (node_expect_map(root, "the settings", keys, err) < 0)
		return -1;
	version = node_get(root, "version");
	if ((version && node_choose(version, "version", versions, err) < 0) ||
	    read_patterns(node_get(root, "redact"), &settings.redact, err) < 0 ||
	    export_settings_read(root, &settings.export, err) < 0 ||
	    read_quantity(root, "retain_size", QUANTITY_BYTES, &settings.retention.bytes, err) <
		    0 ||
	    read_quantity(root, "retain_age", QUANTITY_MILLISECONDS, &settings.retention.age_ms,
			  err) < 0 ||
	    read_quantity(root, "idle", QUANTITY_MILLISECONDS, &settings.idle_ms, err) < 0 ||
	    read_quantity(root, "segment_size", QUANTITY_BYTES, &settings.segment_bytes, err) < 0)
		return -1;
	*out = TAKE_AS(settings, (struct settings){ 0 });
	return 0;
}

int settings_load(const char *path, struct settings *out, struct error *err)
{
	const char *file = path ? path : SETTINGS_DIR "/agent.yaml";
	AUTO_FREE char *text = NULL;
	size_t size;

	if (file_read(AT_FDCWD, file, SETTINGS_SIZE_LIMIT, &text, &size, err) == 0)
		return settings_parse(file, text, size, out, err);
	if (path || err->code != ENOENT)
		return -1;
	*out = (struct settings){ .idle_ms = DEFAULT_IDLE_MS };
	return 0;
}

void settings_clear(struct settings *settings)
{
	strings_clear(&settings->redact);
	export_settings_clear(&settings->export);
}
