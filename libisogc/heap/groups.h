/* Reading states 64 at a time, as bit sets. */
#ifndef ISOGC_HEAP_GROUPS_H
#define ISOGC_HEAP_GROUPS_H

#include "libisogc/heap/colours.h"

enum { GROUP = 64 };

#define GROUP_HEAP_BYTES (GROUP * GRANULE_BYTES)

INLINE Range states_of_span(BlockIndex first) {
    /* A large object has one state, and the pages of the rest have never been touched. */
    Address start = block_address(first);
    size_t blocks = size_classes[peek(block_at(first)->size_class)].blocks;
    return (Range){(Address)state_of(start),
                   (Address)state_of(start + most(blocks * BLOCK_BYTES, GROUP * GRANULE_BYTES))};
}

INLINE Address object_of(_Atomic uint8_t *state) {
    return HEAP_BASE + ((Address)state - STATES_BASE) * GRANULE_BYTES;
}

INLINE uint64_t group_select(_Atomic uint8_t *group, ColourSet colours) {
    return bytes_in_set_64((void *)group, set_table(colours & ~colour_set(STATE_FREE)));
}

#endif
