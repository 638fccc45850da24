/* Searching a span's states for free slots, and giving slots back. */
#include "libisogc/heap/slots.h"

#include "libisogc/heap/groups.h"

/* How much of the range, which starts at a slot, comes before the first one that is not free. */
INLINE size_t free_bytes_from(Address start, Address end) {
    for (Address at = start; at < end; at += GROUP_HEAP_BYTES) {
        uint64_t taken = ~bytes_equal_64((void *)state_of(at), STATE_FREE);
        if (taken)
            return least(end, at + (size_t)__builtin_ctzll(taken) * GRANULE_BYTES) - start;
    }
    return excess(end, start);
}

/* A span's slots, and how far the search in them has got. */
typedef struct {
    Address start, end, next;
    size_t bytes;
    bool all_free;
} Search;

INLINE Range take_run(Search *search, size_t wanted) {
    enum { WORTHWHILE_SLOTS = 32 };
    size_t bytes = search->bytes;
    Address slot = search->next, end = least(search->end, slot + wanted * bytes);
    Range run = {slot, search->all_free ? end : slot + free_bytes_from(slot, end)};
    if (run.end < end && range_bytes(run) < WORTHWHILE_SLOTS * bytes)
        run.end = slot;
    search->next = run.end;
    return run;
}

/* The span has enough free slots to fill [next, top). */
INLINE void take_listed(Search *search, void **next, void **top) {
    size_t bytes = search->bytes, granules = bytes / GRANULE_BYTES;
    Address slot = search->next, end = search->end;
    while (next < top) {
        if (slot >= end)
            slot = search->start;
        /* With no branch on the state: after a sweep, free slots come at random. */
        void **from = next;
        for (_Atomic uint8_t *state = state_of(slot); slot < end && next < top;
             slot += bytes, state += granules) {
            *next = (void *)slot;
            next += peek(*state) == STATE_FREE;
        }
        for (; from < next; from++)
            poke(*state_of((Address)*from), STATE_CACHED);
    }
    search->next = slot;
}

Taken span_take(BlockIndex first, uint16_t *cursor, Refill refill) {
    Span *span = span_at(first);
    const SizeClass *class = &size_classes[peek(block_at(first)->size_class)];
    Address start = block_address(first);
    lock_take(&span->lock);
    Search search = {.start = start,
                     .end = start + (size_t) class->slots * class->bytes,
                     .next = start + *cursor * GRANULE_BYTES,
                     .bytes = class->bytes,
                     .all_free = span->free_slots == class->slots};
    Taken taken = {.run = take_run(&search, refill.run_slots)};
    if (range_empty(taken.run)) {
        taken.listed = least(refill.listed_slots, span->free_slots);
        take_listed(&search, refill.top - taken.listed, refill.top);
    }
    span->free_slots =
        (uint16_t)(span->free_slots - range_bytes(taken.run) / class->bytes - taken.listed);
    poke(block_at(first)->unsettled, true);
    lock_drop(&span->lock);
    *cursor = (uint16_t)((search.next - start) / GRANULE_BYTES);
    return taken;
}

void span_return_run(Range run) {
    BlockIndex first = span_of(run.start);
    size_t bytes = slot_bytes(first);
    lock_take(&span_at(first)->lock);
    for (Address slot = run.start; slot < run.end; slot += bytes, span_at(first)->free_slots++)
        poke(*state_of(slot), STATE_FREE);
    span_settle(first);
}

void spans_return_slots(void *const *slots, size_t count) {
    for (size_t i = 0; i < count;) {
        BlockIndex first = span_of((Address)slots[i]);
        Range range = span_range(first);
        Span *span = span_at(first);
        lock_take(&span->lock);
        for (; i < count && range_holds(range, (Address)slots[i]); i++) {
            poke(*state_of((Address)slots[i]), STATE_FREE);
            span->free_slots++;
        }
        span_settle(first);
    }
}
