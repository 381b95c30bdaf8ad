#include "reports/show/lines.h"

#include <inttypes.h>
#include <stdarg.h>
#include <sys/param.h>

#include "base/text.h"
#include "reports/show/values.h"

#define ELLIPSIS "..."
/* No earlier character takes two columns. Taking all later ones to do so needs no locale. */
#define FIRST_WIDE 0x1100

static char *escaped(const json_t *text, const json_t *exact)
{
	const char *encoded = json_string_value(exact);
	size_t length = json_string_length(exact), size = length / 4 * 3;
	AUTO_FREE char *bytes = xcalloc(size + 1, 1);

	for (size_t i = length; size && encoded[i - 1] == '='; i--)
		size--;
	if (encoded && base64_decode(encoded, length, bytes, size))
		return text_escape(bytes, size);
	return text_escape(json_string_value(text) ?: "", json_string_length(text));
}

static const json_t *exact_of(const json_t *object, const char *key)
{
	AUTO_FREE char *name = xasprintf("%s_base64", key);

	return json_object_get(object, name);
}

char *escaped_value(const json_t *object, const char *key)
{
	return escaped(json_object_get(object, key), exact_of(object, key));
}

char *escaped_words(const json_t *object, const char *key, size_t first)
{
	const json_t *words = json_object_get(object, key), *exact = exact_of(object, key);
	char *text = xstrdup("");

	for (size_t i = first; i < json_array_size(words); i++) {
		AUTO_FREE char *word = escaped(json_array_get(words, i), json_array_get(exact, i));
		const char *quote = !*word || strchr(word, ' ') ? "'" : "";

		text_append(&text, "%s%s%s%s", i > first ? " " : "", quote, word, quote);
	}
	return text;
}

char *times_text(uint64_t count)
{
	return count > 1 ? xasprintf(" (%" PRIu64 " times)", count) : xstrdup("");
}

static char *format_text(const char *format, va_list arguments)
{
	char *text;

	if (vasprintf(&text, format, arguments) < 0)
		abort();
	return text;
}

void text_append(char **text, const char *format, ...)
{
	AUTO_FREE char *before = *text, *more = NULL;
	va_list arguments;

	va_start(arguments, format);
	more = format_text(format, arguments);
	va_end(arguments);
	*text = xasprintf("%s%s", before ?: "", more);
}

/* Passes over as much of the text as fits in `*columns`, and takes its width off that. */
static const char *advance(const char *text, size_t *columns)
{
	for (const char *end = text + strlen(text); text < end;) {
		uint32_t character = 0;
		size_t size = utf8_decode(text, end - text, &character) ?: 1;
		size_t width = character < FIRST_WIDE ? 1 : 2;

		if (width > *columns)
			break;
		*columns -= width;
		text += size;
	}
	return text;
}

static size_t width_of(const char *text)
{
	size_t left = SIZE_MAX;

	advance(text, &left);
	return SIZE_MAX - left;
}

static size_t widest(const struct printer *printer)
{
	return printer->screen.columns * (1 + printer->wraps);
}

bool line_fits(const struct printer *printer, const char *text)
{
	return !printer->screen.columns || width_of(text) <= widest(printer);
}

static char *shorten(const char *text, size_t columns)
{
	size_t room = columns - strlen(ELLIPSIS), head = room * 3 / 5;
	/* One more than needed, in case the cut falls within a wide character. */
	size_t dropped = width_of(text) - (room - head) + 1;

	return xasprintf("%.*s" ELLIPSIS "%s", (int)(advance(text, &head) - text), text,
			 advance(text, &dropped));
}

void print_line(struct printer *printer, const char *style, const char *format, ...)
{
	size_t columns = printer->screen.columns;
	bool styled = printer->screen.colour && *style;
	AUTO_FREE char *text = NULL, *shorter = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = format_text(format, arguments);
	va_end(arguments);
	if (!line_fits(printer, text)) {
		shorter = shorten(text, widest(printer));
		printer->cut = true;
	}
	printer->lines += columns && *text ? howmany(width_of(shorter ?: text), columns) : 1;
	if (printer->out)
		fprintf(printer->out, "%s%s%s\n", styled ? style : "", shorter ?: text,
			styled ? "\033[0m" : "");
}
