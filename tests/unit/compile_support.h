/* Policies built in memory, for tests of the compiler. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* base/error.h has a fail() of its own, which would break cmocka's fail_msg(). */
#undef fail
#define fail_test(format, ...) (print_error(format "\n", __VA_ARGS__), _fail(__FILE__, __LINE__))

#include "policy/compile/tables.h"

struct policy *draft_new(void);
void draft_free(struct policy *policy);
DEFINE_AUTO(struct policy, draft_free)

/* Adds a rule at the next line of "test.yaml". The result is valid until the next one. */
struct rule *draft_rule(struct policy *policy, enum rule_kind kind, const char *format, ...)
	PRINTF(3);
void draft_print(const struct policy *policy);
/* Fails the test if the policy is refused. */
struct tables *draft_compile(const struct policy *policy);

/* Judges a directory if `path` ends in "/". */
struct ruling judge_spelled(const struct tables *tables, const char *path, enum access access);
struct ruling judge_named(const struct tables *tables, enum key_kind kind, const char *name);
struct ruling judge_listen(const struct tables *tables, unsigned protocol, unsigned port);

void dice_seed(uint64_t seed);
/* From 0 to `sides` - 1. */
unsigned dice(unsigned sides);
#define PICK(array) ((array)[dice(COUNT(array))])

/* Fails the test unless `text` holds `part`. */
void assert_mentions(const char *text, const char *part);
