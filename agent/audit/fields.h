/* Between C strings and the `bytes` fields of records. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <string.h>

#include "base/memory.h"

/* Points at `text`. */
static inline ProtobufCBinaryData field_of(const char *text)
{
	return (ProtobufCBinaryData){ strlen(text), (uint8_t *)text };
}

/* A new array that points at the strings. */
static inline ProtobufCBinaryData *fields_of(const struct strings *list)
{
	ProtobufCBinaryData *fields = xcalloc(list->count, sizeof(*fields));

	for (size_t i = 0; i < list->count; i++)
		fields[i] = field_of(list->items[i]);
	return fields;
}

/* A new string. */
static inline char *field_text(ProtobufCBinaryData field)
{
	return xmemdup(field.data, field.len);
}
