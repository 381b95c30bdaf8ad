/* What an exporter reads besides the log: its cursor, its headers and secrets, and an answer. */
#include <string.h>

#include "log/query/cursor.h"
#include "workers/export/otlp.h"
#include "workers/export/webhook.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const long statuses[] = { 200, 400, 503 };
	AUTO(strings_clear) struct strings headers = { 0 };
	AUTO_FREE char *secret = xmemdup(data, size);
	AUTO_FREE char *signature = NULL;
	struct cursor cursor;
	struct error err;

	webhook_sign("secrets", &(struct strings){ .items = &secret, .count = 1 }, "", &signature,
		     &err);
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
