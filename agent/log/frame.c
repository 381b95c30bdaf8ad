#include "log/frame.h"

#include <endian.h>
#include <string.h>
#include <zlib.h>

#define CHECKSUM_TAG "\xfd\x01" /* the protobuf tag of field 31, a fixed32 */
#define TAG_SIZE (sizeof(CHECKSUM_TAG) - 1)
#define CHECKSUM_SIZE (TAG_SIZE + sizeof(uint32_t))

static size_t put_varint(uint8_t *out, size_t value)
{
	size_t used = 0;

	for (; value >= 0x80; value >>= 7)
		out[used++] = value | 0x80;
	out[used++] = value;
	return used;
}

static void put_checksum(const uint8_t *bytes, size_t size, uint8_t out[CHECKSUM_SIZE])
{
	uint32_t sum = htole32(crc32_z(0, bytes, size));

	memcpy(mempcpy(out, CHECKSUM_TAG, TAG_SIZE), &sum, sizeof(sum));
}

size_t frame_put(uint8_t *out, Bailiff__Frame__KindCase kind, const ProtobufCMessage *message,
		 const void *bytes, size_t size)
{
	uint8_t field[FRAME_OVERHEAD], *start, *content;
	size_t used = put_varint(field, kind << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);

	used += put_varint(field + used, size);
	start = out + put_varint(out, used + size + CHECKSUM_SIZE);
	content = mempcpy(start, field, used);
	if (message)
		protobuf_c_message_pack(message, content);
	else
		memmove(content, bytes, size);
	put_checksum(start, used + size, content + size);
	return content + size + CHECKSUM_SIZE - out;
}

const uint8_t *frame_content(const uint8_t *end, size_t size)
{
	return end - CHECKSUM_SIZE - size;
}

bool frame_is_summed(const uint8_t *bytes, size_t size)
{
	return size > CHECKSUM_SIZE &&
	       memcmp(bytes + size - CHECKSUM_SIZE, CHECKSUM_TAG, TAG_SIZE) == 0;
}

bool frame_sum_holds(const uint8_t *bytes, size_t size)
{
	uint8_t expected[CHECKSUM_SIZE];

	if (size <= CHECKSUM_SIZE)
		return false;
	put_checksum(bytes, size - CHECKSUM_SIZE, expected);
	return memcmp(expected, bytes + size - CHECKSUM_SIZE, CHECKSUM_SIZE) == 0;
}
