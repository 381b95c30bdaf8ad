#include "daemon/saved.h"

#include <fcntl.h>
#include <glob.h>

#include "control/control.h"
#include "event/fields.h"

#define SAVED_VERSION 1
#define PREFIX RUN_DIR "/sandbox-"

char *saved_path(const char *id)
{
	return xasprintf(PREFIX "%s", id);
}

int saved_write(const struct entry *entry, Bailiff__Rules *rules, struct error *err)
{
	AUTO_FREE char *path = saved_path(entry->id), *draft = xasprintf("%s.new", path);
	AUTO_FREE ProtobufCBinaryData *secrets = fields_of(&entry->secrets);
	AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	Bailiff__SavedSandbox saved = BAILIFF__SAVED_SANDBOX__INIT;
	AUTO_FREE uint8_t *bytes = NULL;

	saved.version = SAVED_VERSION;
	saved.start = entry->start;
	saved.rules = rules;
	saved.secrets = secrets;
	saved.n_secrets = entry->secrets.count;
	saved.hosts = field_of(entry->hosts);
	bytes = xcalloc(bailiff__saved_sandbox__get_packed_size(&saved), 1);
	if (fd >= 0 && write_all(fd, bytes, bailiff__saved_sandbox__pack(&saved, bytes)) == 0 &&
	    rename(draft, path) == 0)
		return 0;
	error_set_errno(err, "cannot write %s", path);
	unlink(draft);
	return -1;
}

int saved_read(const char *path, struct entry *entry, struct error *err)
{
	AUTO_MESSAGE Bailiff__SavedSandbox *saved = NULL;
	AUTO_FREE char *bytes = NULL;
	size_t size;

	if (file_read(AT_FDCWD, path, CONTROL_SIZE_LIMIT, &bytes, &size, err) < 0)
		return -1;
	saved = bailiff__saved_sandbox__unpack(NULL, size, (uint8_t *)bytes);
	if (saved && saved->version != SAVED_VERSION)
		return fail(err, "%s has the unknown version %u", path, saved->version);
	if (!saved || !saved->start || !saved->start->start)
		return fail(err, "%s is malformed", path);
	entry->start = event_copy(saved->start);
	entry->hosts = field_text(saved->hosts);
	for (size_t i = 0; i < saved->n_secrets; i++)
		VEC_PUSH(&entry->secrets, field_text(saved->secrets[i]));
	return 0;
}

void saved_remove(const char *id)
{
	AUTO_FREE char *path = saved_path(id);

	unlink(path);
}

void saved_sweep(const struct registry *registry)
{
	glob_t files;

	if (glob(PREFIX "*", 0, NULL, &files) != 0)
		return;
	for (size_t i = 0; i < files.gl_pathc; i++)
		if (!registry_find(registry, files.gl_pathv[i] + strlen(PREFIX)))
			unlink(files.gl_pathv[i]);
	globfree(&files);
}
