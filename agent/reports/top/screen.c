/* Puts the page on a terminal through ncurses, and takes the keys. */
#include <string.h>
#include <sys/param.h>

#define NCURSES_NOMACROS
#include <curses.h>

#include "base/clock.h"
#include "base/text.h"
#include "reports/top/view.h"

#define SAMPLE_MS 1000
#define REDRAW_MS 100
#define ESCAPE_DELAY_MS 50
#define ESCAPE 27
#define DELETE 127
#define PAGE_ROWS 10

static const struct {
	attr_t attributes;
	short colour; /* or 0 */
} styles[STYLE_COUNT] = {
	[STYLE_FAINT] = { A_DIM, 0 },
	[STYLE_HEADING] = { A_BOLD, COLOR_CYAN },
	[STYLE_SELECTED] = { A_REVERSE, 0 },
	[STYLE_DENIED] = { A_NORMAL, COLOR_RED },
	[STYLE_WARNING] = { A_NORMAL, COLOR_YELLOW },
	[STYLE_ALARM] = { A_BOLD | A_REVERSE, COLOR_RED },
};

static void paint(WINDOW *window, const struct view *view, const struct board *board, bool colour)
{
	AUTO(page_clear) struct page page = { .width = getmaxx(window) };
	int height = getmaxy(window);

	view_draw(view, board, MAX(height, 1), &page);
	werase(window);
	for (int y = 0; y < MIN(height, (int)page.lines.count); y++) {
		const struct line *line = &page.lines.items[y];
		AUTO_FREE char *text = xasprintf("%s%*s", line->text, page.width - line->width, "");

		wattr_set(window, styles[line->style].attributes,
			  colour && styles[line->style].colour ? (short)line->style : 0, NULL);
		mvwaddstr(window, y, 0, text);
	}
	wrefresh(window);
}

static void move_selection(struct view *view, const struct board *board, long steps)
{
	struct rows rows = view_rows(view, board);
	long index = MIN((long)view_selection(view, &rows) + steps, (long)rows.count - 1);

	snprintf(view->selected, sizeof(view->selected), "%s",
		 rows.count ? rows.items[MAX(index, 0)]->id : "");
	free(rows.items);
}

static void edit_filter(struct view *view, int key)
{
	size_t length = strlen(view->filter);

	if (key == '\n' || key == KEY_ENTER) {
		view->typing = false;
	} else if (key == KEY_BACKSPACE || key == DELETE || key == '\b') {
		while (length && (view->filter[--length] & 0xc0) == 0x80)
			;
		view->filter[length] = '\0';
	} else if (key >= ' ' && key <= UINT8_MAX && length + 1 < sizeof(view->filter)) {
		view->filter[length] = (char)key;
		view->filter[length + 1] = '\0';
	}
}

/* Handles a key. Returns false if the user quits. */
static bool take_key(struct view *view, const struct board *board, int key)
{
	if (key == ESCAPE)
		*view = (struct view){ .order = view->order, .reversed = view->reversed };
	else if (view->typing)
		edit_filter(view, key);
	else if (key == 'j' || key == KEY_DOWN || key == KEY_NPAGE)
		move_selection(view, board, key == KEY_NPAGE ? PAGE_ROWS : 1);
	else if (key == 'k' || key == KEY_UP || key == KEY_PPAGE)
		move_selection(view, board, key == KEY_PPAGE ? -PAGE_ROWS : -1);
	else if (key == 's')
		view->order = (view->order + 1) % ORDER_COUNT;
	else if (key == 'r')
		view->reversed = !view->reversed;
	else if (key == '/')
		view->typing = true;
	else if (key == 'q')
		return false;
	return true;
}

static void show(WINDOW *window, struct view *view, struct board *board, bool colour)
{
	struct pollfd keys = { .fd = STDIN_FILENO, .events = POLLIN };
	uint64_t sampled_ms = 0;

	while (!(keys.revents & ~POLLIN)) {
		bool caught_up = board_refresh(board);

		for (int key; (key = wgetch(window)) != ERR;)
			if (!take_key(view, board, key))
				return;
		if (monotonic_ms() - sampled_ms >= SAMPLE_MS) {
			board_sample(board);
			sampled_ms = monotonic_ms();
		}
		paint(window, view, board, colour);
		if (caught_up && poll(&keys, 1, REDRAW_MS) == 0)
			follower_wait(board->host_status.follower, &keys);
	}
}

int view_run(struct view *view, struct board *board, struct error *err)
{
	bool colour = text_colour(stdout);
	SCREEN *screen;
	WINDOW *window;

	screen = newterm(NULL, stdout, stdin);
	if (!screen)
		return fail(err,
			    "this kind of terminal is unknown; set TERM=xterm, or pipe the output "
			    "for one snapshot");
	window = newwin(0, 0, 0, 0);
	if (!window)
		abort();
	colour = colour && start_color() == OK && use_default_colors() == OK;
	for (int style = 1; colour && style < STYLE_COUNT; style++)
		init_pair((short)style, styles[style].colour, -1);
	cbreak();
	noecho();
	curs_set(0);
	keypad(window, TRUE);
	nodelay(window, TRUE);
	set_escdelay(ESCAPE_DELAY_MS);
	show(window, view, board, colour);
	endwin();
	delscreen(screen);
	return 0;
}
