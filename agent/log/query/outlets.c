#include "log/query/outlets.h"

#include <errno.h>
#include <string.h>

static int compare_outlets(const void *left, const void *right)
{
	return strcmp(((const struct outlet *)left)->name, ((const struct outlet *)right)->name);
}

int outlets_load(const char *state_dir, struct outlets *outlets, struct error *err)
{
	AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;
	AUTO_FREE char *path = xasprintf("%s/" CURSOR_DIR, state_dir);
	AUTO(strings_clear) struct strings names = { 0 };
	int result = 0;

	outlets_clear(outlets);
	if (log_dir_open_path(path, &dir, err) < 0 || log_dir_list(&dir, &names, err) < 0)
		return err->code == ENOENT ? 0 : -1;
	VEC_EACH (name, &names) {
		char *suffix = strrchr(*name, '.');
		struct cursor cursor;

		if (!suffix || strcmp(suffix, ".json") != 0)
			continue;
		*suffix = '\0';
		if (cursor_load(dir.path, *name, &cursor, err) == 0)
			VEC_PUSH(outlets, (struct outlet){ xstrdup(*name), cursor });
		else
			result = -1;
	}
	if (outlets->count)
		qsort(outlets->items, outlets->count, sizeof(struct outlet), compare_outlets);
	return result;
}

void outlets_clear(struct outlets *outlets)
{
	VEC_EACH (outlet, outlets)
		free(outlet->name);
	free(outlets->items);
	*outlets = (struct outlets){ 0 };
}
