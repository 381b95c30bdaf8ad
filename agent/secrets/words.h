/* Recognises secrets by their names and shapes. No function reads far past what it returns. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Part of an argument, which has a NUL somewhere at or after `end`. */
struct span {
	const char *start, *end;
};

enum name_place {
	NAME_ASSIGNED, /* NAME=value, --name=value, Name: value */
	NAME_FLAG,     /* --name value */
	NAME_QUOTED,   /* "name": value */
	NAME_QUERY,    /* ?name=value */
};

bool name_is_secret(struct span name, enum name_place place);
/* Whether an option of a `login` command is known to take no value. */
bool is_login_switch(struct span option);
/* Compares with `lower`, whatever the span's case. */
bool span_is(struct span span, const char *lower);

/*
 * Finds a well-known token that starts at `at`. With `cut`, accepts one that the text's end cuts.
 */
bool token_at(const char *at, bool cut, struct span *secret);
/* Finds the body of a PEM private key whose header starts at `at`. */
bool key_block_at(const char *at, struct span *secret);

/* Whether the word at `at` looks like a file, a host or a URL. */
bool names_place(const char *at);

/* The next place, from `from` on, where `text` has the known secret `value`. Or NULL. */
const char *value_find(const char *text, const char *from, const char *value);

/* What a short option's value is, to the programs that have one worth knowing. */
enum option_value {
	VALUE_PLAIN,
	VALUE_SECRET,
	VALUE_SECRET_IF_JOINED, /* -pSECRET, while -p alone prompts */
	VALUE_LOGIN,            /* user:password */
	VALUE_COOKIE,           /* name=value, or else a file */
	VALUE_KEY,              /* a secret, unless it names a place */
	VALUE_OPERAND,          /* the same, for an operand of `login` */
	VALUE_SCRIPT,
};

/* Extra bits in a set of programs: its --key is no secret, or "login" is an ordinary word to it. */
#define PROGRAM_PLAIN_KEYS (1U << 30)
#define PROGRAM_PLAIN_WORDS (1U << 31)

/* Returns a known program's bits for a set of programs, or 0. */
uint32_t program_bits(struct span name);
/*
 * Returns the kind of value that `option` takes for any program in `set`, and where a joined value
 * would start. A wrapper such as sh then leaves the set, since later options are its command's.
 */
enum option_value program_option(uint32_t *set, struct span option, const char **value);
