/* Passwords that no name gives away: those before an "@", and those in SQL. */
#pragma once

#include "secrets/text.h"

/* Each looks at what follows a name: "://", a ":", and anything. */
void scan_url(struct secret_scan *scan, struct span scheme);
void scan_bare_login(struct secret_scan *scan, struct span user);
void scan_sql(struct secret_scan *scan, struct span word);
