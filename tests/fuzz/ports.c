/* The input is a host's name on one line, and then a command line. */
#include <stdint.h>
#include <string.h>

#include "base/memory.h"
#include "reports/summary/ports.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *input = xmemdup(data, size);
	char *line = input, *name = strsep(&line, "\n");
	AUTO_FREE char *own = xstrdup(line ? line : "");

	if (port_in_command(own, name) > UINT16_MAX)
		abort();
	return 0;
}
