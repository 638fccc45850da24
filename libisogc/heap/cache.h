/* A thread's own free slots: a stack for each kind and class. Allocation pops and free pushes, with
 * no lock and no atomic read-modify-write. A slot joins the cache of whichever thread frees it. */
#ifndef ISOGC_HEAP_CACHE_H
#define ISOGC_HEAP_CACHE_H

#include "libisogc/heap/slots.h"

/* The slots are [top, end), and top moves down as far as floor. All zero is both empty and full,
 * which sends the first use down the slow path. After them comes a run of neighbouring slots, which
 * is cheaper to take from the span and to hand out: their states stay free until they are objects.
 */
typedef struct {
    _Alignas(64) void **top;
    void **end, **floor;
    Range run;
    BlockIndex span; /* the one that refills come from */
    uint16_t cursor;
    uint16_t batch;              /* of the next refill; it starts small and doubles */
    uint16_t plain_seen, visits; /* by bin_inspect: used slots with no pointer, and its calls */
    bool pointers_seen, needs_no_clearing;
} Bin;

enum { BIN_MOST_SLOTS = 512, BIN_SETS = KINDS + 3, CACHE_SLOTS = BIN_SETS * 8192 };

/* Past the kinds come the bins that request scopes allocate from. */
enum { BINS_REQUEST = KINDS, BINS_REQUEST_BYTES, BINS_REQUEST_MOVABLE };

typedef struct {
    Bin bins[BIN_SETS][CLASSES];
    int64_t unreported; /* its change to heap_used */
    uint16_t owner;
    size_t slots_assigned;
    void *slots[CACHE_SLOTS];
} Cache;

INLINE bool bin_has_run(const Bin *bin) {
    return bin->run.start != bin->run.end;
}

INLINE bool bin_empty(const Bin *bin) {
    return bin->top == bin->end && !bin_has_run(bin);
}

INLINE bool bin_full(const Bin *bin) {
    return bin->top == bin->floor;
}

INLINE size_t bin_count(const Bin *bin, size_t slot_bytes) {
    return (size_t)(bin->end - bin->top) + range_bytes(bin->run) / slot_bytes;
}

/* The caller stores a state in the slot before the bin is next refilled or emptied. */
INLINE void *bin_pop_run(Bin *bin, size_t slot_bytes) {
    Address slot = bin->run.start;
    bin->run.start = slot + slot_bytes;
    return (void *)slot;
}

INLINE void *bin_pop(Bin *bin, size_t slot_bytes) {
    return bin->top != bin->end ? *bin->top++ : bin_pop_run(bin, slot_bytes);
}

/* Frees an object whose state needs no other care. */
INLINE void bin_push(Bin *bin, void *object) {
    Block *block = block_at(block_index((Address)object));
    block -= peek(block->behind);
    void **top = bin->top - 1;
    poke(*state_of((Address)object), STATE_CACHED);
    keep_visible(object);
    *top = object;
    bin->top = top;
    /* After the state, so that a sweep that clears this then sees the slot. */
    if (unlikely(!peek(block->unsettled)))
        poke(block->unsettled, true);
}

/* Fills an empty bin, and fails only when the heap cannot grow. */
bool cache_refill(Cache *cache, Kind kind, unsigned class);
/* Makes room in a full bin. */
void cache_make_room(Cache *cache, Bin *bin, unsigned class);
/* Frees every slot of the bin. Its span stays. */
void cache_empty_bin(Cache *cache, Bin *bin, unsigned class);
/* Gives back every slot and span, but for those of request scopes. */
void cache_flush(Cache *cache);
void cache_report(Cache *cache, int64_t used_change);

#endif
