#include <fcntl.h>
#include <linux/magic.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file_time.h"
#include "base/memory.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

static void a_whole_second_is_rounded_up_only_where_times_are_not_exact(void **state)
{
	(void)state;
	assert_int_equal(file_time_latest(5 * NS_PER_SECOND, true), 5 * NS_PER_SECOND);
	assert_int_equal(file_time_latest(5 * NS_PER_SECOND, false), 6 * NS_PER_SECOND - 1);
	assert_int_equal(file_time_latest(5 * NS_PER_SECOND + 1, false), 5 * NS_PER_SECOND + 1);
}

static void only_known_filesystems_are_exact(void **state)
{
	const struct statx born = { .stx_mask = STATX_BTIME }, plain = { 0 };
	const struct statfs ext4 = { .f_type = EXT4_SUPER_MAGIC };
	const struct statfs fuse = { .f_type = FUSE_SUPER_MAGIC };
	AUTO_CLOSE int tmpfs = memfd_create("file", 0), proc = open("/proc", O_PATH);

	(void)state;
	assert_true(file_times_are_exact(&born, &ext4));
	assert_false(file_times_are_exact(&plain, &ext4));
	assert_false(file_times_are_exact(&born, &fuse));
	assert_true(open_file_times_are_exact(tmpfs));
	assert_false(open_file_times_are_exact(proc));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_whole_second_is_rounded_up_only_where_times_are_not_exact),
		cmocka_unit_test(only_known_filesystems_are_exact),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
