#include "log/query/cursor.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/json.h"
#include "log/files.h"

#define CURSOR_VERSION 1
#define CURSOR_SIZE_LIMIT 65536
#define FIELD(key, member)                                                                         \
	{                                                                                          \
		key, offsetof(struct cursor, member), sizeof(((struct cursor *)NULL)->member)      \
	}

/* The members of a stored cursor. Those of 8 bytes are numbers, and the rest are strings. */
static const struct field {
	const char *key;
	size_t offset, size;
} fields[] = {
	FIELD("log_id", log_id),
	FIELD("host", host),
	FIELD("segment", position.segment),
	FIELD("offset", position.offset),
	FIELD("seq", seq),
	FIELD("time", time),
	FIELD("sent", sent),
	FIELD("refused", refused),
	FIELD("missed", missed),
	FIELD("failures", failures),
	FIELD("waiting_since", waiting_since),
	FIELD("error", error),
};

uint64_t cursor_pending(const struct cursor *cursor, uint64_t newest)
{
	return newest > cursor->seq ? newest - cursor->seq : 0;
}

int cursor_parse(const void *text, size_t size, struct cursor *out, struct error *err)
{
	AUTO(json_decref_auto) json_t *object = json_loadb(text, size, 0, NULL);
	json_int_t version = json_integer_value(json_object_get(object, "version"));
	struct cursor cursor = { 0 };

	if (version > CURSOR_VERSION)
		return fail(err, "it is in format %lld, and this bailiff knows only %d; upgrade it",
			    version, CURSOR_VERSION);
	for (const struct field *field = fields; field < fields + COUNT(fields); field++) {
		const json_t *value = json_object_get(object, field->key);
		uint64_t number = json_integer_value(value);
		bool numeric = field->size == sizeof(number);

		if (version != CURSOR_VERSION ||
		    (numeric ? !json_is_integer(value) : !json_is_string(value))) {
			error_set(err, EBADMSG, "it is damaged");
			return -1;
		}
		if (numeric)
			memcpy((char *)&cursor + field->offset, &number, sizeof(number));
		else
			snprintf((char *)&cursor + field->offset, field->size, "%s",
				 json_string_value(value));
	}
	cursor.since = json_integer_value(json_object_get(object, "since"));
	*out = cursor;
	return 0;
}

int cursor_load(const char *dir, const char *name, struct cursor *out, struct error *err)
{
	AUTO(log_dir_close) struct log_dir folder = LOG_DIR_INIT;
	AUTO_FREE char *file = xasprintf("%s.json", name);
	AUTO_FREE char *text = NULL;
	size_t size;

	if (log_dir_open_path(dir, &folder, err) < 0)
		return -1;
	if (file_read(folder.fd, file, CURSOR_SIZE_LIMIT, &text, &size, err) < 0 ||
	    cursor_parse(text, size, out, err) < 0)
		return add_context(err, "the cursor %s/%s", dir, file);
	return 0;
}

static char *cursor_text(const struct cursor *cursor)
{
	AUTO(json_decref_auto) json_t *object = json_pack("{s:i}", "version", CURSOR_VERSION);

	for (const struct field *field = fields; field < fields + COUNT(fields); field++) {
		const char *value = (const char *)cursor + field->offset;
		json_int_t number;

		memcpy(&number, value, sizeof(number));
		json_object_set_new(object, field->key,
				    field->size == sizeof(number)
					    ? json_integer(number)
					    : json_text(value, strlen(value)));
	}
	if (cursor->since)
		json_object_set_new(object, "since", json_integer((json_int_t)cursor->since));
	return json_dumps(object, JSON_INDENT(2) | JSON_ENSURE_ASCII);
}

int cursor_save(const char *dir, const char *name, const struct cursor *cursor, struct error *err)
{
	AUTO(log_dir_close) struct log_dir folder = LOG_DIR_INIT;
	AUTO_FREE char *file = xasprintf("%s.json", name);
	AUTO_FREE char *object = cursor_text(cursor);
	AUTO_FREE char *text = xasprintf("%s\n", object);

	if (log_dir_open_path(dir, &folder, err) < 0)
		return -1;
	return log_dir_store(&folder, file, text, 0600, true, err);
}

int cursor_lock(const char *dir, const char *name, struct error *err)
{
	AUTO(log_dir_close) struct log_dir folder = LOG_DIR_INIT;
	AUTO_FREE char *file = xasprintf("%s.lock", name);
	AUTO_CLOSE int fd = -1;

	if (log_dir_open_path(dir, &folder, err) < 0)
		return -1;
	fd = openat(folder.fd, file, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
		return TAKE_FD(fd);
	if (errno == EWOULDBLOCK)
		return fail(err, "another process is using its cursor in %s", dir);
	return fail_errno(err, "cannot lock %s/%s", dir, file);
}
