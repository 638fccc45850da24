/* Spans: making them, the lists of those with free slots, and large objects.
 *
 * A span's lock comes before its class's lock, and both before the block pool's. */
#ifndef ISOGC_HEAP_SPANS_H
#define ISOGC_HEAP_SPANS_H

#include "libisogc/heap/colours.h"

/* Bytes in slots that are not free: objects, and the threads' caches. Threads report in batches. */
extern HIDDEN _Atomic int64_t heap_used;

INLINE size_t heap_used_bytes(void) {
    int64_t used = peek(heap_used);
    return used > 0 ? (size_t)used : 0;
}

/* Returns a span with free slots for this thread alone to allocate from, or 0. */
BlockIndex span_acquire(Kind kind, unsigned class, uint16_t owner);
/* The same for this very span, if it is of this kind and in its class's list. */
bool span_claim(BlockIndex first, Kind kind);
/* Filling the gaps in crowded spans first lets the roomy ones empty, and is what 0 asks for. But a
 * new object dirties its page, and a private-scope cycle then rescans all its neighbours. So
 * otherwise they come after roomy spans, and until the heap has this size after new ones too. */
void spans_leave_gaps_until(size_t taken_bytes);
void span_disown(BlockIndex first);

/* Locks the span that starts at this block, if one does. */
bool span_lock(BlockIndex first);
/* Unlocks it, and lists it or gives its blocks back according to its free slots. */
void span_settle(BlockIndex first);

/* Records that the span holds objects of the marked colour. */
void span_note_marked(BlockIndex first, uint8_t colour);
/* The same from a program's thread, under which the colour may change. */
void span_note_black(BlockIndex first);

/* A slot for a large object, in STATE_CACHED, or 0. The caller zeroes *soiled. */
Address large_take(Kind kind, size_t bytes, size_t alignment, uint16_t owner, Range *soiled);
/* Changes a large object's size where it lies, if the blocks after it allow. */
bool large_resize(Address object, size_t bytes, Range *soiled);
void large_free(Address object);

bool span_is_listed(BlockIndex first);

#endif
