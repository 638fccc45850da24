/* Moving free slots between a span and a cache. */
#ifndef ISOGC_HEAP_SLOTS_H
#define ISOGC_HEAP_SLOTS_H

#include "libisogc/heap/spans.h"

/* Takes up to `wanted` free slots of an owned span for a cache, if enough of them lie in a row at
 * *cursor. Otherwise the run is empty. */
Range span_take_run(BlockIndex first, uint16_t *cursor, size_t wanted);
void span_return_run(Range run);
/* Moves up to `wanted` free slots of an owned span into a cache: they end just below *top, lowest
 * address last to go in. *cursor is where the search goes on next time. Returns how many. */
size_t span_take_slots(BlockIndex first, uint16_t *cursor, void **top, size_t wanted);
/* Frees cached slots, of any spans. */
void spans_return_slots(void *const *slots, size_t count);

#endif
