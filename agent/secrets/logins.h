/* Finds passwords that have no telltale name: those before an "@", and those in SQL. */
#pragma once

#include "secrets/text.h"

/* These are called for a name that is followed by "://", by ":", and by anything. */
void scan_url(struct secret_scan *scan, struct span scheme);
void scan_bare_login(struct secret_scan *scan, struct span user);
void scan_sql(struct secret_scan *scan, struct span word);
