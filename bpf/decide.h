/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The decision. The kernel runs this code, and so do `why` and the tests, natively.
 * Whoever includes it defines table_cell(). A cell that is missing denies.
 */
#pragma once

#include "endpoint.h"
#include "table.h"

/* State 0 is the root cell, never a state: it stands for a table that could not be read. */
#define STATE_BROKEN 0

static const union cell *table_cell(void *table, __u32 index);

DECIDE __u64 decide_start(void *table, int sockets)
{
	const union cell *cell = table_cell(table, 0);

	if (!cell)
		return STATE_BROKEN;
	return sockets ? cell->root.sockets : cell->root.paths;
}

DECIDE __u64 decide_step(void *table, __u64 state, __u8 byte)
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
DECIDE struct ruling decide_ruling(void *table, __u64 state, __u32 access)
{
	const union cell *cell = state == STATE_BROKEN ? 0 : table_cell(table, state);

	if (cell)
		cell = table_cell(table, (cell->head.outcome & ~HEAD_MARK) + access);
	if (!cell)
		return (struct ruling){ .rule = RULE_CANNOT_JUDGE };
	return cell->ruling;
}
