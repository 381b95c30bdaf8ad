#include "cli/ps_table.h"

#include <sys/param.h>

#include "base/text.h"
#include "cli/ps.h"

#define COLUMNS 9
#define TO_THE_SECOND ((int)strlen("2000-01-01T00:00:00"))

static const char *word_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static json_int_t number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

/* `exact` is the base64 companion of `text`, or NULL. */
static char *escaped(const json_t *text, const json_t *exact, size_t limit)
{
	const char *code = json_string_value(exact);
	size_t length = json_string_length(exact), size = code ? strcspn(code, "=") * 3 / 4 : 0;
	AUTO_FREE char *bytes = xcalloc(length + 1, 1);

	if (code && base64_decode(code, length, bytes, size))
		return text_escape(bytes, MIN(size, limit));
	return text_escape(json_string_value(text) ?: "", MIN(json_string_length(text), limit));
}

static char *text_at(const json_t *object, const char *key)
{
	AUTO_FREE char *exact = xasprintf("%s_base64", key);

	return escaped(json_object_get(object, key), json_object_get(object, exact), SIZE_MAX);
}

static void put_text(const json_t *object, const char *key, FILE *out)
{
	AUTO_FREE char *text = text_at(object, key);

	fputs(*text ? text : "-", out);
}

static void put_duration(const json_t *run, FILE *out)
{
	json_int_t ms = number_at(run, "wall_ms"), seconds = ms / 1000;

	if (!json_is_integer(json_object_get(run, "wall_ms")))
		fputs("-", out);
	else if (seconds < 60)
		fprintf(out, "%lld.%llds", seconds, ms / 100 % 10);
	else if (seconds < 3600)
		fprintf(out, "%lldm%02llds", seconds / 60, seconds % 60);
	else
		fprintf(out, "%lldh%02lldm", seconds / 3600, seconds / 60 % 60);
}

static bool is_unwatched(const json_t *run)
{
	return json_is_false(json_object_get(run, "watched"));
}

static void put_outcome(const json_t *run, FILE *out)
{
	const char *outcome = word_at(run, "outcome"),
		   *then = word_at(json_object_get(run, "totals"), "tripped");

	fputs(is_unwatched(run) ? "no end" : outcome, out);
	if (is(outcome, "failed") && number_at(run, "status"))
		fprintf(out, " (%lld)", number_at(run, "status"));
	if (*then && !is(outcome, "tripped"))
		fprintf(out, ", tripped %s", then);
}

static void put_record(const json_t *run, FILE *out)
{
	const json_t *flaws = json_object_get(run, "flaws");

	if (!json_array_size(flaws))
		fputs(json_is_true(json_object_get(run, "complete")) ? "complete" : "open", out);
	for (size_t i = 0; i < json_array_size(flaws); i++)
		fprintf(out, "%s%s", i ? "," : "", json_string_value(json_array_get(flaws, i)));
}

static void put_command(const json_t *run, FILE *out)
{
	const json_t *words = json_object_get(run, "command"),
		     *exact = json_object_get(run, "command_base64");
	int printed = 0;

	for (size_t i = 0; i < json_array_size(words) && printed <= PS_COMMAND_WIDTH; i++) {
		AUTO_FREE char *word = escaped(json_array_get(words, i), json_array_get(exact, i),
					       PS_COMMAND_WIDTH + 1);

		printed += fprintf(out, "%s%s", i ? " " : "", word);
	}
	fputs(printed > PS_COMMAND_WIDTH ? "..." : printed ? "" : "-", out);
}

static void put_denial(const json_t *denial, FILE *out)
{
	put_text(denial, "action", out);
	fputc(' ', out);
	put_text(denial, "target", out);
}

/* Escaped text has no tab, so tabs can part the cells. */
static void put_row(const json_t *run, bool shows_denial, FILE *out)
{
	bool at_least = json_array_size(json_object_get(run, "flaws")) || is_unwatched(run);

	put_text(run, "sandbox", out);
	fputc('\t', out);
	put_text(run, "sandbox_id", out);
	fputc('\t', out);
	put_text(run, "policy_name", out);
	fprintf(out, "%s\t%.*sZ\t", is(word_at(run, "mode"), "audit") ? " (audit)" : "",
		TO_THE_SECOND, word_at(run, "time"));
	put_duration(run, out);
	fputc('\t', out);
	put_outcome(run, out);
	fprintf(out, "\t%lld%s\t", number_at(run, "denied"), at_least ? "+?" : "");
	put_record(run, out);
	fputc('\t', out);
	if (shows_denial)
		put_denial(json_object_get(run, "denial"), out);
	else
		put_command(run, out);
}

void ps_table_add(struct ps_table *table, const json_t *run)
{
	AUTO_FREE char *row = NULL;
	size_t size;
	FILE *out = open_memstream(&row, &size);

	put_row(run, table->shows_denial, out);
	fclose(out);
	for (char *rest = row, *cell; (cell = strsep(&rest, "\t"));)
		strings_add(&table->cells, cell);
}

static void print_row(const char *const *cells, const int *widths)
{
	for (size_t i = 0; i < COLUMNS - 1; i++)
		printf("%-*s  ", widths[i], cells[i]);
	puts(cells[COLUMNS - 1]);
}

void ps_table_print(const struct ps_table *table)
{
	const char *last = table->shows_denial ? "DENIAL" : "COMMAND";
	const char *const titles[COLUMNS] = { "NAME",    "ID",     "POLICY", "STARTED", "TOOK",
					      "OUTCOME", "DENIED", "RECORD", last };
	const char *const *cells = (const char *const *)table->cells.items;
	int widths[COLUMNS];

	for (size_t i = 0; i < COLUMNS; i++)
		widths[i] = (int)strlen(titles[i]);
	for (size_t i = 0; i < table->cells.count; i++)
		widths[i % COLUMNS] = MAX(widths[i % COLUMNS], (int)strlen(cells[i]));
	print_row(titles, widths);
	for (size_t i = 0; i < table->cells.count; i += COLUMNS)
		print_row(cells + i, widths);
}
