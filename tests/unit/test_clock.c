#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

#define NOW (1767258000 * NS_PER_SECOND) /* 2026-01-01T09:00:00Z */

static void times_are_parsed(__attribute__((unused)) void **state)
{
	static const char *const rows[][2] = {
		{ "2024-02-29", "2024-02-29T00:00:00.000Z" },
		{ "2026-01-31T09:00:00Z", "2026-01-31T09:00:00.000Z" },
		{ "2026-01-31t09:00:00.1239999999999z", "2026-01-31T09:00:00.123Z" },
		{ "2026-01-01 01:00:00+05:30", "2025-12-31T19:30:00.000Z" },
		{ "2026-01-01T23:00:00-02:00", "2026-01-02T01:00:00.000Z" },
		{ "1900-01-01", "1970-01-01T00:00:00.000Z" },
		{ "9999-01-01", "2554-07-21T23:34:33.709Z" },
		{ "10m", "2026-01-01T08:50:00.000Z" },
		{ "1d2h30s", "2025-12-31T06:59:30.000Z" },
		{ "999999999999w", "1970-01-01T00:00:00.000Z" },
	};
	char text[TIME_TEXT_SIZE];
	struct error err;

	for (size_t i = 0; i < COUNT(rows); i++) {
		uint64_t time = 1;

		assert_int_equal(time_parse(rows[i][0], NOW, &time, &err), 0);
		assert_string_equal(time_format(time, 3, text), rows[i][1]);
	}
	assert_string_equal(time_format(NOW + 5, 9, text), "2026-01-01T09:00:00.000000005Z");
	assert_string_equal(time_format(NOW + 5, 0, text), "2026-01-01T09:00:00Z");
}

static void other_text_is_refused(__attribute__((unused)) void **state)
{
	static const char *const rows[] = {
		"",
		"10",
		"-1h",
		"1y",
		"1h ",
		"99999999999999999999s",
		"2025-02-29",
		"2026-00-01",
		"2026-1-1",
		"2026-01-01T09:00:00",
		"2026-01-01T24:00:00Z",
		"2026-01-01T09:00:00.Z",
		"2026-01-01T09:00:00+01:00x",
		"2026-01- 1",
		"2026-01-01T09:00:61Z",
		"2026-01-01T09:00:00+24:00",
		"2026-01-01T09:00:00+01:60",
	};
	struct error err;
	uint64_t time;

	for (size_t i = 0; i < COUNT(rows); i++) {
		assert_int_equal(time_parse(rows[i], NOW, &time, &err), -1);
		assert_non_null(strstr(err.text, "is not a time"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(times_are_parsed),
		cmocka_unit_test(other_text_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
