/* Moving the objects out of sparse spans. Global cycles and local collections both do it so:
 *
 *   1. Choose.  Each *source* is a sparse span of movable objects, which the mover owns.
 *   2. Survey.  Look at every word that might point into a source. Record it if it is a declared
 *               pointer. Anything else pins the whole span, since emptying part of one
 *               gains nothing.
 *   3. Move.    In batches, while nothing can touch the objects or has a pointer not yet surveyed.
 *
 * A record is only a place to look: by the time it is used, the word may have changed or its object
 * have gone. */
#ifndef ISOGC_COLLECT_EVACUATION_H
#define ISOGC_COLLECT_EVACUATION_H

#include "libisogc/heap/cache.h"

/* It has one mover. Any number of threads may survey, once the sources have been chosen. */
typedef struct {
    Region sources, records;
    size_t most_sources, most_records;
    size_t count, records_used;
    size_t next; /* the first source that has not been dismissed */
} Evacuation;

typedef struct {
    ColourSet live; /* what moves; the rest is garbage, and stays for the sweep */
    Cache *cache;   /* where the change in heap_used is reported */
    /* A slot in STATE_CACHED outside every source, in a span that cycles rescan, or 0. */
    Address (*take_slot)(unsigned class);
} Mover;

/* Whether a span with this many objects is worth emptying: each byte copied frees two more. */
INLINE bool evacuation_is_sparse(BlockIndex first, size_t objects) {
    const Block *block = block_at(first);
    return peek(block->kind) == KIND_MOVABLE && !peek(block->behind) && objects &&
           3 * objects <= size_classes[peek(block->size_class)].slots;
}

/* Starts afresh. The first call fixes how many bytes of spans it can take on. */
void evacuation_begin(Evacuation *evacuation, size_t most_bytes);
/* Uses the span's `prev` until it is dismissed. Returns false if there is no room. */
bool evacuation_add(Evacuation *evacuation, BlockIndex first, size_t objects);

/* The bytes are a multiple of 16. If they lie outside the heap, or are a copy, they only pin. */
void evacuation_survey(const Evacuation *evacuation, Address start, size_t bytes);

/* Moves a few objects of the next source. Returns their size, or 0 if no more of them can move. */
size_t evacuation_move_batch(Evacuation *evacuation, const Mover *mover);
/* Is done with the next source, and returns it. */
BlockIndex evacuation_dismiss(Evacuation *evacuation);

INLINE bool evacuation_is_done(const Evacuation *evacuation) {
    return evacuation->next == evacuation->count;
}

/* Gives some of the records' memory back to the kernel. Returns whether there is more. */
bool evacuation_shrink(Evacuation *evacuation);

#endif
