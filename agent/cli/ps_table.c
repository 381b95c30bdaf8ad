#include "cli/ps_table.h"

#include <sys/param.h>

#include "base/text.h"
#include "cli/ps.h"
#include "reports/show/lines.h"
#include "reports/show/values.h"

#define COLUMNS 9
#define TO_THE_SECOND ((int)strlen("2000-01-01T00:00:00"))

static void put_value(const json_t *object, const char *key, FILE *out)
{
	AUTO_FREE char *text = escaped_value(object, key);

	fputs(*text ? text : "-", out);
}

static void put_duration(const json_t *run, FILE *out)
{
	json_int_t ms = (json_int_t)get_number(run, "wall_ms"), seconds = ms / 1000;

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
	const json_t *totals = json_object_get(run, "totals");
	const char *outcome = get_text(run, "outcome"), *then = get_text(totals, "tripped");

	fputs(is_unwatched(run) ? "no end" : outcome, out);
	if (is(outcome, "failed") && get_number(run, "status"))
		fprintf(out, " (%lld)", (json_int_t)get_number(run, "status"));
	if (*then && !is(outcome, "tripped"))
		fprintf(out, ", tripped %s", then);
	if (!*then && get_number(totals, "trips"))
		fputs(", would trip", out);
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
	AUTO_FREE char *text = escaped_words(run, "command", 0);
	size_t length = strnlen(text, PS_COMMAND_WIDTH);

	while (!utf8_valid(text, length))
		length--;
	fprintf(out, "%.*s%s", (int)length, text, text[length] ? "..." : length ? "" : "-");
}

static void put_denial(const json_t *denial, FILE *out)
{
	put_value(denial, "action", out);
	fputc(' ', out);
	put_value(denial, "target", out);
}

/* Escaped text has no tab, so tabs can part the cells. */
static void put_row(const json_t *run, bool shows_denial, FILE *out)
{
	bool at_least = json_array_size(json_object_get(run, "flaws")) || is_unwatched(run);

	put_value(run, "sandbox", out);
	fputc('\t', out);
	put_value(run, "sandbox_id", out);
	fputc('\t', out);
	put_value(run, "policy_name", out);
	fprintf(out, "%s\t%.*sZ\t", is(get_text(run, "mode"), "audit") ? " (audit)" : "",
		TO_THE_SECOND, get_text(run, "time"));
	put_duration(run, out);
	fputc('\t', out);
	put_outcome(run, out);
	fprintf(out, "\t%lld%s\t", (json_int_t)get_number(run, "denied"), at_least ? "+?" : "");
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
