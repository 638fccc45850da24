/* A stack of words that grows in the arena, where the marker does not look. */
#ifndef ISOGC_COLLECT_PILE_H
#define ISOGC_COLLECT_PILE_H

#include "libisogc/os/memory.h"
#include "libisogc/os/system.h"

#define MOST_PILE_BYTES (4 * GIB)

/* All zero is an empty pile. */
typedef struct {
    Region region;
    size_t count;
} Pile;

INLINE Address *pile_words(const Pile *pile) {
    return (Address *)pile->region.start;
}

/* A word that was dropped would cost a live object, so running out of memory is fatal. */
INLINE void pile_push(Pile *pile, Address word) {
    if (unlikely((Address)(pile_words(pile) + pile->count) == pile->region.mapped_end)) {
        if (!pile->region.start)
            pile->region = arena_region(MOST_PILE_BYTES);
        if (pile->count * sizeof word >= MOST_PILE_BYTES ||
            !region_reach(&pile->region, pile->region.mapped_end + 64 * KIB))
            die("out of memory for the collector's own work");
    }
    pile_words(pile)[pile->count++] = word;
}

INLINE Address pile_pop(Pile *pile) {
    return pile_words(pile)[--pile->count];
}

#endif
