#include "host/fixture_places.h"

#include <fcntl.h>

#include "base/file.h"

const char *const fixture_parents[PLACE_COUNT] = { "/tmp",     "/var/tmp", "/dev/shm", "/run",
						   "/var/lib", "/var",     "/dev",     "" };

void fixtures_sweep(const char *suffix)
{
	for (size_t i = 0; i < PLACE_COUNT; i++) {
		AUTO_FREE char *path =
			xasprintf("%s/" FIXTURE_FOLDER "%s", fixture_parents[i], suffix);
		AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

		if (folder < 0)
			continue;
		unlinkat(folder, FIXTURE_FILE, 0);
		rmdir(path);
	}
}
