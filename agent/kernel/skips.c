#include "kernel/skips.h"

#include <bpf/bpf.h>

#include "bpf/abi.h"
#include "kernel/programs.h"

struct skips {
	int host;
	VEC(int) programs;
};

int skips_open(struct skips **out, struct error *err)
{
	AUTO(skips_close_auto) struct skips *skips = xcalloc(1, sizeof(*skips));
	AUTO(strings_clear) struct strings names = { 0 };

	skips->host = programs_open("host", err);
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

uint64_t skips_total(const struct skips *skips)
{
	uint64_t total = 0;

	VEC_EACH (program, &skips->programs) {
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);

		if (bpf_obj_get_info_by_fd(*program, &info, &size) == 0)
			total += info.recursion_misses;
	}
	return total;
}

uint64_t skips_new(const struct skips *skips)
{
	struct host host = { 0 };
	uint32_t zero = 0;

	bpf_map_lookup_elem(skips->host, &zero, &host);
	return skips_total(skips) - host.skips;
}

int skips_note(uint64_t count, struct error *err)
{
	return programs_run("note_skips", &count, sizeof(count), err) < 0 ? -1 : 0;
}
