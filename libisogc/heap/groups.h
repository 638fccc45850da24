/* Reading states 64 at a time, as bit sets. Each distinct state in a group costs one vector
 * compare, and most groups have one or two. */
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

/* Takes the first of the remaining states off the set, with all that equal it. */
INLINE uint64_t take_alike(_Atomic uint8_t *group, uint64_t *remaining, uint8_t *state) {
    uint64_t first = *remaining & -*remaining;
    *state = peek(group[__builtin_ctzll(first)]);
    uint64_t alike = (bytes_equal_64((void *)group, *state) & *remaining) | first;
    *remaining &= ~alike;
    return alike;
}

INLINE Address object_of(_Atomic uint8_t *state) {
    return HEAP_BASE + ((Address)state - STATES_BASE) * GRANULE_BYTES;
}

INLINE uint64_t group_select(_Atomic uint8_t *group, ColourSet colours) {
    uint64_t selected = 0;
    for (uint64_t remaining = ~bytes_equal_64((void *)group, STATE_FREE); remaining;) {
        uint8_t state;
        uint64_t alike = take_alike(group, &remaining, &state);
        selected |= colour_in(state, colours) ? alike : 0;
    }
    return selected;
}

#endif
