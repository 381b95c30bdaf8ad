/* What is wrong with a host, in whole sentences. */
#pragma once

#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"

struct findings {
	json_t *problems, *warnings;
};

static inline json_t *text_of(const char *text)
{
	return json_text(text, strlen(text));
}

static inline json_t *time_or_null(uint64_t time)
{
	char text[TIME_TEXT_SIZE];

	return time ? json_string(time_format(time, 9, text)) : json_null();
}

static inline PRINTF(3) void say_if(bool condition, json_t *list, const char *format, ...)
{
	char text[4096];
	va_list args;

	va_start(args, format);
	if (condition && vsnprintf(text, sizeof(text), format, args) > 0)
		json_array_append_new(list, text_of(text));
	va_end(args);
}
