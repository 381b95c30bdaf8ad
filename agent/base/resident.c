#include "base/resident.h"

#include <link.h>
#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

void resident_trim_heap(void)
{
	malloc_trim(0);
}

/* Relocations in a segment that is now read-only would be lost with its pages. */
static int has_patched_code(const struct dl_phdr_info *object)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		const ElfW(Dyn) *entry = (const void *)(object->dlpi_addr + segment->p_vaddr);

		for (; segment->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++)
			if (entry->d_tag == DT_TEXTREL ||
			    (entry->d_tag == DT_FLAGS && entry->d_un.d_val & DF_TEXTREL))
				return 1;
	}
	return 0;
}

static int shed_object(struct dl_phdr_info *object, size_t size, void *context)
{
	uintptr_t page = sysconf(_SC_PAGESIZE);

	(void)size, (void)context;
	if (has_patched_code(object))
		return 0;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr;
		uintptr_t first = (start + page - 1) & -page;
		uintptr_t end = (start + segment->p_filesz) & -page;

		if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && first < end)
			madvise((void *)first, end - first, MADV_DONTNEED);
	}
	return 0;
}

void resident_shed_start_up(void)
{
	resident_trim_heap();
	dl_iterate_phdr(shed_object, NULL);
}
