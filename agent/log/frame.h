/* How a frame is laid out: its length, its one field, and its checksum. */
#pragma once

#include <stdbool.h>

#include "event.pb-c.h"

/* The most that a frame adds to its content. */
#define FRAME_OVERHEAD 16

/*
 * Writes a frame, whose `size` bytes are `message` or else `bytes`, and returns its length. The
 * bytes may lie at `out + FRAME_OVERHEAD`.
 */
size_t frame_put(uint8_t *out, Bailiff__Frame__KindCase kind, const ProtobufCMessage *message,
		 const void *bytes, size_t size);

/* Where the `size` bytes of content are, in the frame that ends at `end`. */
const uint8_t *frame_content(const uint8_t *end, size_t size);

/* These check that a frame has a checksum, and that it is right. Omit the length prefix. */
bool frame_is_summed(const uint8_t *bytes, size_t size);
bool frame_sum_holds(const uint8_t *bytes, size_t size);
