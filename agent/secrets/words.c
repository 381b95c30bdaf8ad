#include "secrets/words.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"

struct word {
	const char *text;
	size_t size;
};

/* clang-format off */
#define W(text) { text, sizeof(text) - 1 }

/* Any word of a name may end in one of these, as in PGPASSWORD or SECRET_KEY_BASE. */
static const struct word stems[] = {
	W("password"), W("passwd"), W("passphrase"), W("secret"), W("token"), W("apikey"),
	W("accesskey"), W("secretkey"), W("privatekey"), W("credential"), W("credentials"),
	W("authorization"), W("cookie"), W("bearer"), W("storepass"), W("keypass"), W("sshpass"),
};
/* These count only as the whole last word. */
static const struct word endings[] = {
	W("pass"), W("pwd"), W("auth"), W("pat"), W("creds"), W("passin"), W("passout"),
	W("pw"), W("psk"), W("passcode"),
};
static const struct word query_endings[] = { W("key"), W("sig"), W("signature"), W("jwt") };
static const struct word key_kinds[] = {
	W("api"), W("access"), W("account"), W("app"), W("auth"), W("client"), W("encryption"),
	W("license"), W("master"), W("private"), W("session"), W("signing"), W("subscription"),
};
/* A name that ends in one of these is about a secret, and holds none. */
static const struct word harmless_endings[] = {
	W("file"), W("path"), W("dir"), W("stdin"), W("fd"), W("env"), W("url"), W("name"), W("id"),
	W("type"), W("length"), W("limit"), W("count"), W("helper"), W("jar"), W("ttl"),
	W("host"), W("port"), W("server"), W("endpoint"),
};
/* An option that starts with one of these takes no value. */
static const struct word switches[] = {
	W("no"), W("ask"), W("with"), W("use"), W("show"), W("skip"), W("enable"), W("disable"),
};
static const struct word login_switches[] = {
	W("--relogin"), W("--force"), W("--verify"), W("--quiet"), W("-q"), W("-no-print"),
};
/* Programs whose --key is a sort key or a lookup key, and no secret. */
static const struct word plain_keys[] = { W("sort"), W("s3api"), W("dynamodb") };
/* Programs for which the word after "login" is a file, some text or a server, and no secret. */
static const struct word plain_words[] = {
	W("cat"), W("cp"), W("docker"), W("echo"), W("find"), W("git"), W("grep"), W("helm"),
	W("ls"), W("make"), W("man"), W("mkdir"), W("mv"), W("podman"), W("printf"), W("pytest"),
	W("rg"), W("rm"), W("touch"), W("apt"), W("apt-get"), W("dpkg"), W("which"),
};
/* clang-format on */

static bool ends_with(struct span span, const struct word *word)
{
	return (size_t)(span.end - span.start) >= word->size &&
	       (span.end[-1] | 0x20) == word->text[word->size - 1] &&
	       strncasecmp(span.end - word->size, word->text, word->size) == 0;
}

bool span_is(struct span span, const char *lower)
{
	size_t size = strlen(lower);

	return (size_t)(span.end - span.start) == size && strncasecmp(span.start, lower, size) == 0;
}

static bool is_among(struct span span, const struct word *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if ((size_t)(span.end - span.start) == words[i].size && ends_with(span, &words[i]))
			return true;
	return false;
}

#define IS_AMONG(span, words) is_among(span, words, COUNT(words))

bool is_login_switch(struct span option)
{
	return IS_AMONG(option, login_switches);
}

/* The next run of letters, which in camelCase ends before a capital. Empty if there is none. */
static struct span next_word(const char *at, const char *end)
{
	struct span word;

	while (at < end && !isalpha((unsigned char)*at))
		at++;
	word.start = at;
	while (at < end && isupper((unsigned char)*at))
		at++;
	while (at < end && islower((unsigned char)*at))
		at++;
	word.end = at;
	return word;
}

bool name_is_secret(struct span name, enum name_place place)
{
	struct span first = next_word(name.start, name.end), last = first, before = { 0 };
	bool has_stem = false;

	for (struct span word = first; word.start < word.end;
	     word = next_word(word.end, name.end)) {
		if (word.start != first.start)
			before = last;
		last = word;
		for (size_t i = 0; word.end - word.start >= 5 && i < COUNT(stems); i++)
			has_stem = has_stem || ends_with(word, &stems[i]);
	}
	if (has_stem ? IS_AMONG(last, harmless_endings) : last.end - last.start < 2)
		return false;
	if (has_stem || IS_AMONG(last, endings))
		/* PWD is the working directory, but Pwd is a connection string's password. */
		return !(name.end - name.start == 3 && strncmp(name.start, "PWD", 3) == 0) &&
		       !(place == NAME_FLAG && IS_AMONG(first, switches));
	if (place == NAME_QUERY)
		return IS_AMONG(last, query_endings);
	/*
	 * A bare "key" often means an index, as in sorted(key=len), so only KEY and a quoted "key"
	 * count.
	 */
	if (span_is(name, "key"))
		return place == NAME_QUOTED ? *name.start == 'k' || name.start[1] == 'E'
					    : name.start[1] == 'E';
	/*
	 * Any variable that ends in _KEY counts. In lower case, the word before must be a known
	 * kind.
	 */
	return before.start && span_is(last, "key") &&
	       (last.start[1] == 'E' || IS_AMONG(before, key_kinds));
}

static const struct shape {
	struct word prefix;
	const char *marks; /* the characters allowed after it, besides letters and digits */
	size_t least;      /* the shortest length after the prefix */
	bool common;       /* ordinary words start like this, so require a digit or a capital */
	bool keep_prefix;
} shapes[] = {
	{ W("ghp_"), "", 20, false, false },
	{ W("gho_"), "", 20, false, false },
	{ W("ghu_"), "", 20, false, false },
	{ W("ghs_"), "_.-", 20, false, false },
	{ W("ghr_"), "", 20, false, false },
	{ W("github_pat_"), "_", 20, false, false },
	{ W("glpat-"), "_.-", 16, false, false },
	{ W("glptt-"), "_.-", 16, false, false },
	{ W("glcbt-"), "_.-", 16, false, false },
	{ W("gldt-"), "_.-", 16, false, false },
	{ W("glrt-"), "_.-", 16, false, false },
	{ W("AKIA"), "", 16, false, false },
	{ W("ASIA"), "", 16, false, false },
	{ W("AIza"), "_-", 30, false, false },
	{ W("xoxa-"), "-", 10, false, false },
	{ W("xoxb-"), "-", 10, false, false },
	{ W("xoxe-"), "-", 10, false, false },
	{ W("xoxp-"), "-", 10, false, false },
	{ W("xoxr-"), "-", 10, false, false },
	{ W("xoxs-"), "-", 10, false, false },
	{ W("xapp-"), "-", 20, true, false },
	{ W("hooks.slack.com/services/"), "/", 20, false, true },
	{ W("sk-"), "_-", 20, true, false },
	{ W("sk_live_"), "", 16, false, false },
	{ W("sk_test_"), "", 16, false, false },
	{ W("hf_"), "", 30, true, false },
	{ W("npm_"), "", 30, true, false },
	{ W("pypi-AgE"), "_-", 30, false, false },
	{ W("eyJ"), "_.-", 16, false, false }, /* a JWT starts with the base64 of {" */
	{ W("Bearer "), "_.~+/=-", 8, false, true },
	{ W("bearer "), "_.~+/=-", 16, true, true },
};

/* A token that is cut to fewer characters than this gives nothing away. */
#define LEAST_WHEN_CUT 4

static bool in_token(const struct shape *shape, char c)
{
	return isalnum((unsigned char)c) || (c && strchr(shape->marks, c));
}

static bool has_shape(const struct shape *shape, const char *at, bool cut, struct span *secret)
{
	const char *rest = at + shape->prefix.size;
	bool random = !shape->common;
	size_t size = 0;

	for (; size < shape->least && in_token(shape, rest[size]); size++)
		random = random || isdigit((unsigned char)rest[size]) ||
			 isupper((unsigned char)rest[size]);
	if (!random || size < (cut && !rest[size] ? LEAST_WHEN_CUT : shape->least))
		return false;
	while (in_token(shape, rest[size]))
		size++;
	*secret = (struct span){ shape->keep_prefix ? rest : at, rest + size };
	return true;
}

bool token_at(const char *at, bool cut, struct span *secret)
{
	if (!at[0] || !at[1] || !strchr("ABbeghnpsx", at[0]))
		return false;
	for (const struct shape *shape = shapes; shape < shapes + COUNT(shapes); shape++)
		if (at[0] == shape->prefix.text[0] && at[1] == shape->prefix.text[1] &&
		    strncmp(at, shape->prefix.text, shape->prefix.size) == 0)
			return has_shape(shape, at, cut, secret);
	return false;
}

bool key_block_at(const char *at, struct span *secret)
{
	static const char begin[] = "-----BEGIN ", kind[] = "PRIVATE KEY";
	const char *label, *end;

	if (strncmp(at, begin, strlen(begin)) != 0)
		return false;
	label = at + strlen(begin);
	at = label + strspn(label, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 ");
	if (*at != '-' || !memmem(label, at - label, kind, strlen(kind)))
		return false;
	at += strspn(at, "-");
	end = strstr(at, "-----END");
	*secret = (struct span){ at, end ? end : at + strlen(at) };
	return true;
}

#define PLACE_LIMIT 256

bool names_place(const char *at)
{
	const char *end = at, *dot;

	while (end - at < PLACE_LIMIT && *end && !strchr(" \t\r\n\"';&|", *end))
		end++;
	if (memmem(at, end - at, "://", 3) || strncmp(at, "./", 2) == 0 ||
	    strncmp(at, "../", 3) == 0 || strncmp(at, "~/", 2) == 0)
		return true;
	/* Base64 has slashes too, but hardly ever starts with one and a word in lower case. */
	if (at[0] == '/' && islower((unsigned char)at[1]) &&
	    at[1 + strspn(at + 1, "abcdefghijklmnopqrstuvwxyz")] == '/')
		return true;
	/* Look for a file's extension or a top-level domain. */
	dot = memrchr(at, '.', end - at);
	return dot && end - dot >= 2 && end - dot <= 5 &&
	       dot + 1 + strspn(dot + 1, "abcdefghijklmnopqrstuvwxyz") == end;
}

/* A shorter value is part of too many words, so it counts only where it stands alone. */
#define LEAST_INSIDE_WORD 6

const char *value_find(const char *text, const char *from, const char *value)
{
	size_t size = strlen(value);

	for (const char *at = from; size && (at = strstr(at, value)); at++)
		if (size >= LEAST_INSIDE_WORD || ((at == text || !isalnum((unsigned char)at[-1])) &&
						  !isalnum((unsigned char)at[size])))
			return at;
	return NULL;
}

static const struct program {
	struct word name;
	bool family; /* also matches longer names, such as mysqldump */
	bool wrapper;
	char letter;
	enum option_value value;
	const char *switches; /* letters that may come before it, as in curl -sSu */
	const char *long_option;
} programs[] = {
	{ W("curl"), false, false, 'u', VALUE_LOGIN, "fgGiIkLNsSv", "--user" },
	{ W("curl"), false, false, 'U', VALUE_LOGIN, "fgGiIkLNsSv", "--proxy-user" },
	{ W("curl"), false, false, 'b', VALUE_COOKIE, "fgGiIkLNsSv", NULL },
	{ W("mysql"), true, false, 'p', VALUE_SECRET_IF_JOINED, "", NULL },
	{ W("mariadb"), true, false, 'p', VALUE_SECRET_IF_JOINED, "", NULL },
	{ W("7z"), true, false, 'p', VALUE_SECRET_IF_JOINED, "", NULL },
	{ W("mongosh"), false, false, 'p', VALUE_SECRET, "", NULL },
	{ W("login"), false, false, 'p', VALUE_SECRET, "", NULL }, /* docker login, az login */
	{ W("sshpass"), false, true, 'p', VALUE_SECRET, "v", NULL },
	{ W("redis-cli"), false, false, 'a', VALUE_SECRET, "", NULL },
	{ W("ldap"), true, false, 'w', VALUE_SECRET, "x", NULL },
	{ W("zip"), false, false, 'P', VALUE_SECRET, "qr", NULL },
	{ W("unzip"), false, false, 'P', VALUE_SECRET, "oq", NULL },
	{ W("sh"), false, true, 'c', VALUE_SCRIPT, "eilux", NULL },
	{ W("bash"), false, true, 'c', VALUE_SCRIPT, "eilux", NULL },
	{ W("dash"), false, true, 'c', VALUE_SCRIPT, "eilux", NULL },
	{ W("zsh"), false, true, 'c', VALUE_SCRIPT, "eilux", NULL },
};

uint32_t program_bits(struct span name)
{
	size_t size = name.end - name.start;
	uint32_t bits = 0;

	_Static_assert(COUNT(programs) <= 30, "a set of programs has 32 bits, and two are taken");
	bits |= IS_AMONG(name, plain_keys) ? PROGRAM_PLAIN_KEYS : 0;
	bits |= IS_AMONG(name, plain_words) ? PROGRAM_PLAIN_WORDS : 0;
	for (size_t i = 0; i < COUNT(programs); i++) {
		const struct word *known = &programs[i].name;

		if (*name.start == *known->text &&
		    (programs[i].family ? size >= known->size : size == known->size) &&
		    memcmp(name.start, known->text, known->size) == 0)
			bits |= 1U << i;
	}
	return bits;
}

enum option_value program_option(uint32_t *set, struct span option, const char **value)
{
	for (uint32_t left = *set & ~(PROGRAM_PLAIN_KEYS | PROGRAM_PLAIN_WORDS); left;
	     left &= left - 1) {
		const struct program *program = &programs[__builtin_ctz(left)];
		const char *letter = option.start + 1 + strspn(option.start + 1, program->switches);

		if (*letter == program->letter)
			*value = letter + 1;
		else if (program->long_option && span_is(option, program->long_option))
			*value = option.end + (*option.end == '=');
		else
			continue;
		if (program->wrapper)
			*set &= ~(1U << (program - programs));
		return program->value;
	}
	return VALUE_PLAIN;
}
