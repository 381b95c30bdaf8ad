#include "secrets/logins.h"

#include "base/memory.h"
#include "secrets/text.h"

#define DIGITS "0123456789"
/* How far to scan a password with unusual characters. The limit keeps the scan linear. */
#define PASSWORD_LIMIT 256

static const char *name_end(const char *at)
{
	while (in_name(*at))
		at++;
	return at;
}

/*
 * Finds the "@" that ends a password. The password may contain "@", so take the last, or one before
 * a host.
 */
static const char *password_end(const struct secret_scan *scan, const char *start)
{
	const char *last = NULL, *at = start;

	/* A password of ordinary characters may be any length. */
	while (in_name(*at) || is_one_of(*at, "%+~"))
		at++;
	for (const char *limit = at + strnlen(at, PASSWORD_LIMIT);
	     at < limit && !ends_value(scan, at); at++) {
		const char *end = *at == '@' ? name_end(at + 1) : NULL;

		if (!end || (end == at + 1 && *end != '[' && *end != '$' && *end != '/' && *end))
			continue;
		last = at;
		if (memchr(at, '.', end - at) && is_one_of(*end, "/?:"))
			break;
	}
	return last;
}

static bool is_port(const struct secret_scan *scan, const char *at)
{
	const char *end = at + strspn(at, DIGITS);

	return end > at && (ends_value(scan, end) || is_one_of(*end, "/?,;)\\" QUOTES) ||
			    (!is_lone(scan) && is_one_of(*end, SPACES)));
}

void scan_url(struct secret_scan *scan, struct span scheme)
{
	const char *start = scheme.end + strlen("://");
	const char *end = start + strcspn(start, "/?#\"" SPACES), *far;
	const char *colon = memchr(start, ':', end - start), *at = memrchr(start, '@', end - start);
	bool password = colon && *start != '[' && !is_one_of(colon[1], "${/") &&
			!span_is(scheme, "docker") && !is_port(scan, colon + 1);

	if (password && (far = password_end(scan, colon + 1)) && (!at || far > at))
		at = far;
	if (at && colon && colon < at) {
		secret_scan_hide(scan, colon + 1 < at ? colon + 1 : start, at);
	} else if (at) {
		/* Over HTTP, a user without a password is a token. */
		if (memmem(scheme.start, scheme.end - scheme.start, "http", strlen("http")))
			secret_scan_hide(scan, start, at);
	} else if (password) {
		/* The password is very long, or the command line was cut before its "@". */
		end += strcspn(end, "@:\"" SPACES);
		if (*end == '@' || (!*end && scan->cut))
			secret_scan_hide(scan, colon + 1, end);
	}
}

static bool is_any(struct span span, const char *const *words)
{
	while (*words && !span_is(span, *words))
		words++;
	return *words;
}

/* Whether the text after "@" is a package's version or tag. An IPv4 address has more dots. */
static bool is_version(const char *at)
{
	static const char *const tags[] = {
		"sha256", "sha512", "latest", "jar", "aar", "pom", NULL
	};
	struct span word = { at, name_end(at) };
	size_t dots = 0;

	for (const char *each = at; each < word.end; each++)
		dots += *each == '.';
	at += *at == 'v';
	return is_any(word, tags) || (isdigit((unsigned char)*at) && dots < 3 &&
				      !isalpha((unsigned char)at[strspn(at, DIGITS)]));
}

void scan_bare_login(struct secret_scan *scan, struct span user)
{
	static const char *const kinds[] = { "mailto", "from",           "to",  "cc",
					     "author", "group",          "npm", "github",
					     "jsr",    "serviceaccount", NULL };
	char opener = before(scan, user.start);
	const char *start = user.end + 1, *at;

	if ((opener && !is_one_of(opener, "=," SPACES QUOTES) &&
	     !(opener == '/' && before(scan, user.start - 1) == '/' &&
	       before(scan, user.start - 2) != ':')) ||
	    is_one_of(*start, ":/" SPACES) || is_any(user, kinds))
		return;
	at = password_end(scan, start);
	if (at && at[1] && !is_version(at + 1))
		secret_scan_hide(scan, start, at);
}

/* Hides the SQL string that starts at `at`, if any. Its quotes may be escaped for a shell. */
static bool hide_string(struct secret_scan *scan, const char *at)
{
	static const char *const quotes[] = { "'\\''", "'\"'\"'", "\\'", "\\\"", "'", "\"" };

	for (size_t i = 0; i < COUNT(quotes); i++) {
		size_t size = strlen(quotes[i]);
		const char *end = at + size;

		if (strncmp(at, quotes[i], size) != 0)
			continue;
		if (size == 1 && *at == scan->quote)
			return false;
		/* Inside the string, a quote is doubled or follows a backslash. */
		while (*end && (strncmp(end, quotes[i], size) != 0 ||
				strncmp(end + size, quotes[i], size) == 0))
			end += strncmp(end, quotes[i], size) == 0 ? 2 * size
			       : *end == '\\' && end[1]           ? 2
								  : 1;
		secret_scan_hide(scan, at + size, end);
		return true;
	}
	return false;
}

void scan_sql(struct secret_scan *scan, struct span word)
{
	const char *at = word.end + strspn(word.end, SPACES);

	if (span_is(word, "identified")) {
		scan->identified = true;
	} else if (span_is(word, "by") && TAKE_AS(scan->identified, false)) {
		if (!hide_string(scan, at) &&
		    !span_is((struct span){ at, name_end(at) }, "password"))
			secret_scan_hide(scan, at, at + strcspn(at, ";" SPACES QUOTES));
	} else if (span_is(word, "password") && (at > word.end || *at == '(')) {
		hide_string(scan, at + is_one_of(*at, "(EN"));
	}
}
