/* A segment, through all that follows a log: the exporters' encodings, and the page of `top`. */
#include <fcntl.h>
#include <locale.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "reports/top/view.h"
#include "workers/export/gather.h"
#include "workers/export/slack.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char state[] = "/tmp/bailiff-fuzz-XXXXXX";
static char *folder, *segment;

static void remove_log(void)
{
	unlink(segment);
	rmdir(folder);
	rmdir(state);
}

static void write_log(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = -1;

	if (!folder) {
		if (!mkdtemp(state))
			abort();
		folder = xasprintf("%s/log", state);
		segment = xasprintf("%s/0000000001.log", folder);
		mkdir(folder, 0700);
		atexit(remove_log);
		setlocale(LC_CTYPE, "C.UTF-8");
	}
	fd = open(segment, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	if (write_all(fd, data, size) < 0)
		abort();
}

static void encode(const struct sink_type *type, bool ocsf)
{
	struct exporter_settings settings = { .name = "out", .ocsf = ocsf };
	AUTO(gatherer_clear)
	struct gatherer gatherer = { .settings = &settings, .type = type, .limit = BATCH_RECORDS };
	struct error err;

	if (gatherer_resume(&gatherer, state, &(struct cursor){ 0 }, &err) == 0)
		gatherer_fill(&gatherer, &err);
	if (type != &otlp_sink && gatherer.batch.size &&
	    memchr(gatherer.batch.bytes, '\033', gatherer.batch.size))
		abort();
}

/* Whatever the log holds, a message keeps to Slack's limits and its text has no markup. */
static void group_for_slack(void)
{
	struct exporter_settings settings = { .name = "out", .kind = SINK_WEBHOOK };
	AUTO(gatherer_clear) struct gatherer gatherer = { .settings = &settings };
	struct message_origin origin = { gatherer.ahead.log_id, gatherer.ahead.host, "http://a" };
	AUTO(json_decref_auto) json_t *message = NULL;
	AUTO(json_decref_auto) json_t *slack = NULL;
	struct error err;
	json_t *block;
	size_t i;

	if (gatherer_resume(&gatherer, state, &(struct cursor){ 0 }, &err) == 0)
		gatherer_fill(&gatherer, &err);
	message = webhook_message_json(&gatherer.batch.message, &origin, false);
	slack = slack_json(message);
	if (!message || !slack)
		abort();
	json_array_foreach (json_object_get(slack, "blocks"), i, block) {
		const char *text =
			json_string_value(json_object_get(json_object_get(block, "text"), "text"));

		if (i >= 50 || (text && (strlen(text) > 3000 || strpbrk(text, "<>&@\033"))))
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(page_clear) struct page page = { .width = 1 + (int)(size % 200) };
	AUTO(board_clear) struct board board;
	struct view view = { .order = size % ORDER_COUNT };

	write_log(data, size);
	encode(&otlp_sink, false);
	encode(&file_sink, true);
	encode(&journald_sink, false);
	group_for_slack();
	board_init(&board, state);
	board_refresh(&board);
	view_draw(&view, &board, (int)(size % 31), &page);
	VEC_EACH (line, &page.lines)
		if (line->width > page.width || strpbrk(line->text, "\033\n\r\a"))
			abort();
	json_decref(view_json(&view, &board));
	return 0;
}
