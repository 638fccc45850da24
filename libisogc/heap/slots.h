/* Moving free slots between a span and a cache. */
#ifndef ISOGC_HEAP_SLOTS_H
#define ISOGC_HEAP_SLOTS_H

#include "libisogc/heap/spans.h"

/* Where slots go: into a run of up to `run_slots`, if enough lie in a row. Otherwise up to
 * `listed_slots` are put just below `top`, lowest address first. */
typedef struct {
    size_t run_slots, listed_slots;
    void **top;
} Refill;

typedef struct {
    Range run;
    size_t listed;
} Taken;

/* Takes free slots of an owned span for a cache. *cursor is where the search goes on next time. */
Taken span_take(BlockIndex first, uint16_t *cursor, Refill refill);
void span_return_run(Range run);
/* Frees cached slots, of any spans. */
void spans_return_slots(void *const *slots, size_t count);

#endif
