/* Reads the lists of rules. */
#include <openssl/crypto.h>
#include <string.h>

#include "base/text.h"
#include "policy/address.h"
#include "policy/load/sections.h"
#include "policy/requests.h"
#include "policy/trips.h"

#define TEXT_LIMIT 4096
/* Of one request rule: its targets times its exceptions. */
#define REQUEST_PAIR_LIMIT 10000

const char *rule_target_key(enum rule_kind kind)
{
	if (kind == NETWORK_LISTEN)
		return "port";
	if (kind == NETWORK_REQUESTS)
		return "request";
	return kind == NETWORK_ALLOW || kind == NETWORK_DENY ? "address" : "path";
}

char *prose_line(const char *text)
{
	const char *end = text + strlen(text);
	char *line = xcalloc(end - text + 1, 1), *out = line;
	uint32_t character;

	for (size_t length; (length = utf8_decode(text, end - text, &character)); text += length) {
		if (character != ' ' && !character_is_hidden(character))
			out = mempcpy(out, text, length);
		else if (out > line && out[-1] != ' ')
			*out++ = ' ';
	}
	if (out > line && out[-1] == ' ')
		out[-1] = '\0';
	return line;
}

int read_because(const struct node *entry, char **out, struct error *err)
{
	const struct node *node = node_get(entry, "because");

	if (!node || node->type == NODE_NULL)
		return 0;
	if (node_expect_scalar(node, "because", err) < 0)
		return -1;
	*out = prose_line(node->text);
	return 0;
}

/*
 * Refuses typing mistakes that would make a valid rule that matches nothing, and so defeat a deny.
 */
static int check_written(const struct node *node, enum rule_kind kind, struct error *err)
{
	const char *text = node->text, *end = text + strlen(text);
	uint32_t character;

	for (size_t length; (length = utf8_decode(text, end - text, &character)); text += length)
		if (character_is_hidden(character))
			return fail_at(err, node->origin,
				       QUOTED " has the invisible character U+%04X; remove it, or "
					      "write its bytes as \\xNN",
				       node->text, character);
	if (end > node->text && end[-1] == ' ')
		return fail_at(err, node->origin,
			       QUOTED " ends in a space; remove it, or write \\x20", node->text);
	if (!node->quoted && kind != NETWORK_REQUESTS &&
	    (strstr(node->text, " /") || strstr(node->text, ",/") || strstr(node->text, " $") ||
	     strstr(node->text, ",$") || strstr(node->text, " **/")))
		return fail_at(err, node->origin,
			       QUOTED " looks like several rules; write a list, as in [a, b], or "
				      "put quotes around it if it is one",
			       node->text);
	return 0;
}

/* Describes stray YAML or shell punctuation at the end of a path, or returns NULL. */
static const char *likely_typo(const char *text)
{
	const char *name = basename(text), *hash = *name ? strchr(name + 1, '#') : NULL;
	size_t length = strlen(text);

	if (length < 2 || text[length - 2] == '\\')
		return NULL;
	if (strstr(text, "# ") || (hash && hash[1] && name[0] != '#' && name[0] != '.'))
		return "seems to run into a comment; put a space before the #";
	if (strchr(",;", text[length - 1]))
		return "ends in a comma or a semicolon; remove that";
	if (strchr("\"'", text[length - 1]) && strchr(text, text[length - 1]) == text + length - 1)
		return "ends in a quote that nothing opens; remove that";
	if (text[length - 1] == ']' && !strchr(text, '['))
		return "ends in a bracket that nothing opens; remove that";
	return NULL;
}

/* A typo in a deny is an error, since it opens a hole. In a grant it only draws a warning. */
static int check_typos(struct policy *policy, const struct node *node, bool restricts,
		       struct error *err)
{
	const char *typo = node->quoted ? NULL : likely_typo(node->text);

	if (typo && restricts)
		return fail_at(err, node->origin,
			       QUOTED " %s, or put quotes around the path if that is its name",
			       node->text, typo);
	if (typo)
		remark(&policy->warnings, node->origin,
		       QUOTED " %s, or put quotes around the path if that is its name", node->text,
		       typo);
	return 0;
}

static size_t without_slashes(const char *text)
{
	size_t length = strlen(text);

	while (length > 1 && text[length - 1] == '/' && text[0] != '@')
		length--;
	return length;
}

static int read_targets(struct loader *loader, struct rule *rule, const struct node *list,
			bool excepts, struct error *err)
{
	struct strings *out = excepts ? &rule->excepts : &rule->targets;
	enum rule_kind kind = rule->kind;
	bool restricts =
		excepts ? rule_grants_paths(rule)
			: rule_protects_files(rule) || kind == EXEC_DENY || kind == TOOL_PROGRAMS;

	for (size_t i = 0; i < node_count(list); i++) {
		const struct node *node = node_item(list, i);
		AUTO_FREE char *text = NULL;

		if (++loader->targets > POLICY_TARGET_LIMIT)
			return fail_at(err, node->origin,
				       "over the limit of %d paths and addresses",
				       POLICY_TARGET_LIMIT);
		if (node_expect_scalar(node, rule_kind_name(kind), err) < 0 ||
		    check_written(node, kind, err) < 0 ||
		    vars_expand(loader->vars, node, FORM_PATTERN, &text, err) < 0)
			return -1;
		if (rule_target_check(kind, text, excepts, err) < 0)
			return add_origin(err, node->origin);
		if (address_is_path(kind, text)) {
			if (check_typos(loader->policy, node, restricts, err) < 0)
				return -1;
			text[without_slashes(text)] = '\0';
		}
		VEC_PUSH(out, TAKE(text));
	}
	return 0;
}

/* Builds the rule's name for events. Every event carries it, so a very long one is cut. */
static char *rule_text(enum rule_kind kind, const struct node *targets)
{
	char text[TEXT_LIMIT + 8];
	size_t used = snprintf(text, sizeof(text), "%s: ", rule_kind_name(kind));

	for (size_t i = 0; i < node_count(targets) && used <= TEXT_LIMIT; i++) {
		const char *target = node_item(targets, i)->text;

		used += snprintf(
			text + used, sizeof(text) - used, "%s%.*s", i ? ", " : "",
			(int)(kind == NETWORK_REQUESTS ? strlen(target) : without_slashes(target)),
			target);
	}
	if (used <= TEXT_LIMIT)
		return xstrdup(text);
	for (used = TEXT_LIMIT; (text[used] & 0xc0) == 0x80;)
		used--;
	return xasprintf("%.*s...", (int)used, text);
}

static char *as_written(const struct node *targets, const struct node *excepts)
{
	char *text;
	size_t size;
	FILE *out;

	if (!node_count(targets) && !node_count(excepts))
		return NULL;
	out = open_memstream(&text, &size);
	for (size_t i = 0; i < node_count(targets); i++)
		fprintf(out, "+%s\n", node_item(targets, i)->text);
	for (size_t i = 0; i < node_count(excepts); i++)
		fprintf(out, "-%s\n", node_item(excepts, i)->text);
	fclose(out);
	return text;
}

static int read_sha256(const struct node *node, struct rule *rule, struct error *err)
{
	const char *hex = node->text;
	size_t size;

	if (rule->kind != EXEC_ALLOW)
		return fail_at(err, node->origin, "\"sha256\" pins only a rule of exec.allow");
	if (strncasecmp(hex, "sha256:", strlen("sha256:")) == 0)
		hex += strlen("sha256:");
	if (strlen(hex) != 2 * DIGEST_SIZE ||
	    !OPENSSL_hexstr2buf_ex(rule->sha256, DIGEST_SIZE, &size, hex, '\0'))
		return fail_at(err, node->origin,
			       QUOTED " is not a SHA-256; give the 64 digits that sha256sum prints",
			       node->text);
	rule->has_digest = true;
	return 0;
}

static int read_only(const struct node *node, struct rule *rule, struct error *err)
{
	const char *const choices[] = { rule->kind == FILES_EXEMPT ? "writes" : "files",
					rule->kind == AUDIT_QUIET ? "writes" : NULL, NULL };
	int choice = node_choose(node, "only", choices, err);

	if (choice < 0)
		return -1;
	if (rule->kind == FILES_LIST)
		return fail_at(err, node->origin,
			       "files.list covers only directories; remove \"only: files\"");
	VEC_EACH (target, &rule->targets)
		if (!address_is_path(rule->kind, *target))
			return fail_at(err, node->origin,
				       "\"only\" is for paths, and " QUOTED " is not one", *target);
	rule->only_writes = strcmp(choices[choice], "writes") == 0;
	rule->only_files = !rule->only_writes;
	return 0;
}

static int read_unless(const struct node *node, struct rule *rule, struct error *err)
{
	static const char *const choices[] = { "made", NULL };

	if (node_choose(node, "unless", choices, err) < 0)
		return -1;
	if (!rule_protects_files(rule))
		return fail_at(err, node->origin,
			       "\"unless\" is for files.deny and files.read_only; remove it");
	rule->unless_made = true;
	return 0;
}

static int read_then(const struct node *node, struct rule *rule, struct error *err)
{
	static const char *const choices[] = { "kill", "freeze", "offline", NULL };
	int choice = node_choose(node, "then", choices, err);

	if (choice < 0)
		return -1;
	if (rule->kind == AUDIT_QUIET || rule->kind == FILES_EXEMPT || rule->kind == TOOL_PROGRAMS)
		return fail_at(err, node->origin,
			       "%s neither allows nor denies; put \"then\" on a rule that does",
			       rule_kind_name(rule->kind));
	rule->then = then_named(choices[choice]);
	return 0;
}

/* Bit 0 if the list has an address, and bit 1 if it has a name. `*` is both. */
static unsigned host_kinds(enum rule_kind kind, const struct strings *list)
{
	struct address address;
	struct error ignored;
	unsigned kinds = 0;

	VEC_EACH (text, list)
		if (!address_is_path(kind, *text) && address_parse(*text, &address, &ignored) == 0)
			kinds |= address.host == HOST_ANY ? 3 : 1u << address_is_name(&address);
	return kinds;
}

/* Refuses a name as an exception to addresses, or the reverse: it could never match. */
static int check_excepts(const struct rule *rule, struct error *err)
{
	unsigned excepts = host_kinds(rule->kind, &rule->excepts);

	if ((rule->kind != NETWORK_ALLOW && rule->kind != NETWORK_DENY) || !excepts ||
	    (excepts != 3 && excepts == host_kinds(rule->kind, &rule->targets)))
		return 0;
	return fail_at(
		err, rule->origin,
		"a rule with \"except\" takes only names or only addresses, and * is both; to keep "
		"an address from a name, or a name from an address, use network.deny");
}

static bool excepts_something(const struct rule *rule, const struct request_pattern *except)
{
	VEC_EACH (text, &rule->targets) {
		AUTO(request_pattern_clear) struct request_pattern target = { 0 };
		struct error ignored;

		if (request_pattern_parse(*text, false, &target, &ignored) == 0 &&
		    request_patterns_meet(&target, except))
			return true;
	}
	return false;
}

/* A slip in an exception's scheme, host or port would leave open what it was meant to close. */
static int check_request_excepts(const struct rule *rule, const struct node *list,
				 struct error *err)
{
	if (rule->kind != NETWORK_REQUESTS)
		return 0;
	if (rule->targets.count * rule->excepts.count > REQUEST_PAIR_LIMIT)
		return fail_at(err, rule->origin,
			       "this rule has too many requests and exceptions; split it by host");
	for (size_t i = 0; i < rule->excepts.count; i++) {
		AUTO(request_pattern_clear) struct request_pattern except = { 0 };
		const struct node *node = node_item(list, i);

		if (request_pattern_parse(rule->excepts.items[i], true, &except, err) < 0)
			return add_origin(err, node->origin);
		if (!excepts_something(rule, &except))
			return fail_at(
				err, node->origin,
				"the exception " QUOTED " takes nothing from its rule; give it "
				"the rule's scheme, host and port, and one of its methods or *",
				node->text);
	}
	return 0;
}

/* Finds the targets of a rule that is a map. Some kinds take "path" or "address", but not both. */
static int find_targets(enum rule_kind kind, const struct node *entry, const struct node **out,
			struct error *err)
{
	const char *key = rule_target_key(kind);
	bool either = kind == NETWORK_UNIX || kind == AUDIT_QUIET;
	const char *const keys[] = { key,
				     "because",
				     "only",
				     "then",
				     kind == FILES_EXEMPT ? NULL : "except",
				     "unless",
				     "sha256",
				     either ? "address" : NULL,
				     NULL };
	const struct node *usual = node_get(entry, key);
	const struct node *other = either ? node_get(entry, "address") : NULL;

	if (node_expect_map(entry, rule_kind_name(kind), keys, err) < 0)
		return -1;
	if (usual && other)
		return fail_at(err, other->origin, "a rule has \"path\" or \"address\", not both");
	*out = usual ? usual : other;
	if (node_count(*out) == 0)
		return fail_at(err, entry->origin, "this rule of %s needs \"%s\"",
			       rule_kind_name(kind), key);
	return 0;
}

int read_rule(struct loader *loader, enum rule_kind kind, const struct node *entry,
	      struct error *err)
{
	AUTO(rule_clear) struct rule rule = { .kind = kind, .origin = entry->origin };
	const struct node *sha256 = node_get(entry, "sha256"), *only = node_get(entry, "only");
	const struct node *unless = node_get(entry, "unless"), *targets = entry;
	const struct node *then = node_get(entry, "then");

	if (loader->policy->rules.count == POLICY_RULE_LIMIT)
		return fail_at(err, entry->origin,
			       "over the limit of %d rules; let one pattern stand for many",
			       POLICY_RULE_LIMIT);
	if (entry->type == NODE_MAP ? find_targets(kind, entry, &targets, err) < 0
				    : node_expect_scalar(entry, rule_kind_name(kind), err) < 0)
		return -1;
	if (read_targets(loader, &rule, targets, false, err) < 0 ||
	    read_targets(loader, &rule, node_get(entry, "except"), true, err) < 0 ||
	    (unless && read_unless(unless, &rule, err) < 0) ||
	    (then && read_then(then, &rule, err) < 0) ||
	    read_because(entry, &rule.because, err) < 0 ||
	    (sha256 && read_sha256(sha256, &rule, err) < 0) ||
	    (only && read_only(only, &rule, err) < 0) || check_excepts(&rule, err) < 0 ||
	    check_request_excepts(&rule, node_get(entry, "except"), err) < 0)
		return -1;
	rule.text = rule_text(kind, targets);
	rule.written = as_written(strlen(rule.text) >= TEXT_LIMIT ? targets : NULL,
				  node_get(entry, "except"));
	VEC_PUSH(&loader->policy->rules, TAKE_AS(rule, (struct rule){ 0 }));
	return 0;
}

int read_rules(struct loader *loader, const struct node *root, struct error *err)
{
	static const struct {
		const char *name, *keys[8];
	} sections[] = {
		{ "files", { "read", "list", "write", "read_only", "deny", "exempt" } },
		{ "exec", { "allow", "libraries", "deny" } },
		{ "network", { "allow", "requests", "deny", "listen", "unix", "trust", "proxy" } },
		{ "audit", { "files", "quiet", "on_loss" } },
	};

	for (size_t i = 0; i < COUNT(sections); i++)
		if (node_expect_map(node_get(root, sections[i].name), sections[i].name,
				    sections[i].keys, err) < 0)
			return -1;
	for (enum rule_kind kind = 0; kind < TOOL_PROGRAMS; kind++) {
		const char *name = rule_kind_name(kind), *dot = strchr(name, '.');
		AUTO_FREE char *section = xmemdup(name, dot - name);
		const struct node *list = node_get(node_get(root, section), dot + 1);

		for (size_t i = 0; i < node_count(list); i++)
			if (read_rule(loader, kind, node_item(list, i), err) < 0)
				return -1;
	}
	return 0;
}
