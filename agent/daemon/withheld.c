#include "daemon/withheld.h"

#include <errno.h>
#include <fcntl.h>

#include "event/fields.h"
#include "secrets/variables.h"
#include "event/started.h"
#include "base/file.h"
#include "control/control.h"
#include "daemon/registry.h"

#define WITHHELD_VERSION 1

static char *path_of(const struct entry *entry)
{
	return xasprintf(RUN_DIR "/withheld-%s", entry->id);
}

static void add_fields(struct strings *list, const ProtobufCBinaryData *fields, size_t count)
{
	for (size_t i = 0; i < count; i++)
		VEC_PUSH(list, field_text(fields[i]));
}

int withheld_read(const char *path, struct withheld *out, struct error *err)
{
	AUTO_FREE char *bytes = NULL;
	Bailiff__Withheld *message;
	uint32_t version;
	size_t size;

	if (file_read(AT_FDCWD, path, CONTROL_SIZE_LIMIT, &bytes, &size, err) < 0)
		return err->code == ENOENT ? 0 : -1;
	message = bailiff__withheld__unpack(NULL, size, (uint8_t *)bytes);
	if (!message)
		return fail(err, "%s is malformed", path);
	version = message->version;
	add_fields(&out->secrets, message->secrets, message->n_secrets);
	add_fields(&out->vars, message->vars, message->n_vars);
	bailiff__withheld__free_unpacked(message, NULL);
	return version == WITHHELD_VERSION
		       ? 0
		       : fail(err, "%s has the unknown version %u", path, version);
}

static int save(const struct entry *entry, const struct withheld *withheld, struct error *err)
{
	AUTO_FREE char *path = path_of(entry), *draft = xasprintf("%s.new", path);
	AUTO_FREE ProtobufCBinaryData *secrets = fields_of(&withheld->secrets);
	AUTO_FREE ProtobufCBinaryData *vars = fields_of(&withheld->vars);
	AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	Bailiff__Withheld message = BAILIFF__WITHHELD__INIT;
	AUTO_FREE uint8_t *bytes = NULL;

	message.version = WITHHELD_VERSION;
	message.secrets = secrets;
	message.n_secrets = withheld->secrets.count;
	message.vars = vars;
	message.n_vars = withheld->vars.count;
	bytes = xcalloc(bailiff__withheld__get_packed_size(&message), 1);
	if (fd >= 0 && write_all(fd, bytes, bailiff__withheld__pack(&message, bytes)) == 0 &&
	    rename(draft, path) == 0)
		return 0;
	error_set_errno(err, "cannot write %s", path);
	unlink(draft);
	return -1;
}

void withheld_clear(struct withheld *withheld)
{
	strings_clear(&withheld->secrets);
	strings_clear(&withheld->vars);
	redactor_free(TAKE(withheld->redactor));
}

const struct withheld *withheld_of(struct entry *entry)
{
	struct withheld *withheld = &entry->withheld;
	AUTO_FREE char *path = NULL;
	struct error err;

	if (withheld->redactor)
		return withheld;
	path = path_of(entry);
	if (withheld_read(path, withheld, &err) < 0)
		warn("%s: its secrets may go unmasked: %s", entry->name, err.text);
	withheld->redactor = redactor_with_values(entry->registry->redactor, &withheld->secrets);
	return withheld;
}

const struct redactor *withheld_redactor(struct entry *entry)
{
	return withheld_of(entry)->redactor;
}

/* Takes `text`. Returns whether it differs from what was there. */
static bool replace(ProtobufCBinaryData *field, char *text)
{
	bool differs = field->len != strlen(text) ||
		       (field->len && memcmp(field->data, text, field->len) != 0);

	free(field->data);
	*field = field_of(text);
	return differs;
}

static void mask_command(const struct redactor *redactor, Bailiff__SandboxStart *record)
{
	AUTO(strings_clear) struct strings command = { 0 };

	add_fields(&command, record->command, record->n_command);
	redact_args(redactor, &command);
	for (size_t i = 0; i < command.count; i++)
		replace(&record->command[i], TAKE(command.items[i]));
}

/* Paths are stored as the policy has them, since events are judged against them again. */
static void mask_vars(const struct redactor *redactor, Bailiff__StartRequest *request,
		      struct strings *taken)
{
	const struct strings unstored = { request->unstored_vars, request->n_unstored_vars, 0 };
	AUTO(strings_clear) struct strings all = { 0 }, in_paths = { 0 };
	Bailiff__SandboxStart *record = request->record;

	for (size_t i = 0; i < record->n_vars; i++) {
		VEC_PUSH(&all, pair_text(record->vars[i]));
		if (assignment_is_secret(all.items[i]) &&
		    !assignment_is_of(all.items[i], &unstored))
			strings_add(&in_paths, all.items[i]);
	}
	for (size_t i = 0; i < all.count; i++) {
		const char *var = all.items[i], *value = strchr(var, '=') + 1;
		char *masked = assignment_is_of(var, &unstored) ? xstrdup(REDACTED)
			       : *value == '/' ? path_without_secrets(value, &in_paths, xstrdup)
					       : redact_value(redactor, var);

		if (replace(&record->vars[i]->value, masked))
			strings_add(taken, var);
	}
}

int withheld_take(struct entry *entry, Bailiff__StartRequest *request, struct error *err)
{
	const struct redactor *redactor = withheld_redactor(entry);
	struct withheld *withheld = &entry->withheld;
	Bailiff__SandboxStart *record = request->record;

	/* After a reload the workload still has the secrets that it started with. */
	add_fields(&withheld->secrets, request->secrets, request->n_secrets);
	strings_sort_unique(&withheld->secrets);
	mask_command(redactor, record);
	for (size_t i = 0; i < record->n_labels; i++) {
		AUTO_FREE char *label = pair_text(record->labels[i]);

		replace(&record->labels[i]->value, redact_value(redactor, label));
	}
	strings_clear(&withheld->vars);
	mask_vars(redactor, request, &withheld->vars);
	if (withheld->secrets.count || withheld->vars.count)
		return save(entry, withheld, err);
	withheld_remove(entry);
	return 0;
}

void withheld_remove(const struct entry *entry)
{
	AUTO_FREE char *path = path_of(entry);

	unlink(path);
}
