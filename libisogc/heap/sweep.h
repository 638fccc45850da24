/* Going through a span's states: to count objects, and to free the dead ones. */
#ifndef ISOGC_HEAP_SWEEP_H
#define ISOGC_HEAP_SWEEP_H

#include "libisogc/heap/spans.h"

/* The policy, which is the collector's, and the sums. */
typedef struct Sweep {
    /* Whether a dead malloc object of this size, with no flag, might be spared. */
    bool (*may_spare)(size_t bytes);
    /* Decides on one dead object that has a flag or might be spared. Returns its next state. */
    uint8_t (*judge)(struct Sweep *sweep, Address object, size_t bytes, uint8_t state);
    /* Takes over the two sums below, after a span in which objects were kept. */
    void (*count_kept)(struct Sweep *sweep);
    size_t kept_bytes, charged_bytes;
    bool poison;
    bool marks_are_fresh; /* after a global cycle: a marked object was reachable just now */

    size_t freed_objects, freed_bytes;
    size_t lost_bytes;               /* from malloc: freed, or kept for the first time */
    size_t suspect_bytes;            /* left for the next verdict */
    size_t held_objects, held_bytes; /* freed in guard mode, but still pointed to */
} Sweep;

enum { POISON_BYTE = 0xdb };

/* Frees the dead objects of the span that starts at this block, if one does. */
void span_sweep(BlockIndex first, Sweep *sweep);
/* These are for a span that the caller has locked. */
void span_sweep_locked(BlockIndex first, ColourSet dead, Sweep *sweep);
bool span_holds(BlockIndex first, ColourSet colours);

/* Bytes in objects of these colours. It takes no lock, so an object that changes meanwhile may or
 * may not count. */
size_t span_census(BlockIndex first, ColourSet colours);

#endif
