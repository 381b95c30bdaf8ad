/* Finds secrets in the arguments of one command line, in one pass over each. */
#pragma once

#include "secrets/text.h"

void secret_scan_argument(struct secret_scan *scan, const char *text, bool last);
