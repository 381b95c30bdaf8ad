/*
 * A trait is something that a record shows about its run: a program that it started, a host that it
 * tried, or a target that it was denied. So that runs can be compared, a path becomes a pattern
 * without the parts that differ in each run, such as the working directory and temporary names.
 */
#pragma once

#include "event.pb-c.h"
#include "reports/index/tables.h"

#define TRAITS_PER_RECORD 5

/* It points into the record. */
struct trait {
	enum trait_kind kind;
	ProtobufCBinaryData value;
};

/* Returns how many the record has. */
size_t traits_of_record(const Bailiff__Event *event, struct trait out[TRAITS_PER_RECORD]);
/* For a kind that is compared. The caller frees it. */
char *trait_pattern(const struct trait *trait, const Bailiff__Event *event,
		    const Bailiff__SandboxStart *start);
/* What tells apart the traits that have one pattern: the action, and whether that was refused. */
char *trait_manner(const Bailiff__Event *event);
/* The part that a pattern shares with its neighbours: its top directories, or its domain. */
ProtobufCBinaryData trait_family(enum trait_kind kind, const char *pattern);
