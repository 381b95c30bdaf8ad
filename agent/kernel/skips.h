/* Counts the calls on which the kernel did not run one of the attached programs. */
#pragma once

#include <stdint.h>

#include "base/memory.h"

struct skips;

int skips_open(struct skips **out, struct error *err);
void skips_close(struct skips *skips);
DEFINE_AUTO(struct skips, skips_close)

uint64_t skips_total(const struct skips *skips);
/* Those that no agent has noted yet. */
uint64_t skips_new(const struct skips *skips);
/* The count of noted ones is kept in the kernel, and wraps. */
int skips_note(uint64_t count, struct error *err);
