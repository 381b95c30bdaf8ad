/* Any time that is accepted must come back from its own RFC 3339 form. */
#include "base/clock.h"
#include "base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *input = xmemdup(data, size);
	char text[TIME_TEXT_SIZE];
	uint64_t time, again;
	struct error err;

	if (time_parse(input, 1767258000 * NS_PER_SECOND, &time, &err) == 0 &&
	    (time_parse(time_format(time, 9, text), 0, &again, &err) < 0 || again != time))
		abort();
	return 0;
}
