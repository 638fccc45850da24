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

Range span_take_run(BlockIndex first, uint16_t *cursor, size_t wanted) {
    enum { WORTHWHILE_SLOTS = 32 };
    Span *span = span_at(first);
    const SizeClass *class = &size_classes[peek(block_at(first)->size_class)];
    size_t bytes = class->bytes, granules = bytes / GRANULE_BYTES;
    Address start = block_address(first), slot = start + *cursor * GRANULE_BYTES;
    Address end = least(start + class->slots * bytes, slot + wanted * bytes);
    lock_take(&span->lock);
    Range run = {slot, span->free_slots == class->slots ? end : slot + free_bytes_from(slot, end)};
    if (run.end < end && range_bytes(run) < WORTHWHILE_SLOTS * bytes)
        run.end = slot;
    size_t count = range_bytes(run) / bytes;
    _Atomic uint8_t *state = state_of(slot);
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++, state += granules)
        poke(*state, STATE_CACHED);
    span->free_slots = (uint16_t)(span->free_slots - count);
    poke(block_at(first)->unsettled, true);
    lock_drop(&span->lock);
    *cursor = (uint16_t)((run.end - start) / GRANULE_BYTES);
    return run;
}

void span_return_run(Range run) {
    BlockIndex first = span_of(run.start);
    size_t bytes = slot_bytes(first);
    lock_take(&span_at(first)->lock);
    for (Address slot = run.start; slot < run.end; slot += bytes, span_at(first)->free_slots++)
        poke(*state_of(slot), STATE_FREE);
    span_settle(first);
}

size_t span_take_slots(BlockIndex first, uint16_t *cursor, void **top, size_t wanted) {
    Span *span = span_at(first);
    const SizeClass *class = &size_classes[peek(block_at(first)->size_class)];
    size_t bytes = class->bytes, granules = bytes / GRANULE_BYTES;
    Address start = block_address(first), end = start + class->slots * bytes;
    Address slot = start + *cursor * GRANULE_BYTES;
    lock_take(&span->lock);
    size_t count = least(wanted, span->free_slots);
    void **next = top - count;
    while (next < top) {
        if (slot >= end)
            slot = start;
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
    span->free_slots = (uint16_t)(span->free_slots - count);
    poke(block_at(first)->unsettled, true);
    lock_drop(&span->lock);
    *cursor = (uint16_t)((slot - start) / GRANULE_BYTES);
    return count;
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
