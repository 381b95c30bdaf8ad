#include "reports/console/files.h"

#include <sodium.h>

#include "base/text.h"
#include "reports/console/reply.h"

#define STATIC "/static/"
#define HTML "text/html; charset=utf-8"

static const struct {
	const char *name, *text;
} files[] = {
#include "console.inc"
};

static const char *text_of(const char *name)
{
	for (size_t i = 0; i < COUNT(files); i++)
		if (is(files[i].name, name))
			return files[i].text;
	return NULL;
}

static const char *type_of(const char *name)
{
	const char *ending = strrchr(name, '.');

	if (is(ending, ".css"))
		return "text/css; charset=utf-8";
	if (is(ending, ".js"))
		return "text/javascript; charset=utf-8";
	return is(ending, ".svg") ? "image/svg+xml" : HTML;
}

static bool is_page(const char *path)
{
	return is(path, "/") || is(path, "/runs") || is(path, "/new") || starts_with(path, "/run/");
}

void files_reply(struct evhttp_request *request, const char *path)
{
	AUTO_FREE char *name =
		xasprintf("pages/%s", starts_with(path, STATIC) ? path + strlen(STATIC)
				      : is_page(path)           ? "index.html"
								: "");
	const char *text = text_of(name);

	if (text)
		reply_bytes(request, HTTP_OK, type_of(name), text, strlen(text));
	else
		reply_error(request, HTTP_NOTFOUND, "there is no such page; try /");
}

static char *digest_of(const char *text)
{
	unsigned char digest[crypto_hash_sha256_BYTES];

	crypto_hash_sha256(digest, (const unsigned char *)text, strlen(text));
	return base64_encode(digest, sizeof(digest));
}

/* The page is one piece, since a browser with no token could fetch no other. */
void files_reply_sign_in(struct evhttp_request *request)
{
	const char *style = text_of("sign-in/style.css"), *script = text_of("sign-in/script.js");
	AUTO_FREE char *style_digest = digest_of(style), *script_digest = digest_of(script);
	AUTO_FREE char *policy =
		xasprintf(POLICY_BASE "; form-action 'none'; img-src data:; "
				      "style-src 'sha256-%s'; script-src 'sha256-%s'",
			  style_digest, script_digest);
	AUTO_FREE char *page =
		xasprintf("<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
			  "<style>%s</style>\n<script type=\"module\">%s</script>\n%s",
			  style, script, text_of("sign-in/page.html"));

	reply_header(request, "Content-Security-Policy", policy);
	reply_bytes(request, HTTP_UNAUTHORIZED, HTML, page, strlen(page));
}
