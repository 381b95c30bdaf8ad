/*
 * Allocation and ownership. Running out of memory aborts: every input has a size limit, and
 * the kernel goes on enforcing without us.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define AUTO(function) __attribute__((cleanup(function)))
#define AUTO_FREE AUTO(free_pointer)
#define AUTO_CLOSE AUTO(close_descriptor)

/* Defines RELEASE_auto, for AUTO() on a TYPE pointer that may be NULL. */
#define DEFINE_AUTO(type, release)                                                                 \
	static inline __attribute__((unused)) void release##_auto(__typeof__(type) **owner)        \
	{                                                                                          \
		if (*owner)                                                                        \
			release(*owner);                                                           \
	}

/* Hands a value to a new owner, so that the cleanup attribute leaves it alone. */
#define TAKE_AS(variable, empty)                                                                   \
	({                                                                                         \
		__typeof__(variable) taken_ = (variable);                                          \
		(variable) = (empty);                                                              \
		taken_;                                                                            \
	})
#define TAKE(pointer) TAKE_AS(pointer, NULL)
#define TAKE_FD(fd) TAKE_AS(fd, -1)

static inline void free_pointer(void *owner)
{
	free(*(void **)owner);
}

static inline void close_descriptor(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

#define NEVER_NULL __attribute__((returns_nonnull))

void *xcalloc(size_t count, size_t size) NEVER_NULL;
void *xreallocarray(void *old, size_t count, size_t size) NEVER_NULL;
char *xstrdup(const char *text) NEVER_NULL;
/* A copy with a NUL after it. */
void *xmemdup(const void *bytes, size_t size) NEVER_NULL;
char *xasprintf(const char *format, ...) PRINTF(1) NEVER_NULL;

/* A growing array. All zeroes is an empty array; free `items` when done. */
#define VEC(type)                                                                                  \
	struct {                                                                                   \
		__typeof__(type) *items;                                                           \
		size_t count, capacity;                                                            \
	}

#define VEC_PUSH(vec, ...)                                                                         \
	do {                                                                                       \
		if ((vec)->count == (vec)->capacity) {                                             \
			(vec)->capacity = (vec)->capacity * 2 + 8;                                 \
			(vec)->items = xreallocarray((vec)->items, (vec)->capacity,                \
						     sizeof(*(vec)->items));                       \
		}                                                                                  \
		(vec)->items[(vec)->count] = (__VA_ARGS__);                                        \
		(vec)->count++;                                                                    \
	} while (0)

#define VEC_EACH(item, vec)                                                                        \
	for (__typeof__ (&*(vec)->items)(item) = (vec)->items;                                     \
	     (item) && (item) < (vec)->items + (vec)->count; (item)++)

/* A growing array that owns its strings. */
struct strings {
	char **items;
	size_t count, capacity;
};

void strings_add(struct strings *list, const char *text);
void strings_clear(struct strings *list);
void strings_sort_unique(struct strings *list);
