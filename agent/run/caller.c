#include "run/caller.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "host/process.h"
#include "kernel/host.h"
#include "policy/units.h"

#define SETTING_SIZE_LIMIT (1u << 20)

/* Reads a cgroup's file, or gives "" if the controller is off. The caller frees the text. */
static char *setting(const char *cgroup, const char *file)
{
	AUTO_FREE char *path = xasprintf("%s/%s", cgroup, file);
	struct error ignored;
	char *text;

	return file_read(AT_FDCWD, path, SETTING_SIZE_LIMIT, &text, NULL, &ignored) < 0
		       ? xstrdup("")
		       : text;
}

/* Parses a limit. Anything but a number, such as "max", means none. */
static uint64_t number_in(const char *text)
{
	return isdigit((uint8_t)*text) ? strtoull(text, NULL, 10) : QUANTITY_NONE;
}

static void tighten(uint64_t *limit, const char *cgroup, const char *file)
{
	AUTO_FREE char *text = setting(cgroup, file);

	*limit = MIN(*limit, number_in(text));
}

/* cpu.max reads "QUOTA PERIOD". */
static void tighten_cpu(uint64_t *thousandths, const char *cgroup)
{
	AUTO_FREE char *text = setting(cgroup, "cpu.max");
	const char *space = strchr(text, ' ');
	uint64_t quota = number_in(text), period = space ? number_in(space + 1) : 0;

	if (quota != QUANTITY_NONE && period)
		*thousandths = MIN(*thousandths, quota * 1000 / period);
}

/* The deepest cgroup with a cpuset decides, since its effective set reflects those above. */
static void take_cpuset(char **set, const char *cgroup, const char *file)
{
	AUTO_FREE char *asked = setting(cgroup, file);
	AUTO_FREE char *effective = xasprintf("%s.effective", file);

	if (!*set && isdigit((uint8_t)*asked))
		*set = setting(cgroup, effective);
}

/* io.max has a line for each device: "8:0 rbps=1048576 wbps=max ...". */
static void tighten_io(json_t *io, const char *cgroup)
{
	AUTO_FREE char *text = setting(cgroup, "io.max");

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *device = strsep(&line, " ");

		for (char *value; (value = strsep(&line, " "));) {
			AUTO_FREE char *key = xasprintf("%s %s", device, strsep(&value, "="));
			const json_t *known = json_object_get(io, key);
			uint64_t limit = value ? number_in(value) : QUANTITY_NONE;

			if (limit < (uint64_t)(known ? json_integer_value(known) : INT64_MAX))
				json_object_set_new(io, key, json_integer((json_int_t)limit));
		}
	}
}

int caller_limits_read(struct caller_limits *out, struct error *err)
{
	AUTO_FREE char *root = NULL, *cgroup = NULL;

	if (host_cgroup_root(&root, err) < 0 || process_cgroup(getpid(), &cgroup, err) < 0)
		return -1;
	*out = (struct caller_limits){ .io = json_object() };
	out->memory = out->memory_high = out->swap = QUANTITY_NONE;
	out->pids = out->cpu_thousandths = QUANTITY_NONE;
	for (; strlen(cgroup) > strlen(root); *strrchr(cgroup, '/') = '\0') {
		tighten(&out->memory, cgroup, "memory.max");
		tighten(&out->memory_high, cgroup, "memory.high");
		tighten(&out->swap, cgroup, "memory.swap.max");
		tighten(&out->pids, cgroup, "pids.max");
		tighten_cpu(&out->cpu_thousandths, cgroup);
		take_cpuset(&out->cpus, cgroup, "cpuset.cpus");
		take_cpuset(&out->mems, cgroup, "cpuset.mems");
		tighten_io(out->io, cgroup);
	}
	return 0;
}

void caller_limits_clear(struct caller_limits *limits)
{
	free(limits->cpus);
	free(limits->mems);
	json_decref(limits->io);
}
