/* JSON that carries bytes which a workload chose. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/memory.h"

/* Defines json_decref_auto, for use with AUTO(). */
DEFINE_AUTO(json_t, json_decref)

/* A new string, with U+FFFD for each byte that is not UTF-8. */
json_t *json_text(const void *bytes, size_t size);
json_t *json_base64(const void *bytes, size_t size);
/* Sets `key` to json_text(), and KEY_base64 too when that loses bytes. */
void json_set_bytes(json_t *object, const char *key, const void *bytes, size_t size);
/* One line with its newline, inert on a terminal: active characters come out as \u escapes. */
void json_print(const json_t *value, FILE *out);
/* What json_print() would print. The caller frees it. */
char *json_line(const json_t *value) NEVER_NULL;
