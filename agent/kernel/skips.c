#include "kernel/skips.h"

#include <bpf/bpf.h>
#include <string.h>

#include "kernel/pins.h"
#include "kernel/programs.h"

#define OBSERVER_PREFIX "observe_"

struct skips {
	int host;
	VEC(int) programs;
};

int skips_open(struct skips **out, struct error *err)
{
	AUTO(skips_close_auto) struct skips *skips = xcalloc(1, sizeof(*skips));
	AUTO(strings_clear) struct strings names = { 0 };

	skips->host = pin_open("host", err);
	if (skips->host < 0)
		return -1;
	programs_list(&names);
	VEC_EACH (name, &names) {
		int program = programs_open_attached(*name, err);

		if (program < 0)
			return -1;
		VEC_PUSH(&skips->programs, program);
	}
	*out = TAKE(skips);
	return 0;
}

void skips_close(struct skips *skips)
{
	VEC_EACH (program, &skips->programs)
		close(*program);
	free(skips->programs.items);
	close_descriptor(&skips->host);
	free(skips);
}

struct skip_counts skips_total(const struct skips *skips)
{
	struct skip_counts total = { 0 };

	VEC_EACH (program, &skips->programs) {
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);

		if (bpf_obj_get_info_by_fd(*program, &info, &size) < 0)
			continue;
		if (strncmp(info.name, OBSERVER_PREFIX, strlen(OBSERVER_PREFIX)) == 0)
			total.observing += info.recursion_misses;
		else
			total.judging += info.recursion_misses;
	}
	return total;
}

struct skip_counts skips_new(const struct skips *skips)
{
	struct skip_counts total = skips_total(skips);
	struct host host = { 0 };
	uint32_t zero = 0;

	bpf_map_lookup_elem(skips->host, &zero, &host);
	return (struct skip_counts){ total.judging - host.skips.judging,
				     total.observing - host.skips.observing };
}

int skips_note(struct skip_counts counts, struct error *err)
{
	return programs_run("note_skips", &counts, sizeof(counts), err) < 0 ? -1 : 0;
}

int skips_charge(uint64_t cgroup, uint64_t count, struct error *err)
{
	struct losses losses = { cgroup, count };

	return programs_run("add_losses", &losses, sizeof(losses), err) < 0 ? -1 : 0;
}
