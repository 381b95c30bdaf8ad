/*
 * Libraries that are loaded when first needed, so that they add nothing to the start of every
 * command. List the functions once:
 *
 *	#define FUNCTIONS(X) X(one) X(another)
 *	DEFINE_LIBRARY(name, "libname.so.1", FUNCTIONS)
 *
 * and after name_load() has succeeded, call name.one().
 */
#pragma once

#include "base/error.h"

/* `names` ends with NULL, and `pointers` gets one for each. Any thread may call it, and again. */
int library_load(const char *file, const char *const *names, void *pointers, struct error *err);
/* For a library that nothing works without: as with a linked one, its absence ends the process. */
void *library_require(const char *file, const char *name);

static inline void *library_function(const char *file, const char *name, void **known)
{
	void *function = __atomic_load_n(known, __ATOMIC_ACQUIRE);

	if (!function)
		__atomic_store_n(known, function = library_require(file, name), __ATOMIC_RELEASE);
	return function;
}

#define LIBRARY_POINTER(function) __typeof__(function) *(function);
#define LIBRARY_NAME(function) #function,
#define DEFINE_LIBRARY(table, file, FUNCTIONS)                                                     \
	static struct {                                                                            \
		FUNCTIONS(LIBRARY_POINTER)                                                         \
	}(table);                                                                                  \
	static int table##_load(struct error *err)                                                 \
	{                                                                                          \
		static const char *const names[] = { FUNCTIONS(LIBRARY_NAME) NULL };               \
                                                                                                   \
		return library_load(file, names, &(table), err);                                   \
	}
