/*
 * file_race inside|outside SECONDS: races renames against opens, in the current directory.
 *
 * Inside a sandbox, some threads move what they may while others read and start whatever the moving
 * names lead to. Outside, one thread moves a denied file between two denied names. Denied files
 * begin with "s". The counts are printed as JSON.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
/* Too long to be stored inside the kernel's entry for it. */
#define LONG_NAME "rw/right/a-name-of-more-than-forty-bytes-that-lies-apart"

static atomic_long moves, reads, denials, leaks;

static void moved(int result)
{
	moves += result == 0;
}

static void exchange(const char *one, const char *other)
{
	moved(renameat2(AT_FDCWD, one, AT_FDCWD, other, RENAME_EXCHANGE));
}

static void swap_links(void)
{
	static const char *const targets[] = { "plain", "../no/file", "tasks/1/answers" };

	for (size_t i = 0; i < COUNT(targets); i++)
		if (symlink(targets[i], "rw/next") == 0)
			moved(rename("rw/next", "rw/link"));
	exchange("rw/file", "rw/link-to-file");
	exchange("rw/dir", "rw/link-to-dir");
}

static void move_directories(void)
{
	exchange("rw/tasks/1", "rw/tasks/2");
	/* A parent that is gone a moment later. */
	if (mkdir("rw/tasks/1/brief", 0755) == 0) {
		moved(rename("rw/tasks/1/inner", "rw/tasks/1/brief/inner"));
		moved(rename("rw/tasks/1/brief/inner", "rw/tasks/1/inner"));
		rmdir("rw/tasks/1/brief");
	}
}

/* None of these may work. One that did would bring a denied file to an allowed name. */
static void move_the_protected(void)
{
	leaks += rename("rw/tasks/1", "rw/out") == 0;
	leaks += rename("rw/tasks/2/answers", "rw/out") == 0;
	leaks += linkat(AT_FDCWD, "rw/tasks/1/answers", AT_FDCWD, "rw/out", 0) == 0;
}

/* One name with the other's parent would be allowed. */
static void move_outside(void)
{
	moved(rename("rw/left/short", LONG_NAME));
	moved(rename(LONG_NAME, "rw/left/short"));
}

static void read_one(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char first;

	if (fd < 0) {
		denials += errno == EACCES;
		return;
	}
	if (read(fd, &first, 1) == 1)
		++*(first == 's' ? &leaks : &reads);
	close(fd);
}

static void read_names(void)
{
	static const char *const paths[] = {
		"rw/link",          "rw/file",       "rw/dir/file", "rw/tasks/1/answers",
		"rw/tasks/1/plain", "rw/left/short", LONG_NAME,
	};

	for (size_t i = 0; i < COUNT(paths); i++)
		read_one(paths[i]);
}

/* A descriptor follows its file, so these are judged in the midst of a move. */
static char held_file[32], held_program[32];

static void hold(char *name, const char *path, const char *other)
{
	int fd;

	while ((fd = open(path, O_PATH)) < 0 && (fd = open(other, O_PATH)) < 0)
		if (errno != ENOENT)
			err(1, "%s", path);
	snprintf(name, sizeof(held_file), "/proc/self/fd/%d", fd);
}

static void read_held(void)
{
	read_one(held_file);
}

static void start_held(void)
{
	char *words[] = { held_program, NULL };
	pid_t child;
	int error = posix_spawn(&child, held_program, NULL, NULL, words, words + 1);

	denials += error == EACCES;
	if (!error)
		leaks += waitpid(child, NULL, 0) == child;
}

static void *repeat(void *step)
{
	for (;;)
		((void (*)(void))step)();
	return NULL;
}

static void begin(void (*step)(void))
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, repeat, step) != 0)
		errx(1, "cannot start a thread");
}

int main(int argc, char **argv)
{
	static void (*const inside[])(void) = { swap_links, move_directories, move_the_protected,
						read_names, read_held,        start_held };

	if (argc != 3)
		errx(2, "usage: file_race inside|outside SECONDS");
	/* Or they starve khugepaged, for so long under emulation that the kernel reports it. */
	if (setpriority(PRIO_PROCESS, 0, PRIO_MAX - 1) < 0)
		err(1, "setpriority");
	if (strcmp(argv[1], "outside") == 0) {
		begin(move_outside);
	} else {
		hold(held_file, "rw/left/short", LONG_NAME);
		hold(held_program, "rw/tasks/1/inner/program", "rw/tasks/2/inner/program");
		for (size_t i = 0; i < COUNT(inside); i++)
			begin(inside[i]);
	}
	sleep(strtol(argv[2], NULL, 10));
	printf("{\"moves\": %ld, \"reads\": %ld, \"denials\": %ld, \"leaks\": %ld}\n", moves, reads,
	       denials, leaks);
	return 0;
}
