/* The rules that a summary offers. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "reports/summary/ports.h"
#include "reports/summary/summary.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

static void a_command_gives_the_port(__attribute__((unused)) void **state)
{
	static const struct {
		const char *line;
		unsigned port;
	} rows[] = {
		{ "curl http://example.com/8080", 80 },
		{ "curl https://EXAMPLE.com", 443 },
		{ "curl http://me:x@example.com:8080/a", 8080 },
		{ "pip install git+ssh://git@example.com/a", 22 },
		{ "git clone git@example.com:team/a", 22 },
		{ "nc example.com 5432", 5432 },
		{ "bash -c </dev/tcp/example.com/81", 81 },
		{ "curl http://example.com 5", 80 },
		{ "curl http://www.example.com:1/ http://example.com.test:2/", 0 },
		{ "ping example.com 10.0.0.1", 0 },
		{ "nc example.com:65536", 0 },
		{ "example.com", 0 },
	};

	for (size_t i = 0; i < COUNT(rows); i++)
		if (port_in_command(rows[i].line, "example.com") != rows[i].port)
			fail_msg("%s", rows[i].line);
}

static void no_hint_has_a_number_of_one_run(__attribute__((unused)) void **state)
{
	static char *const rows[][2] = {
		{ "/proc/self/task/4711/mem", "files.write: /proc/self/task/*/mem" },
		{ "/proc/self/task/4711", "files.write: /proc/self/task/*" },
		{ "/proc/4711/task/4712/comm", "files.write: /proc/*/task/*/comm" },
		{ "/proc/fb", "files.write: /proc/fb" },
		{ "/sys/fs/cgroup/bailiff/5876c020999acd339b1f360f2ead912e/cgroup.procs",
		  "files.write: /sys/fs/cgroup/bailiff/*/cgroup.procs" },
		{ "/srv/proc/self/task/4711", "files.write: /srv/proc/self/task/4711" },
	};

	for (size_t i = 0; i < COUNT(rows); i++) {
		struct denial denial = { .type = "file",
					 .action = "write",
					 .rule = "default",
					 .target = rows[i][0],
					 .destination = "" };
		AUTO_FREE char *remedy = denial_remedy(&denial);

		assert_string_equal(remedy, rows[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_command_gives_the_port),
		cmocka_unit_test(no_hint_has_a_number_of_one_run),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
