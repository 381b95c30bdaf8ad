/* New JSON values for a record's counts and times. */
#pragma once

#include "base/clock.h"
#include "base/json.h"

static inline json_t *json_count(uint64_t count)
{
	return json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count);
}

static inline json_t *json_time(uint64_t time)
{
	return json_string(time_format(time, 9, (char[TIME_TEXT_SIZE]){ 0 }));
}
