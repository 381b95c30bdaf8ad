#include "reports/evidence/grants.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/capability.h>

#include "base/file.h"
#include "base/text.h"
#include "event/fields.h"
#include "event/started.h"
#include "policy/address.h"
#include "policy/compile/tables.h"
#include "policy/hazards.h"
#include "policy/load/review.h"
#include "policy/load/sections.h"
#include "policy/pattern.h"
#include "policy/requests.h"
#include "policy/survey/visible_paths.h"
#include "secrets/words.h"

/* A name that no policy lists, so that only a rule on a whole tree covers it. */
#define ANY "/q7-any-name"
#define WIDE_IPV4_PREFIX 7
#define WIDE_IPV6_PREFIX 16
/* A shorter prefix than these covers more than one subnet. */
#define NARROW_IPV4_PREFIX 24
#define NARROW_IPV6_PREFIX 64

static const enum rule_kind granting[] = { FILES_READ,     FILES_LIST,     FILES_WRITE,
					   EXEC_ALLOW,     EXEC_LIBRARIES, NETWORK_ALLOW,
					   NETWORK_LISTEN, NETWORK_UNIX,   NETWORK_REQUESTS };

bool rule_is_grant(const char *rule)
{
	for (size_t i = 0; i < COUNT(granting); i++)
		if (rule_is_of_kind(rule, granting[i]))
			return true;
	return false;
}

static void add_texts(json_t *value, struct strings *out)
{
	json_t *item;
	size_t index;

	if (json_is_string(value))
		strings_add(out, json_string_value(value));
	json_array_foreach (value, index, item)
		add_texts(item, out);
}

static void add_cause(struct grants *out, enum fact fact, const char *key, const char *value)
{
	AUTO_FREE char *text = xasprintf("%s: %s", key, value);

	out->facts |= FACT_BIT(fact);
	json_array_append_new(out->causes, json_pack("[io]", fact, json_string_nocheck(text)));
}

static bool covers_metadata(const struct address *address)
{
	struct address metadata;
	struct error ignored;

	for (const char *const *text = metadata_addresses; *text; text++)
		if (address_parse(*text, &metadata, &ignored) == 0 &&
		    address_contains(address, &metadata))
			return true;
	return false;
}

static void judge_address(const char *text, struct grants *out)
{
	struct address address;
	struct error ignored;
	bool ipv4;

	if (address_parse(text, &address, &ignored) < 0) {
		out->facts |= FACT(POLICY_UNREADABLE);
		return;
	}
	ipv4 = address.host == HOST_IPV4;
	if (address_is_name(&address)
		    ? address.host != HOST_NAME && !strchr(address.name, '.')
		    : address.prefix <= (ipv4 ? WIDE_IPV4_PREFIX : WIDE_IPV6_PREFIX))
		add_cause(out, FACT_WIDE_NET, "network.allow", text);
	else if (!address_is_name(&address) &&
		 (address.prefix < (ipv4 ? NARROW_IPV4_PREFIX : NARROW_IPV6_PREFIX) ||
		  covers_metadata(&address)))
		add_cause(out, FACT_BROAD_NET, "network.allow", text);
}

/* Even a GET can carry data out, so the methods make no difference. */
static fact_set request_width(const char *text)
{
	AUTO(request_pattern_clear) struct request_pattern pattern = { 0 };
	struct error ignored;

	if (request_pattern_parse(text, false, &pattern, &ignored) < 0)
		return FACT(POLICY_UNREADABLE);
	return pattern.site.host != HOST_NAME && !strchr(pattern.site.name, '.') ? FACT(WIDE_NET)
										 : 0;
}

/* Ignores exceptions and denials: a rule for everything but a few paths is still wide. */
static void add_rule(enum rule_kind kind, json_t *entry, struct policy *paths, struct grants *out)
{
	AUTO(rule_clear)
	struct rule rule = { .kind = kind, .origin.file = "", .text = xstrdup("") };
	const char *digest = json_string_value(json_object_get(entry, "sha256"));

	add_texts(json_is_object(entry) ? json_object_get(entry, rule_target_key(kind)) : entry,
		  &rule.targets);
	if (digest) {
		json_object_set_new(out->digests, digest, json_null());
	} else if (kind == NETWORK_LISTEN) {
		out->facts |= FACT(LISTENS);
	} else if (kind == NETWORK_ALLOW) {
		out->facts |= FACT(NETWORKED);
		VEC_EACH (target, &rule.targets)
			judge_address(*target, out);
	} else if (kind == NETWORK_REQUESTS) {
		out->facts |= FACT(NETWORKED);
		VEC_EACH (target, &rule.targets)
			out->facts |= request_width(*target);
	} else if (kind != FILES_LIST && rule.targets.count) {
		VEC_PUSH(&paths->rules, TAKE_AS(rule, (struct rule){ 0 }));
	}
}

char *grant_used_by(const Bailiff__Event *event)
{
	enum event_type type = event_type(event);

	if (type == TYPE_PROCESS) {
		AUTO_FREE char *target = field_text(event->target);

		return xasprintf("process.%s: %s",
				 event_is(event, ACTION_WEAKENING) ? "allow" : "capabilities",
				 target);
	}
	/* A request rule is used by a request, not by the lookup or the connection before it. */
	return type == TYPE_HTTP || !rule_is_of_kind(event->rule, NETWORK_REQUESTS)
		       ? xstrdup(event->rule)
		       : NULL;
}

static const char *name_of(json_t *entry)
{
	return json_string_value(json_is_object(entry) ? json_object_get(entry, "name") : entry);
}

void grants_list_named(json_t *document, struct strings *out)
{
	static const char *const keys[] = { "process.allow", "process.capabilities" };
	const char *name;
	json_t *entry;
	size_t index;

	json_object_foreach (recorded_get(document, "secrets"), name, entry)
		VEC_PUSH(out, xasprintf("secrets: %s", name));
	for (size_t i = 0; i < COUNT(keys); i++)
		json_array_foreach (recorded_get(document, keys[i]), index, entry)
			if (name_of(entry))
				VEC_PUSH(out, xasprintf("%s: %s", keys[i], name_of(entry)));
}

static void judge_named(json_t *document, const char *key, struct grants *out)
{
	json_t *entry;
	size_t index;

	json_array_foreach (recorded_get(document, key), index, entry) {
		const char *name = name_of(entry);
		AUTO_FREE char *full = xasprintf("cap_%s", name ? name : "");
		cap_value_t number;

		if (!name)
			continue;
		if (strcmp(key, "process.allow") == 0) {
			out->facts |= FACT(WEAKENING);
			if (strcmp(name, "mount") == 0 || strcmp(name, "chroot") == 0)
				out->facts |= FACT(PATHS_VOID);
			continue;
		}
		out->facts |= FACT(CAPABILITIES);
		if (cap_from_name(full, &number) < 0 ||
		    allowance_consequence(
			    &(struct allowance){ .capability = 1ull << (number & 63) }))
			out->facts |= FACT(WEAKENING);
	}
}

static bool allows(const struct tables *tables, const char *folder, enum access access)
{
	AUTO_FREE char *path = xasprintf("%s" ANY, strcmp(folder, "/") == 0 ? "" : folder);

	return tables_judge_path(tables, path, false, access).flags & RULING_ALLOW;
}

static bool allows_any(const struct tables *tables, const char *const *folders, enum access access)
{
	while (*folders && !allows(tables, *folders, access))
		folders++;
	return *folders;
}

static fact_set judge_width(const struct tables *tables)
{
	static const char *const anywhere[] = { "/", ANY, NULL };
	static const char *const personal[] = {
		"/", ANY, "/home" ANY, "/root", "/var/lib" ANY, NULL
	};
	static const char *const system[] = { "/etc",  "/usr/bin", "/usr/lib", "/usr/local/bin",
					      "/boot", "/run",     "/dev",     "/proc/sys",
					      "/sys",  NULL };
	static const char *const engines[] = {
		"/run/docker.sock",    "/run/podman/podman.sock", "/run/containerd/containerd.sock",
		"/run/crio/crio.sock", "/run/systemd/private",    "/run/dbus/system_bus_socket"
	};
	fact_set facts = 0;

	if (allows_any(tables, personal, ACCESS_READ))
		facts |= FACT(WIDE_READ);
	if (allows_any(tables, personal, ACCESS_WRITE) || allows_any(tables, system, ACCESS_WRITE))
		facts |= FACT(WIDE_WRITE);
	if (allows_any(tables, anywhere, ACCESS_EXEC))
		facts |= FACT(WIDE_EXEC);
	for (size_t i = 0; i < COUNT(engines); i++) {
		AUTO_FREE char *key = xasprintf("%c%s", KEY_UNIX_PATH, engines[i]);

		if (tables_judge_key(tables, key, strlen(key)).flags & RULING_ALLOW)
			facts |= FACT(WEAKENING);
	}
	return facts;
}

static bool is_own(const char *path, bool private_dirs_apply)
{
	for (size_t i = 0; i < PRIVATE_DIR_COUNT; i++)
		if (path_is_within(path, private_dirs[i]))
			return private_dirs_apply &&
			       (i + 1 == PRIVATE_DIR_COUNT || strcmp(path, private_dirs[i]) == 0);
	return path_is_within(path, "/dev") || path_is_within(path, "/proc");
}

/*
 * Finds writable paths, and any that are executable too. Two trees overlap only if one contains the
 * other's top, so only the tops are checked.
 */
static void find_overlaps(const struct policy *paths, const struct tables *tables,
			  const char *origin, struct grants *out)
{
	VEC_EACH (rule, &paths->rules) {
		if (rule->kind != FILES_WRITE && rule->kind != EXEC_ALLOW)
			continue;
		VEC_EACH (target, &rule->targets) {
			const char *rest;
			AUTO_FREE char *prefix = pattern_literal_prefix(*target, &rest);
			const char *top = *prefix ? prefix : "/";

			if (allows(tables, top,
				   rule->kind == FILES_WRITE ? ACCESS_EXEC : ACCESS_WRITE))
				out->facts |= FACT(EXEC_WRITABLE);
			if (rule->kind == FILES_WRITE && strcmp(origin, "container") != 0 &&
			    !is_own(top, strcmp(origin, "attach") != 0))
				strings_add(&out->writable, top);
		}
	}
}

static bool is_system(const char *path)
{
	static const char *const folders[] = { "/bin",   "/sbin",      "/lib",          "/lib32",
					       "/lib64", "/usr",       "/opt",          "/etc",
					       "/sys",   "/nix/store", "/var/cache/man" };

	for (size_t i = 0; i < COUNT(folders); i++)
		if (path_is_within(path, folders[i]))
			return true;
	return false;
}

/* A rule for writing or executing lets a workload read too. */
static void find_readable(const struct policy *paths, const char *origin, struct grants *out)
{
	VEC_EACH (rule, &paths->rules) {
		VEC_EACH (target, &rule->targets) {
			const char *rest;
			AUTO_FREE char *top = pattern_literal_prefix(*target, &rest);

			if (rule->kind == NETWORK_UNIX || is_own(top, !is(origin, "attach")))
				continue;
			if (hazard_at(HAZARD_CREDENTIAL, top, NULL))
				add_cause(out, FACT_CREDENTIALS, rule_kind_name(rule->kind), top);
			if (!is_system(top) && !is(origin, "container"))
				strings_add(&out->data, *top ? top : "/");
		}
	}
}

/* The gateway keeps such a variable from the workload. */
static bool is_withheld(json_t *document, const char *name)
{
	const char *secret;
	json_t *entry;

	json_object_foreach (recorded_get(document, "secrets"), secret, entry)
		if (is(secret, name) || is(json_string_value(json_object_get(entry, "env")), name))
			return true;
	return false;
}

static bool passes_credential(json_t *document, const char *pattern)
{
	/* For patterns such as AWS_*, which have no telling word themselves. */
	static const char *const usual[] = {
		"AWS_SECRET_ACCESS_KEY",
		"AZURE_CLIENT_SECRET",
		"GOOGLE_API_KEY",
		"GITHUB_TOKEN",
		"GH_TOKEN",
		"CI_JOB_TOKEN",
		"OPENAI_API_KEY",
		"ANTHROPIC_API_KEY",
		"HF_TOKEN",
		"NPM_TOKEN",
		"PGPASSWORD",
		"VAULT_TOKEN",
	};

	for (size_t i = 0; i < COUNT(usual); i++)
		if (fnmatch(pattern, usual[i], 0) == 0 && !is_withheld(document, usual[i]))
			return true;
	return name_is_secret((struct span){ pattern, strchr(pattern, '\0') }, NAME_ASSIGNED) &&
	       !is_withheld(document, pattern);
}

static void find_credentials(json_t *document, struct grants *out)
{
	AUTO(strings_clear) struct strings kept = { 0 }, copied = { 0 };
	const char *name;
	json_t *value;

	add_texts(recorded_get(document, "env.keep"), &kept);
	VEC_EACH (pattern, &kept)
		if (passes_credential(document, *pattern))
			add_cause(out, FACT_CREDENTIALS, "env.keep", *pattern);
	json_object_foreach (recorded_get(document, "env.set"), name, value)
		if (passes_credential(document, name))
			add_cause(out, FACT_CREDENTIALS, "env.set", name);
	add_texts(recorded_get(document, "home.copy"), &copied);
	VEC_EACH (path, &copied)
		if (hazard_at(HAZARD_CREDENTIAL, *path, NULL) || hazard_in_name(*path))
			add_cause(out, FACT_CREDENTIALS, "home.copy", *path);
}

void grants_read(const Bailiff__SandboxStart *start, struct grants *out)
{
	const fact_set wide_files = FACT(WIDE_READ) | FACT(WIDE_WRITE) | FACT(WIDE_EXEC);
	AUTO(json_decref_auto) json_t *document = recorded_policy(start);
	AUTO(policy_free_auto) struct policy *paths = xcalloc(1, sizeof(*paths));
	AUTO(tables_free_auto) struct tables *tables = NULL;
	struct error ignored;
	json_t *entry;
	size_t index;

	*out = (struct grants){ .digests = json_object(), .causes = json_array() };
	for (size_t i = 0; i < COUNT(granting); i++)
		json_array_foreach (recorded_get(document, rule_kind_name(granting[i])), index,
				    entry)
			add_rule(granting[i], entry, paths, out);
	grants_list_named(document, &out->named);
	judge_named(document, "process.allow", out);
	judge_named(document, "process.capabilities", out);
	out->facts |= recorded_is(document, "audit.files", "none") ? FACT(USE_UNRECORDED) : 0;
	out->facts |= recorded_is(document, "audit.on_loss", "deny") ? FACT(FAIL_CLOSED) : 0;
	if (recorded_is(document, "workspace", "keep") ||
	    recorded_is(document, "workspace", "discard"))
		out->facts |= FACT(LAYERED);
	find_credentials(document, out);
	if (!json_is_object(document) || tables_compile(paths, &tables, &ignored) < 0) {
		out->facts |= FACT(POLICY_UNREADABLE);
		return;
	}
	out->facts |= judge_width(tables);
	find_overlaps(paths, tables, start->origin, out);
	find_readable(paths, start->origin, out);
	if (strcmp(start->origin, "container") == 0 && out->facts & wide_files)
		out->facts = (out->facts & ~wide_files) | FACT(WHOLE_IMAGE);
}

void grants_clear(struct grants *grants)
{
	strings_clear(&grants->writable);
	strings_clear(&grants->named);
	strings_clear(&grants->data);
	json_decref(grants->digests);
	json_decref(grants->causes);
}
