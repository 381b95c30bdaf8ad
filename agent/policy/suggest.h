/* The rule that would allow what was denied, such as "files.read: /etc/foo". */
#pragma once

#include "policy/policy.h"

struct endpoint;

/* Results are the caller's to free. They hold the target's own bytes: show them with text_inert().
 */
char *suggest_path(enum access access, const char *path);
char *suggest_endpoint(const struct endpoint *to);
/* `address` is a Unix socket's path, or "@name". */
char *suggest_unix(const char *address);
