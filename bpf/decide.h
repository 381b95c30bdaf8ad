/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The decision. The kernel runs this code, and so do `why` and the tests, natively.
 * Whoever includes it defines table_cell(). A cell that is missing denies.
 */
#pragma once

#include "table.h"

#define DECIDE static inline __attribute__((always_inline, unused))

/* State 0 is the root cell, never a state: it stands for a table that could not be read. */
#define STATE_BROKEN 0

static const union cell *table_cell(void *table, __u32 index);

DECIDE __u32 decide_start(void *table, int sockets)
{
	const union cell *cell = table_cell(table, 0);

	if (!cell)
		return STATE_BROKEN;
	return sockets ? cell->root.sockets : cell->root.paths;
}

DECIDE __u32 decide_step(void *table, __u32 state, __u8 byte)
{
	const union cell *cell;

	if (state == STATE_BROKEN)
		return STATE_BROKEN;
	cell = table_cell(table, state + 1 + byte);
	if (cell && cell->move.owner == state)
		return cell->move.next;
	cell = table_cell(table, state);
	return cell ? cell->head.fallback : STATE_BROKEN;
}

/* `access` is 0 for a socket key. */
DECIDE struct ruling decide_ruling(void *table, __u32 state, __u32 access)
{
	const union cell *cell = state == STATE_BROKEN ? 0 : table_cell(table, state);

	if (cell)
		cell = table_cell(table, (cell->head.outcome & ~HEAD_MARK) + access);
	if (!cell)
		return (struct ruling){ .rule = RULE_CANNOT_JUDGE };
	return cell->ruling;
}

/* Where a packet goes. IPv4 addresses are held IPv4-mapped; everything is in network order. */
struct endpoint {
	__u32 address[4];
	__u16 port;
	__u8 protocol; /* enum key_protocol */
	__u8 padding;
};

_Static_assert(sizeof(struct endpoint) == 20, "endpoints are shared with the kernel");

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define NETWORK32(constant) __builtin_bswap32(constant)
#else
#define NETWORK32(constant) (constant)
#endif

#define ENDPOINT_KEY_SIZE 20

DECIDE int endpoint_is_ipv4(const struct endpoint *to)
{
	return (to->address[0] | to->address[1] | (to->address[2] ^ NETWORK32(0xffff))) == 0;
}

DECIDE int endpoint_is_unspecified(const struct endpoint *to)
{
	return !to->address[3] &&
	       (endpoint_is_ipv4(to) || !(to->address[0] | to->address[1] | to->address[2]));
}

/* The kernel sends to loopback when asked for 0.0.0.0 or ::. */
DECIDE void endpoint_settle(struct endpoint *to)
{
	if (endpoint_is_unspecified(to))
		to->address[3] = endpoint_is_ipv4(to) ? NETWORK32(0x7f000001) : NETWORK32(1);
}

/* Fills `key` and returns its length. */
DECIDE __u32 endpoint_key(const struct endpoint *to, __u8 key[ENDPOINT_KEY_SIZE])
{
	key[1] = to->protocol;
	if (endpoint_is_ipv4(to)) {
		key[0] = KEY_IPV4;
		__builtin_memcpy(key + 2, &to->address[3], 4);
		__builtin_memcpy(key + 6, &to->port, 2);
		return 8;
	}
	key[0] = KEY_IPV6;
	__builtin_memcpy(key + 2, to->address, 16);
	__builtin_memcpy(key + 18, &to->port, 2);
	return ENDPOINT_KEY_SIZE;
}
