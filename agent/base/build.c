#include "base/build.h"

#include <link.h>
#include <string.h>

#include "base/text.h"

#define ALIGN4(size) (((size) + 3) & ~(size_t)3)

/* Reads the build id of the first object that dl_iterate_phdr() visits, which is the program. */
static int find_note(struct dl_phdr_info *object, size_t size, void *out)
{
	(void)size;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		const char *at = (const char *)(object->dlpi_addr + segment->p_vaddr);
		const char *end = at + segment->p_memsz;

		while (segment->p_type == PT_NOTE && at + sizeof(ElfW(Nhdr)) <= end) {
			const ElfW(Nhdr) *note = (const void *)at;
			const char *value = at + sizeof(*note) + ALIGN4(note->n_namesz);

			if (note->n_type == NT_GNU_BUILD_ID &&
			    strcmp(at + sizeof(*note), "GNU") == 0) {
				*(char **)out = text_hex(value, note->n_descsz);
				return 1;
			}
			at = value + ALIGN4(note->n_descsz);
		}
	}
	return 1;
}

const char *build_id(void)
{
	static char *id;

	if (!id)
		dl_iterate_phdr(find_note, &id);
	return id ? id : UNKNOWN_BUILD;
}
