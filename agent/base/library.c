#include "base/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* The dynamic linker's. */
#define STATUS_NO_LIBRARY 127

static int load(const char *file, const char *const *names, char *pointers, struct error *err)
{
	void *library = dlopen(file, RTLD_NOW);

	if (!library)
		return fail(err, "%s; install the package that has %s", dlerror(), file);
	for (; *names; names++, pointers += sizeof(void *)) {
		void *function = dlsym(library, *names);

		if (!function)
			return fail(err, "%s lacks %s; install a newer one", file, *names);
		/* Another thread may be calling through it already. */
		if (memcmp(pointers, &function, sizeof(function)) != 0)
			memcpy(pointers, &function, sizeof(function));
	}
	return 0;
}

int library_load(const char *file, const char *const *names, void *pointers, struct error *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	int result;

	pthread_mutex_lock(&lock);
	result = load(file, names, pointers, err);
	pthread_mutex_unlock(&lock);
	return result;
}

void *library_require(const char *file, const char *name)
{
	struct error err;
	void *function = NULL;

	if (library_load(file, (const char *[]){ name, NULL }, &function, &err) == 0)
		return function;
	error_print(&err);
	_exit(STATUS_NO_LIBRARY);
}
