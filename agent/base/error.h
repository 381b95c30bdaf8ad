/*
 * This folder has the plumbing that every other folder uses, and knows nothing of policies or the
 * log. memory.h has allocation, cleanup attributes and arrays, map.h a hash table, file.h files and
 * bailiff's directories, text.h and json.h safe output, and wait.h bounded waits. The other headers
 * each wrap one small thing.
 *
 * This header has errors. An error gathers context on its way up and is printed once, by the
 * command.
 */
#pragma once

#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

struct error {
	int code; /* errno, or 0 where the fault is not a system call's */
	char text[2048];
};

void error_set(struct error *err, int code, const char *format, ...) PRINTF(3);
void error_set_errno(struct error *err, const char *format, ...) PRINTF(2);
void error_prefix(struct error *err, const char *format, ...) PRINTF(2);

/* These yield -1, so that a function can return them. As macros, the analyzer can see that. */
#define fail(err, ...) (error_set(err, 0, __VA_ARGS__), -1)
/* Appends ": " and the text of errno. */
#define fail_errno(err, ...) (error_set_errno(err, __VA_ARGS__), -1)
/* Puts "CONTEXT: " in front of the message. */
#define add_context(err, ...) (error_prefix(err, __VA_ARGS__), -1)

/* Prints "bailiff: MESSAGE" on stderr, escaped: messages quote paths and policy text. */
void error_print(const struct error *err);
void warn(const char *format, ...) PRINTF(1);
/* Makes error_print() and warn() start each line with the time, for output that goes to a file. */
void error_show_times(void);
