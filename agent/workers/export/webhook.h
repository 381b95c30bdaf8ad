/* Posts grouped messages, signed as Standard Webhooks 1.0 says: the sink `webhook_sink`. */
#pragma once

#include "workers/export/sink.h"

/*
 * Returns the value of the header webhook-signature: a signature of `content` for each "whsec_"
 * secret in `lines`, which came from `path`. Errors never quote a line.
 */
int webhook_sign(const char *path, const struct strings *lines, const char *content, char **out,
		 struct error *err);
