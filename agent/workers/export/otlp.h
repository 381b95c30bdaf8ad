/* OTLP logs over HTTP: the sink `otlp_sink`. */
#pragma once

#include "workers/export/http.h"
#include "workers/export/sink.h"

/* Interprets the response to a request of `count` records: delivered, refused, or to be retried. */
void otlp_judge(const struct http_response *response, size_t count, struct delivery *out);
