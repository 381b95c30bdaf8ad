/* The timeline: a strip for each kind of record, each to its own scale. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "reports/evidence/render.h"

#define WIDTH 900
#define LEFT 96
#define RIGHT 116
#define PLOT (WIDTH - LEFT - RIGHT)
#define STRIP 44
#define BAR 32
#define AXIS 24
#define TICKS 4
#define DAY (86400 * NS_PER_SECOND)

char *number_format(uint64_t number, char text[NUMBER_SIZE])
{
	char digits[NUMBER_SIZE], *out = text;
	int count = sprintf(digits, "%" PRIu64, number);

	for (int i = 0; i < count; i++) {
		if (i && (count - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	*out = '\0';
	return text;
}

static uint64_t peak_of(const uint64_t *buckets)
{
	uint64_t peak = 0;

	for (size_t i = 0; i < BUCKET_COUNT; i++)
		peak = buckets[i] > peak ? buckets[i] : peak;
	return peak;
}

/* The allowed and denied strips are always shown, and the others only if they have data. */
static bool is_shown(const struct timeline *timeline, int series)
{
	return series <= SERIES_DENIED || peak_of(timeline->buckets[series]);
}

static void write_strip(const uint64_t *buckets, int series, unsigned used, unsigned base,
			FILE *out)
{
	static const char *const names[] = { "allowed", "denied", "would-deny", "probes", "lost" };
	uint64_t peak = peak_of(buckets);
	char number[NUMBER_SIZE];

	fprintf(out, "<text x=\"0\" y=\"%u\">%s</text><path d=\"M%d %u.5h%d\"/>", base - 4,
		names[series], LEFT, base, PLOT);
	fprintf(out, "<text class=\"dim\" x=\"%d\" y=\"%u\">%s%s</text><g class=\"%s\">",
		WIDTH - RIGHT + 10, base - 4, peak ? "peak " : "none",
		peak ? number_format(peak, number) : "", names[series]);
	for (unsigned i = 0; i < used && peak; i++) {
		/* A single denial must still show beside thousands. */
		unsigned height = 2 + (unsigned)((unsigned __int128)buckets[i] * (BAR - 2) / peak);

		if (buckets[i])
			fprintf(out, "<rect x=\"%u\" y=\"%u\" width=\"%u\" height=\"%u\"/>",
				LEFT + i * PLOT / used, base - height, PLOT / used - 1, height);
	}
	fputs("</g>\n", out);
}

static void write_axis(const struct timeline *timeline, uint64_t span, unsigned base, FILE *out)
{
	for (unsigned i = 0; i <= TICKS; i++) {
		char time[TIME_TEXT_SIZE];

		time_format(timeline->first + span / TICKS * i, span < 20 * NS_PER_SECOND ? 2 : 0,
			    time);
		time[strlen(time) - 1] = '\0';
		*strchr(time, 'T') = ' ';
		fprintf(out,
			"<text class=\"dim\" text-anchor=\"middle\" x=\"%u\" y=\"%u\">%s</text>",
			LEFT + i * PLOT / TICKS, base, span < DAY ? strchr(time, ' ') + 1 : time);
	}
}

void chart_write(const struct timeline *timeline, FILE *out)
{
	unsigned used =
		timeline->width ? (timeline->last - timeline->first) / timeline->width + 1 : 1;
	unsigned strips = 0, base = 0;

	for (int series = 0; series < SERIES_COUNT; series++)
		strips += is_shown(timeline, series);
	fprintf(out,
		"<svg viewBox=\"0 0 %d %u\" role=\"img\" aria-label=\"Operations over time\">\n",
		WIDTH, strips * STRIP + AXIS);
	for (int series = 0; series < SERIES_COUNT; series++)
		if (is_shown(timeline, series))
			write_strip(timeline->buckets[series], series, used, base += STRIP, out);
	write_axis(timeline, used * timeline->width, base + AXIS - 5, out);
	fputs("</svg>\n", out);
}
