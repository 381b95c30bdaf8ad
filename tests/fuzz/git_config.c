/* The input is a git configuration file, which an earlier workload may have written. */
#include <stdint.h>
#include <string.h>

#include "policy/survey/git_config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xmemdup(data, size);
	AUTO(git_paths_clear) struct git_paths paths = { 0 };

	git_config_read(text, &paths);
	VEC_EACH (path, &paths.hooks)
		if (!**path || strlen(*path) > size)
			abort();
	return 0;
}
