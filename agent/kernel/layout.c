#include "kernel/layout.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "bpf/include/abi.h"

#define DIGEST_BYTES_KEPT 8

bool map_is_state(const struct bpf_map *map)
{
	const char *name = bpf_map__name(map);

	return !bpf_map__is_internal(map) && bpf_map__autocreate(map) &&
	       strcmp(name, "jobs") != 0 && strcmp(name, "spills") != 0 &&
	       strcmp(name, "memos") != 0;
}

static void describe(const struct btf *types, int id, FILE *out)
{
	const struct btf_type *type =
		id > 0 ? btf__type_by_id(types, btf__resolve_type(types, id)) : NULL;

	if (type && btf_is_array(type))
		describe(types, btf_array(type)->type, out);
	for (int i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = btf_members(type) + i;

		fprintf(out, "%s@%u ", btf__name_by_offset(types, member->name_off),
			member->offset);
		describe(types, member->type, out);
	}
}

char *layout_digest(const struct bpf_object *object)
{
	const struct btf *types = bpf_object__btf(object);
	uint8_t digest[SHA256_DIGEST_LENGTH];
	AUTO_FREE char *text = NULL;
	struct bpf_map *map;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		abort();
	fprintf(out, "%d %zu\n", ABI_VERSION, sizeof(struct raw_event));
	bpf_object__for_each_map (map, object) {
		if (!map_is_state(map))
			continue;
		fprintf(out, "%s %d %u %u %u %u\n", bpf_map__name(map), bpf_map__type(map),
			bpf_map__key_size(map), bpf_map__value_size(map), bpf_map__max_entries(map),
			bpf_map__map_flags(map));
		describe(types, bpf_map__btf_key_type_id(map), out);
		describe(types, bpf_map__btf_value_type_id(map), out);
	}
	fclose(out);
	return text_hex(SHA256((uint8_t *)text, size, digest), DIGEST_BYTES_KEPT);
}
