/* The agent's settings, as people and editors write them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include <string.h>
#include <uchar.h>

#include "settings/settings.h"

static void assert_reads(const void *text, size_t size)
{
	AUTO(settings_clear) struct settings settings = { 0 };
	struct error err = { 0 };

	if (settings_parse("agent.yaml", text, size, &settings, &err) < 0)
		assert_string_equal(err.text, "");
	assert_int_equal(settings.idle_ms, 90000);
	assert_int_equal(settings.segment_bytes, 8 << 20);
	assert_int_equal(settings.redact.count, 1);
	assert_string_equal(settings.redact.items[0], "clé-.*");
}

static void spellings_mean_the_same(void **state)
{
	static const char16_t wide[] = u"\ufeffidle: 90\r\nsegment_size: 8M\r\nredact: clé-.*\r\n";
	static const char *const spellings[] = {
		"idle: 90s\nsegment_size: 8M\nredact: [clé-.*]\n",
		"\xef\xbb\xbfidle: 1m 30s\r\nsegment_size: 8 MiB\r\nredact:\r\n- clé-.*\r\n",
		"idle:\t1.5 minutes\nsegment_size:\t8mb\t# tabs\nredact: clé-.*",
		"{\n\t\"idle\": 90, \"segment_size\": 8388608, \"redact\": \"cl\\u00e9-.*\"\n}",
	};

	(void)state;
	for (size_t i = 0; i < COUNT(spellings); i++)
		assert_reads(spellings[i], strlen(spellings[i]));
	assert_reads(wide, sizeof(wide) - sizeof(*wide));
}

static void comments_alone_mean_the_defaults(void **state)
{
	static const char text[] = "# idle: 5m\n";
	AUTO(settings_clear) struct settings settings = { 0 };
	struct error err;

	(void)state;
	assert_int_equal(settings_parse("agent.yaml", text, strlen(text), &settings, &err), 0);
	assert_int_equal(settings.idle_ms, 30000);
}

static void slips_are_named(void **state)
{
	static const char *const rows[][2] = {
		{ "redact:\n\t- a\n", "tab" },
		{ "redact: *token\n", "quotes" },
		{ "redact: ~\n", "needs a value" },
		{ "version:\u00a01\n", "no-break space" },
		{ "metrics:\n  listen:\u00a09477\n", "no-break space" },
		{ "idle: 1:30\n", "a duration" },
		{ "segment_size: 1,5M\n", "a size" },
		{ "redact: caf\xe9\n", "save the file as UTF-8" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct settings settings;
		struct error err;

		assert_int_equal(settings_parse("agent.yaml", rows[i][0], strlen(rows[i][0]),
						&settings, &err),
				 -1);
		if (strstr(err.text, "agent.yaml:") != err.text || !strstr(err.text, rows[i][1]))
			assert_string_equal(err.text, rows[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spellings_mean_the_same),
		cmocka_unit_test(comments_alone_mean_the_defaults),
		cmocka_unit_test(slips_are_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
