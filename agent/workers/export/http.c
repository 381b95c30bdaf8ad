#include "workers/export/http.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include <curl/curl.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/file.h"
#include "base/portable.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SPACES " \t\r"
#define HEADERS_SIZE_LIMIT 65536
#define CERTIFICATES_SIZE_LIMIT (4 << 20)
#define RETRY_AFTER_LIMIT_SECONDS 3600
#define GZIP_WINDOW (15 + 16)

struct http {
	const struct exporter_settings *settings;
	CURL *handle;
	char fault[CURL_ERROR_SIZE];
};

static bool is_header(const char *line, size_t length)
{
	size_t name = 0;

	while (name < length && (isalnum((unsigned char)line[name]) ||
				 (line[name] && strchr("!#$%&'*+-.^_`|~", line[name]))))
		name++;
	for (size_t i = name; i < length; i++)
		if (iscntrl((unsigned char)line[i]) && line[i] != '\t')
			return false;
	return name && name + 1 < length && line[name] == ':';
}

int http_parse_headers(const char *path, const char *text, size_t size, struct strings *out,
		       struct error *err)
{
	const char *end = text + size;

	for (unsigned number = 1; text < end; number++) {
		const char *newline = memchr(text, '\n', end - text);
		size_t length = (newline ? newline : end) - text;

		while (length && isspace((unsigned char)text[length - 1]))
			length--;
		if (length && *text != '#') {
			if (!is_header(text, length))
				return fail(err, "%s:%u: write each header as \"Name: value\"",
					    path, number);
			VEC_PUSH(out, xmemdup(text, length));
		}
		text = newline ? newline + 1 : end;
	}
	return 0;
}

static int read_file(const char *path, size_t limit, char **out, size_t *size, struct error *err)
{
	AUTO_CLOSE int fd = open_privileged(path, O_RDONLY);

	return fd < 0 ? fail_errno(err, "cannot open %s", path)
		      : read_all(fd, path, limit, out, size, err);
}

static size_t mark_length(const char *text)
{
	return starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
}

int http_read_lines(const char *path, struct strings *out, struct error *err)
{
	AUTO_CLOSE int fd = open_privileged(path, O_RDONLY);
	AUTO_FREE char *text = NULL;
	struct stat status;
	size_t size;

	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(err, "cannot open %s", path);
	if (status.st_mode & (S_IROTH | S_IWOTH))
		return fail(err, "%s holds a secret, and is open to every user; give it mode 600",
			    path);
	if (read_all(fd, path, HEADERS_SIZE_LIMIT, &text, &size, err) < 0)
		return -1;
	if (strlen(text) != size)
		return fail(err, "%s is not plain text; save it as UTF-8", path);
	for (char *rest = text + mark_length(text), *line; (line = strsep(&rest, "\r\n"));) {
		size_t length;

		line += strspn(line, SPACES);
		for (length = strlen(line); length && strchr(SPACES, line[length - 1]);)
			length--;
		if (length && *line != '#')
			VEC_PUSH(out, xmemdup(line, length));
	}
	return 0;
}

/* Passes the files' contents, as the worker cannot open them. Rereading picks up renewed ones. */
static int set_certificates(struct http *http, struct error *err)
{
	const struct exporter_settings *settings = http->settings;
	const struct {
		CURLoption option;
		const char *path;
	} files[] = {
		{ CURLOPT_CAINFO_BLOB, settings->ca_file },
		{ CURLOPT_SSLCERT_BLOB, settings->cert_file },
		{ CURLOPT_SSLKEY_BLOB,
		  settings->key_file ? settings->key_file : settings->cert_file },
	};

	for (size_t i = 0; i < COUNT(files); i++) {
		struct curl_blob blob = { .flags = CURL_BLOB_COPY };
		AUTO_FREE char *text = NULL;

		if (!files[i].path)
			continue;
		if (read_file(files[i].path, CERTIFICATES_SIZE_LIMIT, &text, &blob.len, err) < 0)
			return -1;
		blob.data = text;
		if (curl_easy_setopt(http->handle, files[i].option, &blob))
			return fail(err, "this libcurl does not take %s", files[i].path);
	}
	return 0;
}

/* The file is read for each request, so that a token can be replaced without a restart. */
static int list_headers(const struct exporter_settings *settings, struct strings *out,
			struct error *err)
{
	const char *path = settings->headers_file;
	AUTO_FREE char *text = NULL;
	size_t size;

	VEC_PUSH(out, xasprintf("Content-Type: %s", settings->content_type));
	strings_add(out, "Expect:");
	if (!settings->uncompressed)
		strings_add(out, "Content-Encoding: gzip");
	if (!path)
		return 0;
	if (read_file(path, HEADERS_SIZE_LIMIT, &text, &size, err) < 0)
		return -1;
	return http_parse_headers(path, text + mark_length(text), size - mark_length(text), out,
				  err);
}

static size_t on_body(const char *bytes, size_t unit, size_t count, void *context)
{
	struct http_response *response = context;
	size_t size = unit * count;

	if (size > HTTP_RESPONSE_LIMIT - response->size)
		return 0;
	response->body = xreallocarray(response->body, response->size + size + 1, 1);
	memcpy(response->body + response->size, bytes, size);
	response->size += size;
	return size;
}

static bool configure(struct http *http, const char *url)
{
	const struct exporter_settings *settings = http->settings;
	const struct {
		CURLoption option;
		const char *value;
	} texts[] = {
		{ CURLOPT_URL, url },
		/* Ignore proxy variables, which come from whoever happened to start the agent. */
		{ CURLOPT_PROXY, settings->proxy ? settings->proxy : "" },
		{ CURLOPT_NOPROXY, "" },
		{ CURLOPT_CAINFO, settings->ca_file ? NULL : portable_authorities() },
		{ CURLOPT_USERAGENT, "bailiff/" BAILIFF_VERSION },
		{ CURLOPT_ACCEPT_ENCODING, "gzip" },
		/* libcurl's details name the host, which may be the secret part of a URL. */
		{ CURLOPT_ERRORBUFFER, settings->url_file ? NULL : http->fault },
	};

	for (size_t i = 0; i < COUNT(texts); i++)
		if (texts[i].value &&
		    curl_easy_setopt(http->handle, texts[i].option, texts[i].value))
			return false;
	/* A CA of the operator's own is trusted in place of the system's, not beside them. */
	if (settings->ca_file)
		curl_easy_setopt(http->handle, CURLOPT_CAPATH, NULL);
	return !curl_easy_setopt(http->handle, CURLOPT_NOSIGNAL, 1L) &&
	       !curl_easy_setopt(http->handle, CURLOPT_TIMEOUT_MS,
				 (long)MIN(settings->timeout_ms, INT32_MAX)) &&
	       !curl_easy_setopt(http->handle, CURLOPT_WRITEFUNCTION, on_body);
}

int http_open(const struct exporter_settings *settings, struct http **out, struct error *err)
{
	AUTO(strings_clear) struct strings lines = { 0 };
	const char *url = settings->url;
	struct http *http;

	if (settings->url_file) {
		if (http_read_lines(settings->url_file, &lines, err) < 0)
			return -1;
		if (lines.count != 1 || !export_url_is_valid(lines.items[0]))
			return fail(err, "%s must hold one line: an http:// or https:// URL",
				    settings->url_file);
		url = lines.items[0];
	}
	http = xcalloc(1, sizeof(*http));
	http->settings = settings;
	http->handle = curl_easy_init();
	if (!http->handle || !configure(http, url)) {
		http_close(http);
		return fail(err, "this libcurl does not take the exporter's settings");
	}
	*out = http;
	return 0;
}

void http_close(struct http *http)
{
	if (http)
		curl_easy_cleanup(http->handle);
	free(http);
}

static uint8_t *gzip(const void *bytes, size_t *size)
{
	z_stream stream = { .next_in = bytes, .avail_in = *size };
	uint8_t *packed;

	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY))
		abort();
	stream.avail_out = deflateBound(&stream, *size);
	stream.next_out = packed = xreallocarray(NULL, stream.avail_out, 1);
	if (deflate(&stream, Z_FINISH) != Z_STREAM_END)
		abort();
	*size = stream.total_out;
	deflateEnd(&stream);
	return packed;
}

int http_post(struct http *http, const void *body, size_t size, const struct strings *extra,
	      struct http_response *out, struct error *err)
{
	AUTO(strings_clear) struct strings lines = { 0 };
	AUTO_FREE uint8_t *packed = http->settings->uncompressed ? NULL : gzip(body, &size);
	struct curl_slist *headers = NULL;
	curl_off_t seconds = 0;
	CURLcode result;

	if (list_headers(http->settings, &lines, err) < 0 || set_certificates(http, err) < 0)
		return -1;
	for (size_t i = 0; extra && i < extra->count; i++)
		strings_add(&lines, extra->items[i]);
	VEC_EACH (line, &lines)
		if (!(headers = curl_slist_append(headers, *line)))
			abort();
	curl_easy_setopt(http->handle, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(http->handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
	curl_easy_setopt(http->handle, CURLOPT_POSTFIELDS, packed ? packed : body);
	curl_easy_setopt(http->handle, CURLOPT_WRITEDATA, out);
	result = curl_easy_perform(http->handle);
	curl_slist_free_all(headers);
	curl_easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &out->status);
	out->unreadable = result != CURLE_OK;
	if (out->unreadable && out->status < 200)
		return fail(err, "%s", *http->fault ? http->fault : curl_easy_strerror(result));
	/* libcurl reads both of the header's forms: seconds, and a date. */
	curl_easy_getinfo(http->handle, CURLINFO_RETRY_AFTER, &seconds);
	out->retry_after_ms = 1000 * MIN(MAX(seconds, 0), RETRY_AFTER_LIMIT_SECONDS);
	return 0;
}
