#include "cli/ps_all.h"

#include <errno.h>

#include "base/clock.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/ps.h"
#include "cli/ps_layers.h"
#include "cli/ps_table.h"
#include "cli/unreadable.h"
#include "control/client.h"
#include "control/member.h"
#include "log/query/dropped.h"
#include "log/query/feed.h"
#include "log/query/lookup.h"
#include "reports/index/index.h"

/* Damage that only a query meets has the index built again. */
#define ATTEMPT_LIMIT 3

struct listing {
	struct strings params, state_dirs;
	bool json;
	bool watched;   /* an agent is writing the log, so a run with no end is live */
	json_t *layers; /* the kept ones that have no row yet, by their sandboxes' ids */
	struct ps_table table;
	struct strings rows; /* in JSON */
	json_t *answer;
};

static void listing_clear(struct listing *listing)
{
	strings_clear(&listing->params);
	strings_clear(&listing->state_dirs);
	strings_clear(&listing->table.cells);
	strings_clear(&listing->rows);
	json_decref(listing->layers);
	json_decref(listing->answer);
}

/* Returns false if the command is over, with `status`. */
static bool parse_options(const struct command *self, int argc, char **argv,
			  struct listing *listing, int *status)
{
	struct error err, first = { 0 };
	int letter;

	while ((letter = cli_option(self, argc, argv, "", ps_options, status)) != CLI_END) {
		const struct option *option = ps_options;
		const char *key, *value;

		if (letter == CLI_STOP)
			return false;
		listing->json |= letter == 'j';
		listing->table.shows_denial |= letter == 'd' || letter == 't';
		if (strchr("ajL", letter))
			continue;
		while (option->val != letter)
			option++;
		key = letter == 'q' ? "q" : option->name;
		value = option->has_arg ? optarg : "1";
		VEC_PUSH(&listing->params, xasprintf("%s=%s", key, value));
		if (!*first.text &&
		    (*value ? run_index_check(key, value, &err) : fail(&err, "it is empty")) < 0)
			error_set(&first, 0, "--%s: %s", option->name, err.text);
	}
	if (optind < argc)
		error_set(&first, 0, "unexpected \"%s\"", argv[optind]);
	if (*first.text)
		*status = cli_usage_error(self, "%s", first.text);
	return !*first.text;
}

/* A member who may not read the log gets its own sandboxes' records from the launcher. */
static int reach_log(struct listing *listing, bool *exists, struct error *err)
{
	AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;
	int launcher;

	*exists = log_dir_open(cli_state_dir(), &dir, err) == 0 || err->code != ENOENT;
	if (dir.fd >= 0 || !*exists) {
		listing->watched = log_find_writer(cli_state_dir());
		return 0;
	}
	if (err->code != EACCES || !acting_as_member())
		return -1;
	launcher = client_launcher(cli_state_dir(), err);
	if (launcher < 0)
		return -1;
	listing->watched = client_ask(launcher, BAILIFF__REQUEST__KIND_LIST, NULL, err) == 0;
	return 0;
}

static void add_json(struct listing *listing, const json_t *run)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	json_print(run, out);
	fclose(out);
	text[size - 1] = '\0';
	VEC_PUSH(&listing->rows, xreallocarray(text, size, 1));
}

static void add_run(json_t *run, void *context)
{
	struct listing *listing = context;
	const char *id = json_string_value(json_object_get(run, "sandbox_id")) ?: "";
	json_t *kept = json_object_get(listing->layers, id);

	if (json_is_false(json_object_get(run, "ended")))
		json_object_set_new(run, "watched", json_boolean(listing->watched));
	if (kept) {
		json_object_set(run, "layer", json_object_get(kept, "layer"));
		json_object_del(listing->layers, id);
	}
	if (listing->json)
		add_json(listing, run);
	else
		ps_table_add(&listing->table, run);
}

static int update(struct run_index *index, struct error *err)
{
	uint64_t began = monotonic_ms();
	bool shown = false;
	int result;

	while ((result = run_index_update(index, err)) > 0) {
		shown = isatty(STDERR_FILENO) && monotonic_ms() - began > 1000;
		if (shown)
			fprintf(stderr, "\rindexing: %3d%%", run_index_percent(index));
	}
	progress_end(&(struct progress){ .shown = shown });
	return result;
}

static int find_layers(struct listing *listing, struct error *err)
{
	AUTO(json_decref_auto) json_t *rows = json_array();
	json_t *row;
	size_t place;

	json_decref(listing->layers);
	listing->layers = json_object();
	if (listing->json && ps_layers_add(rows, err) < 0)
		return -1;
	json_array_foreach (rows, place, row)
		json_object_set(listing->layers,
				json_string_value(json_object_get(row, "sandbox_id")), row);
	return 0;
}

static int gather_from(struct listing *listing, const char *path, struct error *err)
{
	AUTO(run_index_free_auto)
	struct run_index *index = run_index_new(&listing->state_dirs, path);
	struct error ignored;

	for (int attempt = 1;; attempt++) {
		strings_clear(&listing->table.cells);
		strings_clear(&listing->rows);
		if (find_layers(listing, &ignored) < 0 && attempt == 1)
			error_print(&ignored);
		if (update(index, err) < 0)
			return -1;
		if (run_index_visit(index, &listing->params,
				    (struct run_visitor){ add_run, listing }, &listing->answer,
				    err) == 0)
			return 0;
		if (err->code != EAGAIN || attempt == ATTEMPT_LIMIT)
			return -1;
	}
}

/* The kept index only saves time, so a full or read-only disk does not stop the listing. */
static int gather(struct listing *listing, bool keep, struct error *err)
{
	AUTO_FREE char *path = NULL;

	if (keep) {
		if (run_index_place(&listing->state_dirs, geteuid(), getegid(), &path, err) == 0 &&
		    gather_from(listing, path, err) == 0)
			return 0;
		if (err->code == EINVAL)
			return -1;
		warn("%s; reading the whole log instead", err->text);
	}
	return gather_from(listing, NULL, err);
}

static void print_json(struct listing *listing)
{
	const char *id;
	json_t *row;

	/* A layer can outlast its run's records. */
	if (!listing->params.count)
		json_object_foreach (listing->layers, id, row)
			add_json(listing, row);
	putchar('[');
	VEC_EACH (text, &listing->rows)
		printf("%s%s", text == listing->rows.items ? "" : ",", *text);
	puts("]");
}

/* Says what the list may lack, and returns the exit status. */
static int print_notes(const struct listing *listing)
{
	json_int_t uncertain = json_integer_value(json_object_get(listing->answer, "uncertain"));
	json_t *problems = json_object_get(listing->answer, "problems"), *problem;
	uint64_t since = 0;
	struct error err;
	size_t place;

	fflush(stdout);
	if (uncertain)
		warn("%lld more run%s might match, but not all of %s records are known; see "
		     "--incomplete",
		     uncertain, plural(uncertain), uncertain == 1 ? "its" : "their");
	VEC_EACH (param, &listing->params)
		if (starts_with(*param, "since="))
			time_parse(*param + strlen("since="), time_now_ns(), &since, &err);
	if (!feed_open)
		log_warn_dropped_since(cli_state_dir(), since);
	json_array_foreach (problems, place, problem)
		warn("runs may be missing: %s",
		     json_string_value(json_object_get(problem, "error")));
	return json_array_size(problems) ? STATUS_TROUBLE : STATUS_YES;
}

int ps_all_main(const struct command *self, int argc, char **argv)
{
	AUTO(listing_clear) struct listing listing = { 0 };
	struct error err;
	bool exists;
	int status;

	if (!parse_options(self, argc, argv, &listing, &status))
		return status;
	strings_add(&listing.state_dirs, cli_state_dir());
	if (reach_log(&listing, &exists, &err) < 0)
		return cli_unreadable_log(self, &err);
	/* A member's index is not kept, since the launcher gives nothing to check it against. */
	if (gather(&listing, exists && !feed_open, &err) < 0)
		return cli_failure(self, &err);
	if (!exists && !json_array_size(json_object_get(listing.answer, "problems")))
		warn("no runs yet: there is no log in %s", cli_state_dir());
	if (listing.json)
		print_json(&listing);
	else
		ps_table_print(&listing.table);
	if (!listing.json && !listing.params.count && ps_layers_print(&err) < 0)
		error_print(&err);
	return print_notes(&listing);
}
