/*
 * A static program that runs PROGRAM through the tarball's own loader and libraries, which are in
 * FOLDER. It passes their path as an argument, since a variable would reach the workload.
 */
#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef HELPER
#define PROGRAM HELPER
#define FOLDER "."
#else
#define PROGRAM "bailiff"
#define FOLDER "../libexec/bailiff"
#endif

/* As for `bailiff run`, whose other statuses are the workload's. */
#define STATUS_NOT_STARTED 125

static char *beneath(const char *folder, const char *name)
{
	char *path;

	if (asprintf(&path, "%s/" FOLDER "/%s", folder, name) < 0)
		err(STATUS_NOT_STARTED, "cannot start");
	return path;
}

static void launch(const char *folder, int argc, char **argv)
{
	char *const first[] = { beneath(folder, "bailiff-loader"),
				"--inhibit-cache",
				"--library-path",
				beneath(folder, "lib"),
				"--argv0",
				argc ? argv[0] : PROGRAM,
				beneath(folder, "lib/" PROGRAM) };
	size_t count = sizeof(first) / sizeof(first[0]);
	char **words = calloc(count + argc + 1, sizeof(*words));

	if (!words)
		err(STATUS_NOT_STARTED, "cannot start");
	memcpy(words, first, sizeof(first));
	memcpy(words + count, argv + 1, argc * sizeof(*argv));
	execv(words[0], words);
	err(STATUS_NOT_STARTED, "cannot run %s; keep the unpacked folder whole, and link to it",
	    words[0]);
}

int main(int argc, char **argv)
{
	char own_path[PATH_MAX] = "";

	if (readlink("/proc/self/exe", own_path, sizeof(own_path) - 1) < 0)
		err(STATUS_NOT_STARTED, "cannot examine /proc/self/exe");
	/* The loader would split the libraries' path there, or expand it. */
	if (strpbrk(own_path, ":;$"))
		errx(STATUS_NOT_STARTED, "move %s to a path without ':', ';' or '$'", own_path);
	launch(dirname(own_path), argc, argv);
}
