/* The agent's settings file. */
#include "settings/settings.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(settings_clear) struct settings settings = { 0 };
	struct error err;

	if (settings_parse("agent.yaml", data, size, &settings, &err) < 0 &&
	    !strstr(err.text, "agent.yaml"))
		abort();
	return 0;
}
