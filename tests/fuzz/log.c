/*
 * The input is a log's only segment, compressed if it starts as zstd does. Whatever it holds, it
 * must print as inert lines, and a writer must go on in a segment that reads without an error.
 */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "event/render.h"
#include "log/files.h"
#include "log/query/reader.h"
#include "log/query/verify.h"
#include "log/store/writer.h"
#include "reports/show/show.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_line(const char *line, size_t size)
{
	assert(size > 0 && line[size - 1] == '\n');
	for (size_t at = 0, length; at < size - 1; at += length) {
		uint32_t character = 0;

		length = utf8_decode(line + at, size - at, &character);
		assert(length > 0 && !character_is_active(character));
	}
}

static void check_quick_json(const Bailiff__Event *event, const char *log_id, const char *expected,
			     size_t expected_size)
{
	AUTO_FREE char *line = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&line, &size);

	event_print_json(event, log_id, NULL, out);
	fclose(out);
	assert(size == expected_size && memcmp(line, expected, size) == 0);
}

static void check_printing(const Bailiff__Event *event, const char *log_id)
{
	AUTO(json_decref_auto) json_t *object = event_json(event, log_id);
	AUTO_FREE char *lines = NULL;
	size_t size = 0, first;
	FILE *out = open_memstream(&lines, &size);

	json_print(object, out);
	fflush(out);
	first = size;
	event_print_text(event, out, false);
	fclose(out);
	check_quick_json(event, log_id, lines, first);
	check_line(lines, first);
	check_line(lines + first, size - first);
}

/* Lists of three are soon full. */
static void check_show(const char *state, const char *sandbox_id)
{
	AUTO(shown_clear) struct shown shown = { 0 };
	AUTO_FREE char *lines = NULL;
	struct error err;
	size_t size = 0;
	FILE *out;

	if (show_read(state, sandbox_id, 1, 3, &shown, &err) <= 0)
		return;
	out = open_memstream(&lines, &size);
	show_print(&shown, (struct screen){ .rows = 24, .columns = 80 }, out);
	json_print(shown.json, out);
	fclose(out);
	for (const char *line = lines; *line; line = strchr(line, '\n') + 1)
		check_line(line, strcspn(line, "\n") + 1);
}

/* Returns whether there was no error. */
static bool read_log(const char *state, const struct log_position *from)
{
	AUTO(log_reader_close_auto) struct log_reader *reader = NULL;
	AUTO_FREE char *sandbox_id = NULL;
	const Bailiff__Event *event;
	struct error err;
	bool sound = true;
	int result = log_reader_open(state, from, &reader, &err);

	assert(result == 0);
	while ((result = log_read(reader, &event, &err)) > 0 ||
	       (result < 0 && err.code == EBADMSG)) {
		sound &= result > 0;
		if (result > 0)
			check_printing(event, log_reader_id(reader));
		if (result > 0 && !sandbox_id && *event->sandbox_id)
			sandbox_id = xstrdup(event->sandbox_id);
	}
	if (sandbox_id && !from)
		check_show(state, sandbox_id);
	return sound && result == 0;
}

/* With no key, nothing can pass for signed. */
static void verify(const char *state)
{
	struct public_keys keys = { 0 };
	struct saved_checkpoints saved = { 0 };
	AUTO(log_check_clear) struct log_check check = { .keys = &keys, .saved = &saved };
	struct error err;

	log_verify(state, &check, &err);
	assert(!check.checkpoints);
}

static void end_sandboxes(struct log_writer *writer)
{
	const struct live_sandbox *live;
	struct error err;

	while ((live = log_live_next(writer, NULL))) {
		Bailiff__Event event = BAILIFF__EVENT__INIT;
		Bailiff__SandboxEnd end = BAILIFF__SANDBOX_END__INIT;

		event.sandbox_id = live->start->sandbox_id;
		event.end = &end;
		if (log_append(writer, &event, &err) < 0)
			abort();
	}
}

static void remove_log(const struct log_dir *dir, const char *state)
{
	AUTO(strings_clear) struct strings names = { 0 };
	struct error err;

	log_dir_list(dir, &names, &err);
	VEC_EACH (name, &names)
		unlinkat(dir->fd, *name, 0);
	unlinkat(dir->fd, "../checkpoint", 0);
	unlinkat(dir->fd, "../host.key", 0);
	unlinkat(dir->fd, "../host.pub", 0);
	rmdir(dir->path);
	rmdir(state);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* In memory, since the writer waits for the disk several times. */
	char state[] = "/dev/shm/bailiff-fuzz-XXXXXX", name[SEGMENT_NAME_SIZE];
	AUTO_FREE char *path = mkdtemp(state) ? xasprintf("%s/log", state) : NULL;
	AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;
	AUTO_CLOSE int fd = -1;
	struct log_writer *writer;
	struct error err = { 0 };

	if (!path || make_dirs(path, 0700, &err) < 0 || log_dir_open(state, &dir, &err) < 0)
		abort();
	fd = log_dir_create(&dir, segment_name(1, size > 0 && data[0] == 0x28, name), &err);
	if (write_all(fd, data, size) < 0)
		abort();
	read_log(state, NULL);
	verify(state);
	if (log_writer_open(state_access_new(state), 1000, &writer, &err) == 0) {
		struct log_position from = { log_writer_position(writer).segment, 0 };

		end_sandboxes(writer);
		log_writer_close(writer);
		if (!read_log(state, &from))
			abort();
	} else {
		assert(err.code == EPROTONOSUPPORT);
	}
	remove_log(&dir, state);
	return 0;
}
