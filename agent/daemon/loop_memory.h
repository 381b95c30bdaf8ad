#pragma once

/*
 * libevent keeps a few bytes for each descriptor that it has ever watched. On the heap, each would
 * hold a page of an ended sandbox's for good, so this packs them. Call it before any use of
 * libevent.
 */
void loop_memory_pack(void);
