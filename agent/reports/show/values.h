/* Sets and gets the values of this folder's JSON. */
#pragma once

#include "base/json_values.h"
#include "event/fields.h"

static inline void put_number(json_t *object, const char *key, uint64_t value)
{
	json_object_set_new(object, key, json_count(value));
}

/* These two leave out an empty value. */
static inline void put_bytes(json_t *object, const char *key, ProtobufCBinaryData value)
{
	if (value.len)
		json_set_bytes(object, key, value.data, value.len);
}

static inline void put_text(json_t *object, const char *key, const char *value)
{
	put_bytes(object, key, field_of(value));
}

static inline void put_time(json_t *object, const char *key, uint64_t time)
{
	json_object_set_new(object, key, json_time(time));
}

/* These two give 0 and "" for a missing key. */
static inline uint64_t get_number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline const char *get_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}
