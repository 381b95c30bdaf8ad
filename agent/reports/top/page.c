#include "reports/top/page.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>

#include "base/text.h"

#define LEVELS 8

static bool has_unicode(void)
{
	return wcwidth(0x2581) == 1;
}

void page_clear(struct page *page)
{
	VEC_EACH (line, &page->lines)
		free(line->text);
	free(TAKE(page->lines.items));
	page->lines.count = page->lines.capacity = 0;
}

void page_line(struct page *page, enum style style)
{
	VEC_PUSH(&page->lines, (struct line){ xstrdup(""), style, 0 });
}

/*
 * Returns the width of the character at `at`, which may be 0 or -1, and sets its length in bytes.
 */
static int measure(const char *at, size_t *length)
{
	uint32_t character = 0;

	*length = MAX(utf8_decode(at, strnlen(at, 4), &character), 1);
	return character_is_active(character) ? -1 : wcwidth((wchar_t)character);
}

/* Escapes what has no column of its own, such as a combining mark, so that columns stay true. */
static char *measurable(const char *text, int *width)
{
	char *result = xcalloc(strlen(text) + 1, 4), *out = result;
	size_t length;

	for (*width = 0; *text; text += length) {
		int columns = measure(text, &length);

		if (columns > 0) {
			out = mempcpy(out, text, length);
		} else {
			length = 1;
			columns = sprintf(out, "\\x%02x", (unsigned char)*text);
			out += columns;
		}
		*width += columns;
	}
	return result;
}

/* Appends as much of a text from measurable() as fits in `room`. Returns the columns used. */
static int append(struct page *page, const char *text, int room)
{
	struct line *line = &page->lines.items[page->lines.count - 1];
	size_t size = 0, length;
	int used = 0, columns;

	room = MIN(room, page->width - line->width);
	while (text[size] && used + (columns = measure(text + size, &length)) <= room) {
		used += columns;
		size += length;
	}
	free(TAKE_AS(line->text, xasprintf("%s%.*s", line->text, (int)size, text)));
	line->width += used;
	return used;
}

static void pad(struct page *page, int columns)
{
	AUTO_FREE char *spaces = xasprintf("%*s", MAX(columns, 0), "");

	append(page, spaces, columns);
}

static __attribute__((format(printf, 1, 0))) char *prepare(const char *format, va_list args,
							   int *width)
{
	AUTO_FREE char *text = NULL;

	if (vasprintf(&text, format, args) < 0)
		abort();
	return measurable(text, width);
}

void page_text(struct page *page, const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list args;
	int width;

	va_start(args, format);
	text = prepare(format, args, &width);
	va_end(args);
	append(page, text, width);
}

void page_cell(struct page *page, int width, enum fit fit, const char *format, ...)
{
	const char *cut = has_unicode() ? "\xe2\x80\xa6" : "~", *from;
	AUTO_FREE char *text = NULL;
	int needed, used = 0;
	size_t length;
	va_list args;

	va_start(args, format);
	from = text = prepare(format, args, &needed);
	va_end(args);
	if (needed <= width) {
		used = fit == FIT_RIGHT ? width - needed : 0;
		pad(page, used);
		used += append(page, text, needed);
	} else if (fit == FIT_TAIL) {
		for (; *from && needed >= width; from += length)
			needed -= measure(from, &length);
		used = append(page, cut, 1);
		used += append(page, from, needed);
	} else {
		used = append(page, text, width - 1);
		used += append(page, cut, 1);
	}
	pad(page, width + 1 - used);
}

void page_sparkline(struct page *page, const uint64_t *values, int count)
{
	uint64_t highest = 1;

	for (int i = 0; i < count; i++)
		highest = MAX(highest, values[i]);
	for (int i = 0; i < count; i++) {
		int level = (int)(values[i] * (LEVELS - 1) / highest);
		const char bar[] = { '\xe2', '\x96', (char)(0x81 + level), 0 };
		const char plain[] = { "_.:-=+*#"[level], 0 };

		append(page, !values[i] ? " " : has_unicode() ? bar : plain, 1);
	}
	pad(page, 1);
}
