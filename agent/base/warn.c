/* Prints errors and warnings. */
#include <stdarg.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

static bool show_times;

void error_print(const struct error *err)
{
	AUTO_FREE char *safe = text_inert(err->text);
	char time[TIME_TEXT_SIZE];

	if (show_times)
		fprintf(stderr, "%s bailiff: %s\n", time_format(time_now_ns(), 0, time), safe);
	else
		fprintf(stderr, "bailiff: %s\n", safe);
}

void error_show_times(void)
{
	show_times = true;
}

void warn(const char *format, ...)
{
	struct error message = { 0 };
	va_list args;

	va_start(args, format);
	vsnprintf(message.text, sizeof(message.text), format, args);
	va_end(args);
	error_print(&message);
}
