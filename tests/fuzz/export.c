/* What an exporter reads besides the log: its cursor, its headers and a collector's answer. */
#include <string.h>

#include "log/query/cursor.h"
#include "workers/export/otlp.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const long statuses[] = { 200, 400, 503 };
	AUTO(strings_clear) struct strings headers = { 0 };
	struct cursor cursor;
	struct error err;

	cursor_parse(data, size, &cursor, &err);
	http_parse_headers("headers", (const char *)data, size, &headers, &err);
	VEC_EACH (header, &headers)
		if (strpbrk(*header, "\r\n") || !strchr(*header, ':'))
			abort();
	for (size_t i = 0; i < COUNT(statuses); i++) {
		struct http_response response = { statuses[i], 0, (uint8_t *)data, size, false };
		struct delivery delivery = { 0 };

		otlp_judge(&response, 10, &delivery);
		if (delivery.refused > 10 || (delivery.refused && delivery.retry) ||
		    (statuses[i] == 200 && delivery.retry))
			abort();
	}
	return 0;
}
