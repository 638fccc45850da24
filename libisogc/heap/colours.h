/* An object's state: one byte, at its first granule. Every other granule's is zero.
 *
 * The low five bits are a colour. Most colours mean nothing for good: a cycle changes what they
 * stand for, so that starting one, and condemning every unmarked object, touch no object.
 *
 *      allocated          marked            a global cycle starts
 *   ------------> young ---------> marked --------------------------> stale
 *                   |                ^ ^------------ marked -----------/ |
 *                   | a verdict      | marked                            | a verdict
 *                   v                |                                   |
 *                 suspect <----------+-----------------------------------/
 *                   | a verdict (at once, unless it came from malloc)
 *                   v
 *                  dead --- swept ---> free, or lost if it is kept
 *
 * Marks outlive their cycle. A marked object is what Iso calls public, and a private-scope cycle
 * is one that starts without making the marks stale. Young, stale, suspect and lost objects are
 * *white*: a pointer to one marks it.
 *
 * A thread stores a state only in a slot that it holds: one from its cache, or one that it frees.
 * Markers use compare-and-swap, so they never overwrite such a store. */
#ifndef ISOGC_HEAP_COLOURS_H
#define ISOGC_HEAP_COLOURS_H

#include "libisogc/heap/layout.h"

enum {
    STATE_FREE,            /* the span's, or in its owner's run */
    STATE_CACHED,          /* listed in a thread's cache */
    COLOUR_LOST,           /* unreachable but kept; not a root */
    COLOUR_ROOT,           /* never swept, and scanned like a marked object */
    COLOUR_REQUEST,        /* the same to cycles; its thread collects it alone */
    COLOUR_REQUEST_MARKED, /* reached by that thread's collection */
    FIRST_ROTATING_COLOUR = 8,
    COLOUR_BITS = 0x1f,

    FLAG_KEPT = 0x20,    /* it has been lost and kept, so is never reclaimed */
    FLAG_SAMPLED = 0x40, /* it stands for its allocation site */
    FLAG_FREED = 0x80,   /* freed in guard mode: reclaimed once unreachable; with FLAG_KEPT, not yet
                            reported */
};

typedef uint32_t ColourSet;

INLINE ColourSet colour_set(unsigned colour) {
    return (ColourSet)1 << colour;
}

INLINE bool colour_in(uint8_t state, ColourSet set) {
    return set >> (state & COLOUR_BITS) & 1;
}

INLINE uint8_t recoloured(uint8_t state, uint8_t colour) {
    return (uint8_t)((state & ~COLOUR_BITS) | colour);
}

/* Written by the thread that drives the cycle, while no marker is at work. */
typedef struct {
    _Atomic uint8_t young; /* what allocation gives */
    _Atomic uint8_t marked;
    _Atomic ColourSet white[KINDS];
    _Atomic ColourSet dead[KINDS];
    _Atomic ColourSet black;      /* marked, or scanned as if it were */
    _Atomic ColourSet candidates; /* the white objects that are older than the cycle */
    _Atomic ColourSet suspect;    /* of KIND_MALLOC: found unreachable once */
    _Atomic bool plain[256];      /* by state: free needs only to put the slot in a cache */
} Palette;

extern HIDDEN Palette palette;

/* With quarantine, no object is plain. */
void colours_init(bool quarantine);
/* A cycle starts. A global one makes the marks stale, unless they are from one that never ended. */
void colours_start_cycle(bool global);
/* The cycle ends because it has marked every candidate. */
void colours_all_reached(void);
/* The cycle ends with every thread stopped and every reachable object marked. The objects that the
 * last verdict condemned must have been swept. */
void colours_verdict(void);
/* The same for marks made in a snapshot from when the cycle started. Only its candidates count. */
void colours_snapshot_verdict(void);

#endif
