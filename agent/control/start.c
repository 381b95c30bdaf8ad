#include "control/start.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "control/client.h"
#include "control/credentials.h"
#include "control/digest_rules.h"
#include "control/rules.h"
#include "control/tool_records.h"
#include "event/fields.h"
#include "event/started.h"
#include "host/process.h"
#include "policy/environment.h"
#include "policy/load/describe.h"
#include "policy/load/template.h"
#include "secrets/variables.h"

struct pairs {
	Bailiff__Pair **items;
	size_t count, capacity;
};

static void pairs_clear(struct pairs *pairs)
{
	VEC_EACH (pair, pairs) {
		free((*pair)->key);
		free(*pair);
	}
	free(pairs->items);
}

/* Turns NAME=VALUE items into protobuf pairs, whose values point into `list`. */
static Bailiff__Pair **pairs_fill(struct pairs *pairs, const struct strings *list, size_t *count)
{
	VEC_EACH (item, list) {
		Bailiff__Pair *pair = xcalloc(1, sizeof(*pair));
		size_t length = strcspn(*item, "=");

		bailiff__pair__init(pair);
		pair->key = xmemdup(*item, length);
		pair->value = field_of(*item + length + 1);
		VEC_PUSH(pairs, pair);
	}
	*count = pairs->count;
	return pairs->items;
}

static const struct strings *or_empty(const struct strings *list)
{
	static const struct strings none;

	return list ? list : &none;
}

static char **texts(const struct strings *list, size_t *count)
{
	*count = or_empty(list)->count;
	return or_empty(list)->items;
}

/* Adds secrets from our own environment that the caller's shell expanded into the command. */
static void add_typed_secrets(const struct strings *command, struct strings *secrets)
{
	AUTO(strings_clear) struct strings own = { 0 };
	struct strings environment = { .items = environ };

	while (environ && environ[environment.count])
		environment.count++;
	secret_values_add(&environment, &own);
	VEC_EACH (value, &own)
		VEC_EACH (word, command)
			if (strstr(*word, *value))
				strings_add(secrets, *value);
}

void start_command_secrets(const struct strings *command, const struct strings *environment,
			   struct strings *secrets)
{
	add_typed_secrets(command, secrets);
	secret_values_add(environment, secrets);
}

static void list_secrets(const struct start *start, struct strings *secrets)
{
	AUTO(strings_clear) struct strings environment = { 0 };

	if (strcmp(start->origin, ORIGIN_RUN) == 0 && start->command) {
		environment_list(start->policy, &environment);
		start_command_secrets(start->command, &environment, secrets);
	}
	secret_values_add(or_empty(start->environment), secrets);
	secret_values_add(or_empty(start->labels), secrets);
	secret_values_add(&start->policy->vars, secrets);
	VEC_EACH (value, or_empty(start->secrets))
		strings_add(secrets, *value);
	strings_sort_unique(secrets);
}

/* What `run` passes on can be read from its policy, but what a runtime passes on cannot. */
static void name_credentials(const struct start *start, struct strings *names)
{
	VEC_EACH (entry, or_empty(start->environment)) {
		AUTO(strings_clear) struct strings value = { 0 };

		secret_values_add(&(struct strings){ .items = entry, .count = 1 }, &value);
		if (value.count)
			VEC_PUSH(names, xmemdup(*entry, strcspn(*entry, "=")));
	}
}

/* The agent may have other mounts than the runtime, so it gets each volume's device and inode. */
static Bailiff__Volumes *identify_volumes(const struct strings *paths)
{
	AUTO_FREE Bailiff__Volume *items = xcalloc(paths->count, sizeof(*items));
	AUTO_FREE Bailiff__Volume **list = xcalloc(paths->count, sizeof(Bailiff__Volume *));
	Bailiff__Volumes volumes = BAILIFF__VOLUMES__INIT;
	struct stat status;

	volumes.items = list;
	VEC_EACH (path, paths) {
		Bailiff__Volume *volume = &items[volumes.n_items];

		if (stat(*path, &status) < 0)
			continue;
		bailiff__volume__init(volume);
		volume->path = field_of(*path);
		volume->device = status.st_dev;
		volume->inode = status.st_ino;
		list[volumes.n_items++] = volume;
	}
	return message_copy(&volumes.base);
}

int start_send(int agent, const struct start *start, const Bailiff__Request *request,
	       Bailiff__StartRequest **slot, Bailiff__Response **out, struct error *err)
{
	const struct policy *policy = start->policy;
	Bailiff__SandboxStart record = BAILIFF__SANDBOX_START__INIT;
	Bailiff__StartRequest message = BAILIFF__START_REQUEST__INIT;
	AUTO(pairs_clear) struct pairs labels = { 0 }, vars = { 0 }, namespaces = { 0 };
	AUTO(strings_clear) struct strings namespace_list = { 0 }, secrets = { 0 };
	AUTO_FREE char *json = policy_json(policy);
	AUTO_FREE char **rules = xcalloc(policy->rules.count, sizeof(*rules));
	AUTO_FREE ProtobufCBinaryData *words = fields_of(or_empty(start->command));
	AUTO_FREE ProtobufCBinaryData *open_files = fields_of(or_empty(start->held_open));
	AUTO_FREE ProtobufCBinaryData *visible = fields_of(&policy->visible_paths);
	AUTO_FREE ProtobufCBinaryData *values = NULL;
	AUTO_MESSAGE Bailiff__Rules *sent_rules = rules_of_policy(policy);
	AUTO_MESSAGE Bailiff__CommandPolicy *tools = tool_records_of(policy);
	AUTO(credentials_clear) struct credentials credentials = { 0 };
	AUTO_MESSAGE Bailiff__Volumes *volumes =
		start->volumes ? identify_volumes(start->volumes) : NULL;
	AUTO_FREE char *password_file =
		policy->proxy.written ? realpath(policy->proxy.origin.file, NULL) : NULL;
	bool launching = strcmp(start->origin, ORIGIN_RUN) == 0 && start->command;
	AUTO(strings_clear) struct strings exposed = { 0 };
	Bailiff__RecordedLimits limits;
	uint8_t template[DIGEST_SIZE];
	int result;

	if (start->gathered)
		credentials_pass_on(start->gathered, &message);
	else if (credentials_gather(policy, launching, start->environment, &credentials, &message,
				    err) < 0)
		return -1;
	digest_rules_prepare(policy);
	VEC_EACH (rule, &policy->rules)
		rules[record.n_rules++] = rule->text;
	namespaces_list(start->pid, &namespace_list);
	record.origin = (char *)start->origin;
	record.policy_name = policy->name;
	record.mode = (char *)mode_name(policy->audit_mode);
	record.policy = field_of(json);
	record.rules = rules;
	record.tools = tools->tools;
	record.n_tools = tools->n_tools;
	record.labels = pairs_fill(&labels, or_empty(start->labels), &record.n_labels);
	record.vars = pairs_fill(&vars, &policy->vars, &record.n_vars);
	record.given_vars = texts(&policy->given_vars, &record.n_given_vars);
	record.namespaces = pairs_fill(&namespaces, &namespace_list, &record.n_namespaces);
	record.command = words;
	record.n_command = or_empty(start->command)->count;
	record.kept = visible;
	record.n_kept = policy->visible_paths.count;
	record.held_open = open_files;
	record.n_held_open = or_empty(start->held_open)->count;
	record.not_applied = texts(start->not_applied, &record.n_not_applied);
	template_digest(policy, template);
	record.template_digest = (ProtobufCBinaryData){ sizeof(template), template };
	name_credentials(start, &exposed);
	record.credentials = texts(&exposed, &record.n_credentials);
	record.pid = start->pid;
	record.uid = start->uid;
	record.gid = start->gid;
	record.attest = start->settings.attests;
	if (start->limits) {
		limits = limits_record(start->limits);
		record.limits = &limits;
	}

	list_secrets(start, &secrets);
	message.secrets = values = fields_of(&secrets);
	message.n_secrets = secrets.count;
	message.unstored_vars = texts(&policy->unstored_vars, &message.n_unstored_vars);
	message.record = &record;
	message.probing = start->probing;
	message.hosts = field_of(start->names->hosts);
	message.resolv_conf = field_of(start->names->resolv_conf);
	message.follow_host = start->names->follow_host;
	message.resolv_conf_source = field_of(start->names->resolv_conf_source);
	message.hosts_source = field_of(start->names->hosts_source);
	message.volumes = volumes;
	message.password_file = field_of(password_file);
	message.java_options = field_of(start->java_options);
	message.rules = sent_rules;
	message.settings =
		(ProtobufCBinaryData){ sizeof(start->settings), (uint8_t *)&start->settings };
	*slot = &message;
	result = client_call(agent, request, out, err);
	*slot = NULL;
	return result;
}

void start_settings(const struct policy *policy, pid_t pid, struct sandbox *settings)
{
	*settings = (struct sandbox){
		.capabilities = policy_capabilities(policy),
		.weakenings = policy->weakenings,
		.audit = policy->audit_mode,
		.deny_on_loss = policy->deny_on_loss,
		.filtered = policy->deny_syscalls.count != 0,
		.audit_reads = policy->audit_files,
		.audit_writes = policy->audit_files,
	};
	for (int fd = 0; pid && fd < STREAM_COUNT; fd++) {
		AUTO_FREE char *path = xasprintf("/proc/%d/fd/%d", pid, fd);
		struct stat status, link;

		/*
		 * The mode of the link in /proc shows whether the descriptor is open to read or
		 * write.
		 */
		if (stat(path, &status) == 0 && lstat(path, &link) == 0)
			settings->streams[fd] = (struct stream){
				.inode = status.st_ino,
				.device = major(status.st_dev) << 20 | minor(status.st_dev),
				.readable = (link.st_mode & S_IRUSR) != 0,
				.writable = (link.st_mode & S_IWUSR) != 0,
			};
	}
}
