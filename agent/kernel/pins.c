#include "kernel/pins.h"

#include <bpf/bpf.h>
#include <string.h>

#include "bpf/include/abi.h"

#define DRAFT PIN_DIR "/" PIN_DRAFT

/*
 * The kernel has no BTF for what these maps hold, so from format 2 on, the pin's name ends in the
 * format's number.
 */
char *pin_name(const char *name)
{
	static const struct {
		const char *map;
		int format;
	} formats[] = { { "tables", TABLE_FORMAT }, { "events", EVENT_FORMAT } };

	for (size_t i = 0; i < COUNT(formats); i++)
		if (formats[i].format > 1 && strcmp(name, formats[i].map) == 0)
			return xasprintf("%s-%d", name, formats[i].format);
	return xstrdup(name);
}

static char *path_of(const char *name)
{
	AUTO_FREE char *pin = pin_name(name);

	return xasprintf(PIN_DIR "/%s", pin);
}

int pin_open(const char *name, struct error *err)
{
	AUTO_FREE char *path = path_of(name);
	int fd = bpf_obj_get(path);

	return fd < 0 ? fail_errno(err, "cannot open %s", path) : fd;
}

int pin_replace(int fd, const char *name, struct error *err)
{
	AUTO_FREE char *path = path_of(name);

	unlink(DRAFT);
	if (bpf_obj_pin(fd, DRAFT) < 0 || rename(DRAFT, path) < 0)
		return fail_errno(err, "cannot pin %s", path);
	return 0;
}

int pins_remove(const char *pattern, struct error *err)
{
	AUTO(strings_clear) struct strings paths = { 0 };

	file_glob(pattern, &paths);
	VEC_EACH (path, &paths) {
		/*
		 * Hold a descriptor while removing the pin. The kernel detaches a link at once if
		 * its last reference is a descriptor, but only later if it is a pin.
		 */
		AUTO_CLOSE __attribute__((unused)) int last = bpf_obj_get(*path);

		if (remove(*path) < 0)
			return fail_errno(err, "cannot remove %s", *path);
	}
	return 0;
}
