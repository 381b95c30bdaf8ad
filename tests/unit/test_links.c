#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "policy/load/load.h"

#define PIN "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

static char root[] = "/tmp/bailiff-links-XXXXXX";

/* The last rule's targets, then " - " and its exceptions; or the start of the error. */
struct row {
	const char *policy, *expected;
	size_t notes;
};

static int make_tree(void **state)
{
	static const char *const dirs[] = { "usr/bin", "etc", "open/inner", "srv",
					    "data",    "dev", "run",        "proc" };
	static const char *const links[][2] = {
		{ "bin", "usr/bin" },
		{ "usr/bin/sh", "busybox" },
		{ "usr/bin/cc", "/etc/cc" },
		{ "etc/cc", "../../../usr/bin/gcc" },
		{ "etc/loop", "loop" },
		{ "etc/odd", "/new/*" },
		{ "etc/mtab", "../proc/mounts" },
		{ "etc/back", "../open/../data" },
		{ "etc/top", "/" },
		{ "open/link", "/etc" },
		{ "open/inner/link", "/etc" },
		{ "srv/link", "/data" },
		{ "data/link", "/etc" },
		{ "dev/stdout", "/data/log" },
		{ "proc/self", "1" },
		{ "run/bailiff-home", "/data" },
	};
	AUTO_CLOSE int fd = -1;
	struct error err;

	(void)state;
	umask(022);
	if (!mkdtemp(root) || (fd = open(root, O_RDONLY | O_CLOEXEC)) < 0)
		return -1;
	for (size_t i = 0; i < COUNT(dirs); i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", root, dirs[i]);

		if (make_dirs(path, 0755, &err) < 0)
			return -1;
	}
	for (size_t i = 0; i < COUNT(links); i++)
		if (symlinkat(links[i][1], fd, links[i][0]) < 0)
			return -1;
	return fchmodat(fd, "open", 01777, 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

static int remove_tree(void **state)
{
	(void)state;
	return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void check_row(const struct row *row)
{
	const struct policy_request request = { .name = "p", .root = root, .any_workdir = true };
	AUTO_FREE char *text = xasprintf("{version: 1, %s}", row->policy);
	AUTO(policy_free_auto) struct policy *policy = NULL;
	char found[1024] = "", *end = found;
	struct error err;
	struct rule *rule;

	if (policy_load_text(&request, text, strlen(text), &policy, &err) < 0) {
		if (!strstr(err.text, row->expected) || row->expected[0] == '/')
			assert_string_equal(err.text, row->expected);
		return;
	}
	rule = &policy->rules.items[policy->rules.count - 1];
	VEC_EACH (target, &rule->targets)
		end += sprintf(end, " %s", *target);
	VEC_EACH (except, &rule->excepts)
		end += sprintf(end, " - %s", *except);
	assert_string_equal(found + 1, row->expected);
	assert_int_equal(policy->notes.count, row->notes);
}

static void denies_cover_link_and_target(void **state)
{
	static const struct row rows[] = {
		{ "exec: {deny: /bin/cc}", "/bin/cc /etc/cc /usr/bin/cc /usr/bin/gcc", 0 },
		{ "files: {deny: /open/link/new/*.key}", "/etc/new/*.key /open/link/new/*.key", 0 },
		{ "files: {read_only: /etc/odd}", "/etc/odd /new/\\*", 0 },
		{ "files: {deny: /etc/loop}", "/etc/loop", 0 },
		{ "files: {deny: /etc/top/*.key}", "/*.key /etc/top/*.key", 0 },
		{ "audit: {quiet: /srv/link/socket}", "/data/socket /srv/link/socket", 0 },
		{ "files: {read: {path: /open, except: /open/link}}", "/open - /etc - /open/link",
		  0 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		check_row(&rows[i]);
}

static void what_differs_by_process_is_not_resolved(void **state)
{
	static const struct row rows[] = {
		{ "files: {deny: /proc/self/root/etc}", "/proc/self/root/etc", 0 },
		{ "files: {read: /proc/thread-self/stat}", "/proc/self/task/*/stat", 0 },
		{ "files: {read: /proc/net/tcp}", "/proc/self/net/tcp", 0 },
		{ "files: {deny: /etc/mtab}", "/etc/mtab /proc/self/mounts", 0 },
		{ "files: {write: /dev/stdout}", "/dev/stdout", 0 },
		{ "files: {write: $HOME/a}", PRIVATE_HOME "/a", 0 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		check_row(&rows[i]);
}

static void allows_leave_links_that_others_could_make(void **state)
{
	static const struct row rows[] = {
		{ "files: {read: /open/link/a}", "/open/link/a", 1 },
		{ "files: {read: /open/inner/link}", "/open/inner/link", 1 },
		{ "files: {read: /etc/loop}", "/etc/loop", 1 },
		{ "files: {deny: {path: /etc, except: /open/link}}", "/etc - /open/link", 1 },
		{ "exec: {allow: {path: /open/link/a, sha256: " PIN "}}", "pin cannot follow", 0 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		check_row(&rows[i]);
}

static void allows_follow_root_s_links_unless_the_policy_writes_them(void **state)
{
	static const struct row rows[] = {
		{ "exec: {allow: /bin/cc}", "/usr/bin/gcc", 0 },
		{ "exec: {allow: {path: /bin/sh, sha256: " PIN "}}", "/usr/bin/busybox", 0 },
		{ "network: {unix: /srv/link/socket}", "/data/socket", 0 },
		{ "files: {read: /etc/back}", "/data", 0 },
		{ "files: {write: /srv/link}", "/data", 0 },
		{ "files: {write: '**/*.log'}, exec: {allow: /bin/cc}", "/usr/bin/gcc", 0 },
		{ "files: {write: '**/cc'}, exec: {allow: /bin/cc}", "/bin/cc", 1 },
		{ "files: {write: /etc}, exec: {allow: /bin/cc}", "/bin/cc", 1 },
		{ "files: {write: /srv/link}, exec: {allow: /data/link}", "/data/link", 1 },
		{ "files: {write: [/srv, /srv/link]}", "/srv/link", 1 },
		{ "files: {write: /data/link}, exec: {allow: /etc/cc}", "/etc/cc", 1 },
	};

	(void)state;
	if (geteuid() != 0) {
		print_message("only root can make directories that belong to root\n");
		skip();
	}
	for (size_t i = 0; i < COUNT(rows); i++)
		check_row(&rows[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(denies_cover_link_and_target),
		cmocka_unit_test(what_differs_by_process_is_not_resolved),
		cmocka_unit_test(allows_leave_links_that_others_could_make),
		cmocka_unit_test(allows_follow_root_s_links_unless_the_policy_writes_them),
	};

	return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
