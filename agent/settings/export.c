#include "settings/export.h"

#include <event2/util.h>
#include <string.h>

#include "base/text.h"
#include "policy/load/document.h"
#include "policy/units.h"

#define DEFAULT_PORT "9477"
#define DEFAULT_TIMEOUT_MS 30000
#define DEFAULT_LINGER_MS 300000
#define EXPORTER_LIMIT 16
#define DEFAULT_INTERVAL_MS 10000
#define WEBHOOK_INTERVAL_MS 60000
#define WEBHOOK_INTERVAL_SHORTEST_MS 1000
#define WEBHOOK_INTERVAL_LONGEST_MS 3600000
#define CONSOLE_URL_LIMIT 200
#define URL_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-._~%:/[]"
#define WITNESS_LIMIT 16
#define NAME_LIMIT 64
#define DIGITS "0123456789"
#define LOGS_PATH "/v1/logs"

static int read_duration(const struct node *map, const char *key, uint64_t *out, struct error *err)
{
	const struct node *node = node_get(map, key);

	if (node && node_expect_scalar(node, key, err) < 0)
		return -1;
	if (node && quantity_parse(QUANTITY_MILLISECONDS, node->text, out, err) < 0)
		return add_origin(err, node->origin);
	return 0;
}

static int read_text(const struct node *map, const char *key, char **out, struct error *err)
{
	const struct node *node = node_get(map, key);

	if (node && node_expect_scalar(node, key, err) < 0)
		return -1;
	*out = node ? xstrdup(node->text) : NULL;
	return 0;
}

static int read_path(const struct node *map, const char *key, char **out, struct error *err)
{
	if (read_text(map, key, out, err) < 0)
		return -1;
	if (*out && **out != '/')
		return fail_at(err, node_get(map, key)->origin,
			       "\"%s\" is " QUOTED "; write the whole path, from /", key, *out);
	return 0;
}

/* As read_path(), but does not quote the value, which may be the secret itself by mistake. */
static int read_secret_path(const struct node *map, const char *key, char **out, struct error *err)
{
	if (read_text(map, key, out, err) < 0)
		return -1;
	if (*out && **out != '/')
		return fail_at(
			err, node_get(map, key)->origin,
			"\"%s\" must name the file that holds it; write the whole path, from /",
			key);
	return 0;
}

/* Reads a key with two choices, and sets `*out` if the value is `other`. */
static int read_choice(const struct node *map, const char *key, const char *usual,
		       const char *other, bool *out, struct error *err)
{
	const struct node *node = node_get(map, key);
	int chosen = node ? node_choose(node, key, (const char *[]){ usual, other, NULL }, err) : 0;

	*out = chosen == 1;
	return chosen < 0 ? -1 : 0;
}

static int read_filter(const struct node *map, struct filter *out, struct error *err)
{
	if (node_expect_map(map, "filter", filter_keys, err) < 0)
		return -1;
	for (const char *const *key = filter_keys; *key; key++) {
		const struct node *list = node_get(map, *key);

		if (list && !node_count(list))
			return fail_at(err, list->origin,
				       "\"%s\" is empty; give it a value, or take it out", *key);
		for (size_t i = 0; i < node_count(list); i++) {
			const struct node *node = node_item(list, i);

			if (node_expect_scalar(node, *key, err) < 0)
				return -1;
			if (filter_add(out, *key, node->text, err) < 0)
				return add_origin(err, node->origin);
		}
	}
	return 0;
}

bool export_url_is_valid(const char *url)
{
	return (starts_with(url, "http://") || starts_with(url, "https://")) &&
	       !strchr("/?#:", strchr(url, '/')[2]) && !strpbrk(url, " \t\r\n");
}

/* Errors do not quote the URL, since it may hold a password. */
static int read_url(const struct node *map, char **out, struct error *err)
{
	if (read_text(map, "url", out, err) < 0)
		return -1;
	if (!*out || !export_url_is_valid(*out))
		return fail_at(err, node_get(map, "url")->origin,
			       "\"url\" must be http://HOST... or https://HOST..., with no spaces");
	return 0;
}

static int read_http(const struct node *map, struct exporter_settings *out, struct error *err)
{
	out->timeout_ms = DEFAULT_TIMEOUT_MS;
	if (read_text(map, "proxy", &out->proxy, err) < 0 ||
	    read_path(map, "ca_file", &out->ca_file, err) < 0 ||
	    read_path(map, "cert_file", &out->cert_file, err) < 0 ||
	    read_path(map, "key_file", &out->key_file, err) < 0 ||
	    read_path(map, "headers_file", &out->headers_file, err) < 0 ||
	    read_choice(map, "compression", "gzip", "none", &out->uncompressed, err) < 0 ||
	    read_duration(map, "timeout", &out->timeout_ms, err) < 0)
		return -1;
	if (out->key_file && !out->cert_file)
		return fail_at(err, map->origin, "\"key_file\" needs a \"cert_file\"");
	if ((out->ca_file || out->cert_file) && out->url && strncmp(out->url, "https", 5) != 0)
		return fail_at(err, node_get(map, "url")->origin,
			       "certificates have no effect over http://; use https://");
	return 0;
}

/* A URL without a path gets OTLP's usual one. */
static int read_otlp(const struct node *map, struct exporter_settings *out, struct error *err)
{
	AUTO_FREE char *url = NULL;
	const char *rest;

	if (!node_get(map, "url"))
		return fail_at(
			err, map->origin,
			"an otlp exporter needs a \"url\", such as https://example.com:4318");
	if (read_url(map, &out->url, err) < 0 || read_http(map, out, err) < 0)
		return -1;
	out->content_type = "application/x-protobuf";
	rest = strchr(out->url, '/') + 2;
	rest += strcspn(rest, "/?#");
	if (*rest && !is(rest, "/"))
		return 0;
	url = out->url;
	out->url = xasprintf("%.*s" LOGS_PATH, (int)(rest - url), url);
	return 0;
}

/* A query is refused since the console's own address has its token there. */
static int read_console_url(const struct node *map, char **out, struct error *err)
{
	size_t length;

	if (read_text(map, "console_url", out, err) < 0)
		return -1;
	if (!*out)
		return 0;
	length = strspn(*out, URL_CHARACTERS);
	if (!export_url_is_valid(*out) || (*out)[length] || length > CONSOLE_URL_LIMIT)
		return fail_at(err, node_get(map, "console_url")->origin,
			       "\"console_url\" must be an address such as "
			       "https://console.example.com, with no token, query or login");
	while ((*out)[length - 1] == '/')
		(*out)[--length] = '\0';
	return 0;
}

static int read_webhook(const struct node *map, struct exporter_settings *out, struct error *err)
{
	if (!node_get(map, "url") == !node_get(map, "url_file"))
		return fail_at(err, map->origin,
			       "a webhook needs either a \"url\" or a \"url_file\"");
	out->interval_ms = WEBHOOK_INTERVAL_MS;
	if ((node_get(map, "url") && read_url(map, &out->url, err) < 0) ||
	    read_http(map, out, err) < 0 ||
	    read_secret_path(map, "url_file", &out->url_file, err) < 0 ||
	    read_secret_path(map, "secret_file", &out->secret_file, err) < 0 ||
	    read_console_url(map, &out->console_url, err) < 0 ||
	    read_duration(map, "interval", &out->interval_ms, err) < 0)
		return -1;
	/* An http:// one, as of a relay on this host, is sent in the clear and is no secret. */
	if (out->slack && out->url && starts_with(out->url, "https"))
		return fail_at(
			err, node_get(map, "url")->origin,
			"a Slack URL is a secret, and any user may read the settings; put it "
			"in a file of mode 600, and name that as \"url_file\"");
	if (out->interval_ms < WEBHOOK_INTERVAL_SHORTEST_MS ||
	    out->interval_ms > WEBHOOK_INTERVAL_LONGEST_MS)
		return fail_at(err, node_get(map, "interval")->origin,
			       "\"interval\" must be from 1s to 1h");
	out->content_type = "application/json";
	out->uncompressed = true;
	return 0;
}

static int read_exporter(const struct node *name, const struct node *map,
			 struct exporter_settings *out, struct error *err)
{
	static const char *const kinds[] = { "otlp", "file", "journald", "webhook", NULL };
	static const char *const keys[][15] = {
		[SINK_OTLP] = { "type", "format", "filter", "url", "proxy", "ca_file", "cert_file",
				"key_file", "headers_file", "compression", "timeout" },
		[SINK_FILE] = { "type", "format", "filter", "path" },
		[SINK_JOURNALD] = { "type", "format", "filter" },
		[SINK_WEBHOOK] = { "type", "format", "filter", "url", "url_file", "secret_file",
				   "console_url", "interval", "proxy", "ca_file", "cert_file",
				   "key_file", "headers_file", "timeout" },
	};
	size_t length = strspn(name->text, DIGITS "abcdefghijklmnopqrstuvwxyz_-");
	int kind;

	/* Be strict, since the name becomes a file's name and a label in the metrics. */
	if (!length || length > NAME_LIMIT || name->text[length])
		return fail_at(err, name->origin,
			       QUOTED " cannot name an exporter; use 1 to %d lower-case letters, "
				      "digits, \"_\" and \"-\"",
			       name->text, NAME_LIMIT);
	out->name = xstrdup(name->text);
	if (!node_get(map, "type"))
		return fail_at(err, name->origin,
			       "\"%s\" needs a \"type\": otlp, file, journald or webhook",
			       out->name);
	kind = node_choose(node_get(map, "type"), "type", kinds, err);
	if (kind < 0 || node_expect_map(map, out->name, keys[kind], err) < 0 ||
	    (kind == SINK_WEBHOOK
		     ? read_choice(map, "format", "json", "slack", &out->slack, err)
		     : read_choice(map, "format", "json", "ocsf", &out->ocsf, err)) < 0 ||
	    read_filter(node_get(map, "filter"), &out->filter, err) < 0 ||
	    read_path(map, "path", &out->path, err) < 0)
		return -1;
	out->kind = kind;
	if (kind == SINK_FILE && !out->path)
		return fail_at(err, name->origin, "\"%s\" needs a \"path\"", out->name);
	if (kind == SINK_WEBHOOK)
		return read_webhook(map, out, err);
	return kind == SINK_OTLP ? read_otlp(map, out, err) : 0;
}

static int read_exporters(const struct node *map, struct export_settings *out, struct error *err)
{
	if (node_expect_map(map, "exporters", NULL, err) < 0)
		return -1;
	for (size_t i = 0; map && i < map->children.count; i += 2) {
		const struct node *name = map->children.items[i];
		struct exporter_settings *added;

		if (out->exporters.count == EXPORTER_LIMIT)
			return fail_at(err, name->origin, "the limit is %d exporters",
				       EXPORTER_LIMIT);
		VEC_PUSH(&out->exporters, (struct exporter_settings){ 0 });
		added = &out->exporters.items[i / 2];
		if (read_exporter(name, map->children.items[i + 1], added, err) < 0)
			return -1;
		for (struct exporter_settings *other = out->exporters.items; other < added; other++)
			if (other->path && added->path && strcmp(other->path, added->path) == 0)
				return fail_at(err, name->origin,
					       "\"%s\" writes to that path already; pick another",
					       other->name);
	}
	return 0;
}

static int read_witness(const struct node *map, struct witness_settings *out, struct error *err)
{
	static const char *const keys[] = { "url",     "key",     "interval", "proxy",
					    "ca_file", "timeout", NULL };
	const struct node *key;
	AUTO_FREE char *prefix = NULL;

	if (node_expect_map(map, "a witness", keys, err) < 0)
		return -1;
	key = node_get(map, "key");
	if (!key || !node_get(map, "url"))
		return fail_at(
			err, map->origin,
			"a witness needs the \"url\" and the \"key\" that its operator gives");
	out->interval_ms = DEFAULT_INTERVAL_MS;
	if (node_expect_scalar(key, "key", err) < 0 || read_url(map, &out->post.url, err) < 0 ||
	    read_http(map, &out->post, err) < 0 ||
	    read_duration(map, "interval", &out->interval_ms, err) < 0)
		return -1;
	if (witness_key_parse(key->text, &out->key, err) < 0)
		return add_origin(err, key->origin);
	if (!out->interval_ms)
		return fail_at(err, node_get(map, "interval")->origin,
			       "\"interval\" must be a duration, such as 10s");
	prefix = out->post.url;
	out->post.url = xasprintf("%s%sadd-checkpoint", prefix,
				  prefix[strlen(prefix) - 1] == '/' ? "" : "/");
	out->post.content_type = "text/plain; charset=utf-8";
	out->post.uncompressed = true;
	return 0;
}

static int read_witnesses(const struct node *list, struct export_settings *out, struct error *err)
{
	for (size_t i = 0; i < node_count(list); i++) {
		const struct node *map = node_item(list, i);
		struct witness_settings *added;

		if (i == WITNESS_LIMIT)
			return fail_at(err, map->origin, "the limit is %d witnesses",
				       WITNESS_LIMIT);
		VEC_PUSH(&out->witnesses, (struct witness_settings){ 0 });
		added = &out->witnesses.items[i];
		if (read_witness(map, added, err) < 0)
			return -1;
		for (struct witness_settings *other = out->witnesses.items; other < added; other++)
			if (is(other->key.name, added->key.name))
				return fail_at(err, map->origin, "the witness %s is listed twice",
					       added->key.name);
	}
	return 0;
}

static int read_metrics(const struct node *map, struct export_settings *out, struct error *err)
{
	static const char *const keys[] = { "listen", NULL };
	AUTO_FREE char *given = NULL;
	const char *text, *port;

	if (node_expect_map(map, "metrics", keys, err) < 0 ||
	    read_text(map, "listen", &given, err) < 0)
		return -1;
	if (!map || map->type == NODE_NULL)
		return 0;
	text = given ? given : DEFAULT_PORT;
	out->listen = xasprintf("%s%s", strchr(text, ':') ? "" : "127.0.0.1:", text);
	out->address_size = sizeof(out->address);
	port = strrchr(out->listen, ':') + 1;
	/* Check the form first: libevent accepts a bare IPv6 address, and junk after the port. */
	if (!*port || strlen(port) > 5 || port[strspn(port, DIGITS)] ||
	    (strchr(out->listen, ':') != port - 1 && (port - out->listen < 2 || port[-2] != ']')) ||
	    evutil_parse_sockaddr_port(out->listen, (struct sockaddr *)&out->address,
				       &out->address_size) < 0)
		return fail_at(err, map->origin,
			       "cannot listen on " QUOTED
			       "; write a port, or an address and a port "
			       "such as 127.0.0.1:" DEFAULT_PORT " or \"[::1]:" DEFAULT_PORT "\"",
			       text);
	return 0;
}

int export_settings_read(const struct node *root, struct export_settings *out, struct error *err)
{
	out->linger_ms = DEFAULT_LINGER_MS;
	if (read_metrics(node_get(root, "metrics"), out, err) < 0 ||
	    read_exporters(node_get(root, "exporters"), out, err) < 0 ||
	    read_witnesses(node_get(root, "witnesses"), out, err) < 0 ||
	    read_duration(root, "export_linger", &out->linger_ms, err) < 0)
		return -1;
	if (out->listen || out->exporters.count || out->witnesses.count) {
		out->file = realpath(root->origin.file, NULL);
		out->file = out->file ? out->file : xstrdup(root->origin.file);
	}
	return 0;
}

static void exporter_clear(struct exporter_settings *exporter)
{
	char *const texts[] = { exporter->name,        exporter->path,         exporter->url,
				exporter->proxy,       exporter->ca_file,      exporter->cert_file,
				exporter->key_file,    exporter->headers_file, exporter->url_file,
				exporter->secret_file, exporter->console_url };

	for (size_t i = 0; i < COUNT(texts); i++)
		free(texts[i]);
	filter_clear(&exporter->filter);
}

void export_settings_clear(struct export_settings *settings)
{
	VEC_EACH (exporter, &settings->exporters)
		exporter_clear(exporter);
	VEC_EACH (witness, &settings->witnesses)
		exporter_clear(&witness->post);
	free(settings->witnesses.items);
	free(settings->exporters.items);
	free(settings->listen);
	free(settings->file);
	*settings = (struct export_settings){ 0 };
}

int export_listen(const struct export_settings *settings, struct error *err)
{
	AUTO_CLOSE int fd =
		socket(settings->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || evutil_make_listen_socket_reuseable(fd) < 0 ||
	    bind(fd, (const struct sockaddr *)&settings->address, settings->address_size) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return fail_errno(err, "cannot listen on %s", settings->listen);
	return TAKE_FD(fd);
}
