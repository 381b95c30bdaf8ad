/* Times are nanoseconds since 1970, UTC. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define NS_PER_SECOND 1000000000ULL
#define NS_PER_MS 1000000
#define TIME_TEXT_SIZE sizeof("2000-01-01T00:00:00.000000000Z")

uint64_t time_now_ns(void);
/* When the kernel's boot clock read 0, by the wall clock as it is set now. */
uint64_t time_of_boot_ns(void);
/* Reads CLOCK_BOOTTIME, which the BPF programs use for events and for expiry times. */
uint64_t boot_clock_ns(void);
/* For deadlines and durations; not a time of day. */
uint64_t monotonic_ms(void);
/* RFC 3339 in UTC, with `digits` (0 to 9) of the second's fraction. Returns `text`. */
char *time_format(uint64_t time, int digits, char text[TIME_TEXT_SIZE]);
/* Takes RFC 3339, a date (its start in UTC), or an age before `now` such as 10m or 1h30m. */
int time_parse(const char *text, uint64_t now, uint64_t *out, struct error *err);
