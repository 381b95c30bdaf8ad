#include "secrets/text.h"

#include "base/memory.h"

void secret_scan_hide(struct secret_scan *scan, const char *start, const char *end)
{
	if (start >= end)
		return;
	if (!scan->hidden)
		scan->hidden = xcalloc(scan->text.end - scan->text.start + 1, sizeof(bool));
	memset(scan->hidden + (start - scan->text.start), true, end - start);
}
