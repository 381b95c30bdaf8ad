/* OTLP logs over HTTP: the sink `otlp_sink`. */
#pragma once

#include "workers/export/http.h"
#include "workers/export/sink.h"

/* What the protocol makes of a response to a request that held `count` records. */
void otlp_judge(const struct http_response *response, size_t count, struct delivery *out);
