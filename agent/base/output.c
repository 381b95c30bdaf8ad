#include "base/output.h"

#include <errno.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/memory.h"

FILE *output_of(const char *program, char *const *words)
{
	char *const environment[] = { NULL };
	AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
	posix_spawn_file_actions_t actions;
	pid_t child;
	int code;

	if (output < 0 || posix_spawn_file_actions_init(&actions))
		return NULL;
	code = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO)
		       ?: posix_spawn(&child, program, &actions, NULL, words, environment);
	posix_spawn_file_actions_destroy(&actions);
	if (code)
		return NULL;
	TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	return lseek(output, 0, SEEK_END) > 0 && lseek(output, 0, SEEK_SET) == 0
		       ? fdopen(TAKE_FD(output), "r")
		       : NULL;
}
