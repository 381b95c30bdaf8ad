#include "reports/index/traits.h"

#include <ctype.h>

#include "base/file.h"
#include "base/text.h"
#include "event/fields.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
/* mkstemp() picks this many letters and digits, and other makers of names more. */
#define RANDOM_LENGTH 6
#define EXTENSION_LIMIT 5
#define FIRST_EPHEMERAL_PORT 32768

static bool is_to_an_address(const Bailiff__Event *event)
{
	return (event_is(event, ACTION_CONNECT) || event_is(event, ACTION_SEND)) &&
	       !is(event->protocol, "unix");
}

static ProtobufCBinaryData without_port(ProtobufCBinaryData address)
{
	const uint8_t *colon = address.len ? memrchr(address.data, ':', address.len) : NULL;

	if (colon && !memchr(colon, ']', address.data + address.len - colon))
		address.len = colon - address.data;
	return address;
}

size_t traits_of_record(const Bailiff__Event *event, struct trait out[TRAITS_PER_RECORD])
{
	bool denied = event->verdict != BAILIFF__VERDICT__ALLOWED;
	size_t count = 0;

	/* Nearly all records are of this kind. */
	if (!event->verdict || (!denied && is(event->type, "file")))
		return 0;
	if (denied) {
		out[count++] = (struct trait){ event->quiet ? TRAIT_OTHER_TARGET : TRAIT_TARGET,
					       event->target };
		if (event->destination.len)
			out[count++] = (struct trait){ TRAIT_OTHER_TARGET, event->destination };
		if (event->name.len)
			out[count++] = (struct trait){ TRAIT_OTHER_TARGET, event->name };
	}
	if (event->quiet)
		return count;
	if (event_is(event, ACTION_EXEC)) {
		out[count++] = (struct trait){ TRAIT_PROGRAM, event->target };
	} else if (event_is(event, ACTION_RESOLVE)) {
		out[count++] = (struct trait){ TRAIT_HOST, event->target };
	} else {
		if (event->name.len)
			out[count++] = (struct trait){ TRAIT_HOST, event->name };
		else if (is_to_an_address(event))
			out[count++] = (struct trait){ TRAIT_HOST, without_port(event->target) };
		if (denied)
			out[count++] = (struct trait){ TRAIT_DENIAL, event->target };
	}
	return count;
}

/* Whether a word of letters and digits looks like a pid, a time, a hash or a random string. */
static bool varies(const char *word, size_t length)
{
	bool lower = false, inner_upper = false, letter_after_digit = false;

	for (size_t at = 0, digits = 0; at < length; at++) {
		uint8_t byte = word[at];

		letter_after_digit |= digits && isalpha(byte);
		digits = isdigit(byte) ? digits + 1 : 0;
		lower |= islower(byte) != 0;
		inner_upper |= at && isupper(byte);
		if (digits == 3)
			return true;
	}
	return length >= RANDOM_LENGTH && (letter_after_digit || (lower && inner_upper));
}

/* Returns where the name starts to vary, or NULL. */
static const char *varying_part(const char *name)
{
	const char *word = name + strspn(name, ".");

	if (*name && !name[strspn(name, DIGITS)])
		return name;
	if (starts_with(word, "tmp") && strcspn(word + 4 - !word[3], ".") >= RANDOM_LENGTH - 1)
		return word + strlen("tmp");
	for (size_t length; *word; word += length ?: 1) {
		for (length = 0; isalnum((uint8_t)word[length]);)
			length++;
		if (varies(word, length))
			return word;
	}
	return NULL;
}

static void put_name(const char *name, FILE *out)
{
	const char *varying = varying_part(name), *dot = varying ? strrchr(varying, '.') : NULL;

	if (!varying) {
		fputs(name, out);
		return;
	}
	fprintf(out, "%.*s*", (int)(varying - name), name);
	if (dot && dot > varying && strlen(dot + 1) <= EXTENSION_LIMIT &&
	    !dot[1 + strspn(dot + 1, LOWER)])
		fputs(dot, out);
}

static bool is_within_any(const char *path, const char *const *dirs)
{
	while (*dirs && !path_is_within(path, *dirs))
		dirs++;
	return *dirs;
}

struct prefix {
	const char *variable, *after; /* as in "WORKDIR" and "/.." */
	size_t length;
};

static void consider(struct prefix *best, const char *path, const char *dir, const char *variable,
		     const char *after)
{
	if (*dir == '/' && dir[1] && strlen(dir) > best->length && path_is_within(path, dir))
		*best = (struct prefix){ variable, after, strlen(dir) };
}

/* The longest start of the path that a variable names. A run's folder often holds its $WORKDIR. */
static struct prefix prefix_of(const char *path, const Bailiff__SandboxStart *start)
{
	AUTO_FREE char *parent = NULL;
	struct prefix best = { 0 };
	char *slash;

	for (size_t i = 0; i < start->n_vars; i++) {
		const Bailiff__Pair *pair = start->vars[i];
		AUTO_FREE char *dir = text_escape(pair->value.data, pair->value.len);

		consider(&best, path, dir, pair->key, "");
		if (!parent && is(pair->key, "WORKDIR"))
			parent = TAKE(dir);
	}
	slash = parent ? strrchr(parent, '/') : NULL;
	if (slash && slash > parent && strchr(parent + 1, '/') != slash) {
		*slash = '\0';
		consider(&best, path, parent, "WORKDIR", "/..");
	}
	return best;
}

static void put_path(char *path, const Bailiff__SandboxStart *start, FILE *out)
{
	/* Names there last, even those that look random, such as sha256sum. */
	static const char *const lasting[] = { "/usr", "/bin", "/sbin", "/lib", "/etc", NULL };
	static const char *const temporary[] = { "/tmp/", "/var/tmp/", "/dev/shm/" };
	struct prefix prefix = prefix_of(path, start);
	char *rest = path + prefix.length, *in_temporary = NULL;

	if (!prefix.length && is_within_any(path, lasting)) {
		fputs(path, out);
		return;
	}
	if (prefix.length)
		fprintf(out, "$%s%s", prefix.variable, prefix.after);
	if (is(prefix.variable, "TMPDIR") && *rest)
		in_temporary = rest + 1;
	for (size_t i = 0; i < COUNT(temporary) && !prefix.length; i++)
		if (starts_with(path, temporary[i]))
			in_temporary = path + strlen(temporary[i]);
	for (char *name; (name = strsep(&rest, "/"));) {
		/* A folder there nearly always has a random name, whatever it looks like. */
		put_name(name == in_temporary && rest ? "*" : name, out);
		fputs(rest ? "/" : "", out);
	}
}

/* An address is kept whole, and so is its port unless the kernel may have picked it. */
static void put_address(const char *address, const Bailiff__Event *event, FILE *out)
{
	size_t length = without_port(field_of(address)).len;
	AUTO_FREE char *host = event->name.len ? text_escape(event->name.data, event->name.len)
					       : xmemdup(address, length);
	bool picked =
		address[length] && strtoul(address + length + 1, NULL, 10) >= FIRST_EPHEMERAL_PORT;

	fprintf(out, "%s%s", host, picked ? ":*" : address + length);
}

char *trait_pattern(const struct trait *trait, const Bailiff__Event *event,
		    const Bailiff__SandboxStart *start)
{
	AUTO_FREE char *text = text_escape(trait->value.data, trait->value.len);
	char *pattern = NULL;
	size_t size;
	FILE *out;

	if (trait->kind == TRAIT_HOST)
		return TAKE(text);
	out = open_memstream(&pattern, &size);
	if (*text != '/')
		fprintf(out, "%s ", event->action);
	if (*text != '/' && is(event->type, "net") && !is(event->protocol, "unix"))
		put_address(text, event, out);
	else
		put_path(text, start, out);
	fclose(out);
	return pattern;
}

ProtobufCBinaryData trait_family(enum trait_kind kind, const char *pattern)
{
	const char *end = strchrnul(pattern + (*pattern == '/'), '/'), *dot = strrchr(pattern, '.');

	if (kind == TRAIT_HOST) {
		if (!dot || isdigit((uint8_t)dot[1]))
			return field_of("");
		return field_of(memrchr(pattern, '.', dot - pattern) ?: pattern);
	}
	if (*pattern != '/' && *pattern != '$')
		end = strchrnul(pattern, ' ');
	else if (*pattern == '/' && *end)
		end = strchr(end + 1, '/') ?: end;
	return (ProtobufCBinaryData){ end - pattern, (uint8_t *)pattern };
}
