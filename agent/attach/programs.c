#include "attach/programs.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/portable.h"

char *find_program(const char *name)
{
	AUTO_FREE char *folders = xasprintf("%s:" SYSTEM_PATH, getenv("PATH") ?: "");

	if (strchr(name, '/'))
		return xstrdup(name);
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *path = xasprintf("%s/%s", folder, name);

		if (*folder == '/' && access(path, X_OK) == 0 && !same_file(path, own_command()))
			return TAKE(path);
	}
	errno = ENOENT;
	return NULL;
}
