#include "base/clock.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

uint64_t time_now_ns(void)
{
	return read_clock(CLOCK_REALTIME);
}

uint64_t time_of_boot_ns(void)
{
	return read_clock(CLOCK_REALTIME) - read_clock(CLOCK_BOOTTIME);
}

uint64_t boot_clock_ns(void)
{
	return read_clock(CLOCK_BOOTTIME);
}

uint64_t monotonic_ms(void)
{
	return read_clock(CLOCK_MONOTONIC) / 1000000;
}

char *time_format(uint64_t time, int digits, char text[TIME_TEXT_SIZE])
{
	time_t seconds = (time_t)(time / NS_PER_SECOND);
	struct tm parts;
	char *at = text + strftime(text, TIME_TEXT_SIZE, "%FT%T", gmtime_r(&seconds, &parts));

	if (digits > 0) {
		sprintf(at, ".%09u", (unsigned)(time % NS_PER_SECOND));
		at += 1 + (digits < 9 ? digits : 9);
	}
	memcpy(at, "Z", sizeof("Z"));
	return text;
}

/* Takes one of `before` (if any are given), then exactly `width` digits, up to `most`. */
static bool take_number(const char **at, const char *before, int width, int most, int *out)
{
	if (*before && (!**at || !strchr(before, *(*at)++)))
		return false;
	for (*out = 0; width > 0; width--, (*at)++) {
		if (!isdigit((unsigned char)**at))
			return false;
		*out = *out * 10 + (**at - '0');
	}
	return *out <= most;
}

/* The part from "T" on, as seconds after the date's start in UTC. */
static bool parse_time_of_day(const char *at, int *seconds, uint64_t *fraction)
{
	int hour, minute, second, sign;

	if (!take_number(&at, "Tt ", 2, 23, &hour) || !take_number(&at, ":", 2, 59, &minute) ||
	    !take_number(&at, ":", 2, 60, &second))
		return false;
	*seconds = hour * 3600 + minute * 60 + second;
	if (*at == '.' && isdigit((unsigned char)at[1]))
		for (uint64_t unit = NS_PER_SECOND / 10; isdigit((unsigned char)*++at); unit /= 10)
			*fraction += (*at - '0') * unit;
	if (strcasecmp(at, "Z") == 0)
		return true;
	sign = *at == '-' ? -1 : 1;
	if (!take_number(&at, "+-", 2, 23, &hour) || !take_number(&at, ":", 2, 59, &minute))
		return false;
	*seconds -= sign * (hour * 3600 + minute * 60);
	return !*at;
}

static bool parse_date(const char *at, uint64_t *out)
{
	int year, month, day, in_day = 0;
	uint64_t fraction = 0;
	struct tm parts;
	int64_t seconds;

	if (!take_number(&at, "", 4, 9999, &year) || !take_number(&at, "-", 2, 12, &month) ||
	    !take_number(&at, "-", 2, 31, &day) ||
	    (*at && !parse_time_of_day(at, &in_day, &fraction)))
		return false;
	parts = (struct tm){ .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
	seconds = timegm(&parts) + in_day;
	/* timegm() turns 30 February into a day of March. */
	if (parts.tm_mon != month - 1 || parts.tm_mday != day)
		return false;
	if (seconds < 0)
		*out = 0;
	else if ((uint64_t)seconds >= UINT64_MAX / NS_PER_SECOND)
		*out = UINT64_MAX;
	else
		*out = seconds * NS_PER_SECOND + fraction;
	return true;
}

static bool parse_age(const char *at, uint64_t now, uint64_t *out)
{
	static const char units[] = "smhdw";
	static const uint64_t seconds[] = { 1, 60, 3600, 86400, 604800 };

	do {
		size_t digits = strspn(at, "0123456789");
		const char *unit = at[digits] ? strchr(units, at[digits]) : NULL;
		uint64_t age = 0;

		if (digits == 0 || digits > 12 || !unit)
			return false;
		for (size_t i = 0; i < digits; i++)
			age = age * 10 + (at[i] - '0');
		age *= seconds[unit - units];
		now = age > now / NS_PER_SECOND ? 0 : now - age * NS_PER_SECOND;
		at += digits + 1;
	} while (*at);
	*out = now;
	return true;
}

int time_parse(const char *text, uint64_t now, uint64_t *out, struct error *err)
{
	if (parse_date(text, out) || parse_age(text, now, out))
		return 0;
	return fail(err,
		    "\"%s\" is not a time; write 2026-01-31T09:00:00Z, a date such as 2026-01-31, "
		    "or an age such as 10m, 2h or 1d",
		    text);
}
