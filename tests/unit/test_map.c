#include <setjmp.h>
#include <stdarg.h>

#include "base/map.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

#define MANY 5000

static void keys_are_bytes_and_values_stay_in_place(__attribute__((unused)) void **state)
{
	AUTO(map_clear) struct map map = { 0 };
	uint64_t *empty = map_add_text(&map, "", sizeof(*empty));

	*empty = 7;
	for (uint64_t key = 0; key < MANY; key++) {
		uint64_t *value = map_add(&map, &key, sizeof(key), sizeof(*value));

		assert_int_equal(TAKE_AS(*value, key + 1), 0);
	}
	for (uint64_t key = 0; key < MANY; key++)
		assert_int_equal(*(uint64_t *)map_find(&map, &key, sizeof(key)), key + 1);
	assert_ptr_equal(map_add_text(&map, "", sizeof(*empty)), empty);
	assert_int_equal(*empty, 7);
	assert_null(map_find(&map, "", 1));
	assert_int_equal(map_count(&map), MANY + 1);
}

static void assert_order(const struct map *map, const char *letters)
{
	const char *value;

	assert_int_equal(map_count(map), strlen(letters));
	MAP_EACH (value, map)
		assert_string_equal(map_key(value), ((char[]){ *letters++, '\0' }));
}

static void entries_keep_their_order(__attribute__((unused)) void **state)
{
	AUTO(map_clear) struct map map = { 0 };

	map_move_to_end(&map, map_add_text(&map, "c", 1));
	for (const char *letter = "abcd"; *letter; letter++)
		map_add(&map, letter, 1, 1);
	assert_order(&map, "cabd");
	map_move_to_end(&map, map_find_text(&map, "c"));
	map_remove(&map, map_find_text(&map, "b"));
	assert_order(&map, "adc");
	assert_null(map_find_text(&map, "b"));
	map_clear(&map);
	assert_null(map_first(&map));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_are_bytes_and_values_stay_in_place),
		cmocka_unit_test(entries_keep_their_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
