#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "base/memory.h"
#include "base/user.h"

static void users_are_found_by_name_or_number(void **state)
{
	static const struct {
		const char *text, *name;
		unsigned uid, gid;
	} rows[] = {
		{ "root", "root", 0, 0 },
		{ "0:54321", "root", 0, 54321 },
		{ "54321", "54321", 54321, 54321 },
		{ "54321:root", "54321", 54321, 0 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		AUTO(user_clear) struct user user = { 0 };
		struct error err;

		assert_int_equal(user_lookup(rows[i].text, &user, &err), 0);
		assert_string_equal(user.name, rows[i].name);
		assert_int_equal(user.uid, rows[i].uid);
		assert_int_equal(user.gid, rows[i].gid);
	}
}

static void ids_that_would_mean_root_are_refused(void **state)
{
	static const char *const texts[] = {
		"", "-1", "4294967295", "4294967296", "1:", ":1", "1x"
	};

	(void)state;
	for (size_t i = 0; i < COUNT(texts); i++) {
		struct error err;
		struct user user;

		assert_int_equal(user_lookup(texts[i], &user, &err), -1);
	}
}

static void only_root_is_believed_about_sudo(void **state)
{
	AUTO(user_clear) struct user user = { 0 };
	struct error err;

	(void)state;
	setenv("SUDO_UID", "54321", 1);
	setenv("SUDO_GID", "54322", 1);
	setenv("HOME", "/no/home", 1);
	assert_int_equal(user_invoker(&user, &err), 0);
	assert_int_equal(user.uid, getuid() ? getuid() : 54321);
	assert_int_equal(user.gid, getuid() ? getgid() : 54322);
	assert_string_equal(user.home ? user.home : "", getuid() ? "/no/home" : "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(users_are_found_by_name_or_number),
		cmocka_unit_test(ids_that_would_mean_root_are_refused),
		cmocka_unit_test(only_root_is_believed_about_sudo),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
