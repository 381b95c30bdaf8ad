/*
 * Carries what another build's pinned maps hold over to this build's. A map of the same shape is
 * simply used by both. Any other is copied, field by field.
 */
#pragma once

#include "base/memory.h"

struct bpf_object;
struct old_maps;

/*
 * Pairs the pinned maps with those of `object`, which is not loaded yet. Fails if one holds state
 * that this build has no use for.
 */
int old_maps_open(struct bpf_object *object, struct old_maps **out, struct error *err);
void old_maps_close(struct old_maps *maps);
DEFINE_AUTO(struct old_maps, old_maps_close)

/* Makes the first copy. Call it once `object` is loaded, and before its programs are attached. */
int old_maps_copy(struct old_maps *maps, struct error *err);
/* Call it while both sets of programs are attached, to copy what has changed in between. */
int old_maps_catch_up(struct old_maps *maps, struct error *err);
/* Whether events that wait in the old ring buffer will never be read. */
bool old_maps_strand_events(const struct old_maps *maps);
/* Removes the pins of the maps and programs that `object` does not have. */
int old_maps_unpin(const struct old_maps *maps, struct error *err);
