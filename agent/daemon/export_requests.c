#include "daemon/export_requests.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "daemon/users.h"
#include "log/query/cursor.h"

static bool is(const char *path, const char *setting)
{
	return setting && strcmp(path, setting) == 0;
}

/* Returns the open() flags for a path that the settings name, or -1 for any other. */
static int flags_for(const struct export_settings *settings, const char *path)
{
	VEC_EACH (exporter, &settings->exporters) {
		if (is(path, exporter->path))
			return EXPORT_FILE_FLAGS;
		if (is(path, exporter->ca_file) || is(path, exporter->cert_file) ||
		    is(path, exporter->key_file) || is(path, exporter->headers_file) ||
		    is(path, exporter->url_file) || is(path, exporter->secret_file))
			return O_RDONLY;
	}
	VEC_EACH (witness, &settings->witnesses)
		if (is(path, witness->post.ca_file))
			return O_RDONLY;
	return -1;
}

static int open_file(const struct export_access *permitted, const char *path, int channel,
		     struct error *err)
{
	AUTO_FREE char *log = xasprintf("%s/log", permitted->setup->state_dir);
	AUTO_FREE char *cursors = xasprintf("%s/" CURSOR_DIR, permitted->setup->state_dir);
	int flags = is(path, log) || is(path, cursors) ? O_RDONLY | O_DIRECTORY
						       : flags_for(permitted->settings, path);
	AUTO_CLOSE int fd = -1;

	if (flags < 0)
		return fail(err, "the export worker may not open that");
	if (is(path, cursors) && make_dirs(cursors, 0700, err) < 0)
		return -1;
	fd = open(path, flags | O_CLOEXEC | O_NOCTTY, 0600);
	if (fd < 0)
		return fail_errno(err, "cannot open %s", path);
	if (is(path, cursors) && hand_over_dir(fd, path, permitted->setup, err) < 0)
		return -1;
	return reply_with_fd(channel, TAKE_FD(fd));
}

int export_request_serve(void *context, const Bailiff__WorkerRequest *request, int channel,
			 struct error *err)
{
	const struct export_access *permitted = context;
	int fd;

	if (request->kind_case == BAILIFF__WORKER_REQUEST__KIND_OPEN)
		return open_file(permitted, request->open, channel, err);
	if (request->kind_case != BAILIFF__WORKER_REQUEST__KIND_LISTEN ||
	    !permitted->settings->listen)
		return fail(err, "the export worker may not ask for that");
	fd = export_listen(permitted->settings, err);
	return fd < 0 ? -1 : reply_with_fd(channel, fd);
}
