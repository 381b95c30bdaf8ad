#include "reports/index/traits.h"

#include <ctype.h>

#include "base/file.h"
#include "base/text.h"
#include "event/fields.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define HEX_DIGITS DIGITS "abcdef"
/* mkstemp() picks this many letters and digits, and other makers of names more. */
#define RANDOM_LENGTH 6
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
	} else if (event_is(event, ACTION_RESOLVE) || is_to_an_address(event)) {
		out[count++] = (struct trait){ TRAIT_HOST, event->target };
	} else {
		if (event->name.len)
			out[count++] = (struct trait){ TRAIT_HOST, event->name };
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

static size_t word_length(const char *text)
{
	size_t length = 0;

	while (isalnum((uint8_t)text[length]))
		length++;
	return length;
}

/* How much of a varying word stays: the letters of task101, but not those of a hash. */
static size_t stem_length(const char *word, size_t length)
{
	size_t letters = strspn(word, LOWER);

	return letters > strspn(word, HEX_DIGITS) &&
			       letters + strspn(word + letters, DIGITS) == length
		       ? letters
		       : 0;
}

/* Passes over the further words that belong to a varying one, as in a time or a UUID. */
static const char *end_of_varying(const char *end)
{
	for (size_t length; *end && (length = word_length(end + 1)); end += 1 + length)
		if (!varies(end + 1, length) && strspn(end + 1, DIGITS) < length &&
		    (length < 4 || strspn(end + 1, HEX_DIGITS) < length))
			break;
	return end;
}

/* Puts a star for each part of a file's name that varies. */
static void put_name(const char *name, FILE *out)
{
	size_t dots = strspn(name, "."), length;

	if (*name && !name[strspn(name, DIGITS)]) {
		fputc('*', out);
		return;
	}
	/* The random part of these may be any letters, and underscores. */
	if (starts_with(name + dots, "tmp")) {
		const char *random = name + dots + strlen("tmp");

		random += *random == '.';
		length = strspn(random, DIGITS LOWER UPPER "_");
		if (length >= RANDOM_LENGTH) {
			fprintf(out, "%.*s*", (int)(random - name), name);
			name = random + length;
		}
	}
	while (*name) {
		length = word_length(name) ?: 1;
		if (varies(name, length)) {
			fprintf(out, "%.*s*", (int)stem_length(name, length), name);
			name = end_of_varying(name + length);
		} else {
			fwrite(name, 1, length, out);
			name += length;
		}
	}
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

	if (trait->kind == TRAIT_HOST && !is_to_an_address(event))
		return TAKE(text);
	out = open_memstream(&pattern, &size);
	if (*text != '/' && trait->kind == TRAIT_DENIAL)
		fprintf(out, "%s ", event->action);
	if (*text != '/' && is(event->type, "net") && !is(event->protocol, "unix"))
		put_address(text, event, out);
	else
		put_path(text, start, out);
	if (event->destination.len) {
		AUTO_FREE char *destination =
			text_escape(event->destination.data, event->destination.len);

		fputs(" -> ", out);
		put_path(destination, start, out);
	}
	fclose(out);
	return pattern;
}

char *trait_manner(const Bailiff__Event *event)
{
	return xasprintf("%s %d", event->action, event->verdict == BAILIFF__VERDICT__DENIED);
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
