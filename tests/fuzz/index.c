/*
 * Each line is a search's parameter, "?KEY=VALUE", or a record, "LETTER DIGIT TEXT" with no spaces.
 * Whatever they hold, the index takes the records, answers the search, and can forget the runs.
 */
#include "event/fields.h"
#include "reports/index/intake.h"
#include "reports/index/row.h"
#include "reports/index/search.h"

#define LINE_LIMIT 32

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void take_record(struct index_intake *intake, ProtobufCBinaryData line)
{
	static const enum action actions[] = { ACTION_SANDBOX_START, ACTION_SANDBOX_END,
					       ACTION_READ,          ACTION_EXEC,
					       ACTION_CONNECT,       ACTION_RESOLVE,
					       ACTION_REQUEST,       ACTION_LOSS_GAP };
	enum action action = actions[line.data[0] % COUNT(actions)];
	ProtobufCBinaryData text = { line.len - 2, line.data + 2 };
	Bailiff__SandboxStart start = BAILIFF__SANDBOX_START__INIT;
	Bailiff__SandboxEnd end = BAILIFF__SANDBOX_END__INIT;
	Bailiff__Pair pair = BAILIFF__PAIR__INIT, *pairs = &pair;
	Bailiff__Event event = BAILIFF__EVENT__INIT;

	event_set_action(&event, action);
	event.sandbox = event.sandbox_id = (char[]){ (char)('a' + line.data[1] % 4), '\0' };
	event.time = event.count = line.data[1];
	event.target = pair.value = text;
	pair.key = "WORKDIR";
	start.labels = start.vars = &pairs;
	start.command = &text;
	start.n_labels = start.n_vars = start.n_command = 1;
	event.start = action == ACTION_SANDBOX_START ? &start : NULL;
	event.end = action == ACTION_SANDBOX_END ? &end : NULL;
	event.verdict = event_type(&event) < TYPE_SANDBOX ? BAILIFF__VERDICT__DENIED : 0;
	index_intake_record(intake, &event, (struct log_position){ 1, 0 });
}

static void answer(struct db *db, const struct strings *params)
{
	static const struct search_order orders[] = { { "started", "", true }, { 0 } };
	AUTO(search_clear) struct search search = { 0 };
	sqlite3_stmt *rows;
	struct error err;

	if (search_parse(&(struct search_form){ orders, .takes_by = true, .takes_findings = true },
			 params, &search, &err) < 0)
		return;
	search_begin(db, &search);
	rows = search_rows(db, &search, "SELECT id FROM runs r WHERE TRUE", NULL, "");
	while (db_next(db, rows))
		json_decref(run_json(db, column_number(rows, 0), search.target));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static struct db db;
	AUTO(strings_clear) struct strings params = { 0 };
	struct index_intake intake = { .db = &db };
	const uint8_t *end = bytes + size;
	struct error err;

	db_begin(&db, true);
	for (int count = 0; bytes < end && count < LINE_LIMIT; count++) {
		const uint8_t *next = memchr(bytes, '\n', end - bytes) ?: end;

		if (*bytes == '?')
			VEC_PUSH(&params, xmemdup(bytes + 1, next - bytes - 1));
		else if (next - bytes >= 2)
			take_record(&intake,
				    (ProtobufCBinaryData){ next - bytes, (uint8_t *)bytes });
		bytes = next + (next < end);
	}
	index_intake_header(&intake, &(Bailiff__SegmentHeader)BAILIFF__SEGMENT_HEADER__INIT, 2);
	answer(&db, &params);
	run_rows_drop(&db, 0, 2);
	if (db_run_with(&db,
			"SELECT EXISTS (SELECT 1 FROM runs UNION SELECT 1 FROM traits"
			" UNION SELECT 1 FROM firsts UNION SELECT 1 FROM cohorts)",
			NULL) ||
	    db_finish(&db, &err) < 0)
		abort();
	return 0;
}
