#include "base/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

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
