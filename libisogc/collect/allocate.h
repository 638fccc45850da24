/* Allocating and freeing: the fast paths, and what stands behind them. A scanned object starts
 * zeroed, so that a reused slot holds no stale pointer; only malloc may skip that, as heap/stale.h
 * says. Every object has a spare byte, so that a pointer one past its end still lies in its slot.
 */
#ifndef ISOGC_COLLECT_ALLOCATE_H
#define ISOGC_COLLECT_ALLOCATE_H

#include "libisogc/collect/world.h"

/* Where the exported function will return to. */
#define CALLER ((Address)__builtin_return_address(0))

/* One allocation. It travels in two registers, and on a fast path all but the size is constant. */
typedef struct {
    size_t bytes;
    Kind kind;
    uint8_t alignment_bits; /* a granule's are implied */
    bool uninitialized;     /* it need only be free of pointers */
} Demand;

/* The alignment is rounded up to a power of two. */
INLINE Demand demand_aligned(Kind kind, size_t bytes, size_t alignment) {
    int bits = 64 - __builtin_clzl(most(alignment, GRANULE_BYTES) - 1);
    return (Demand){
        .bytes = bytes, .kind = kind, .alignment_bits = (uint8_t)least((size_t)bits, 63)};
}

typedef void *SlowPath(Demand demand, Address caller);

/* Returns NULL, with errno set, only after collecting. */
void *allocate_slowly(Demand demand, Address caller);
/* A new object that starts with a copy of some bytes. */
void *allocate_copy(Kind kind, size_t bytes, const void *from, size_t copied, Address caller);
/* Zeroes a new object and honours any stop that was put off. Returns the object. */
void *allocate_finish(void *object, size_t zeroed_bytes);
void release_slowly(void *object);

INLINE bool is_collected(Kind kind) {
    return kind == KIND_COLLECTED || kind == KIND_BYTES || kind == KIND_MOVABLE;
}

INLINE bool in_request(Kind kind) {
    return is_collected(kind) && unlikely(local.in_request);
}

INLINE unsigned bin_set(Kind kind, bool request) {
    return !request               ? kind
           : kind == KIND_BYTES   ? BINS_REQUEST_BYTES
           : kind == KIND_MOVABLE ? BINS_REQUEST_MOVABLE
                                  : BINS_REQUEST;
}

INLINE uint8_t birth_colour(Kind kind, bool request) {
    return request ? COLOUR_REQUEST : kind == KIND_ROOT ? COLOUR_ROOT : peek(palette.young);
}

/* With its spare byte, in whole granules. */
INLINE size_t counted_bytes(size_t bytes) {
    return round_down(bytes + GRANULE_BYTES, GRANULE_BYTES);
}

/* Makes an object of a slot from a bin, and zeroes this much of it. */
INLINE void *allocate_slot(void *object, size_t zeroed_bytes, Kind kind, bool request) {
    /* Between reading the colour and storing it, a verdict would make it a dead one. */
    allocator_enter();
    poke(*state_of((Address)object), birth_colour(kind, request));
    if (allocator_leave_finds_stop_due() || zeroed_bytes > EXACT_SLOTS_UP_TO)
        return allocate_finish(object, zeroed_bytes);
    if (zeroed_bytes)
        zero_granules(object, zeroed_bytes);
    return object;
}

/* The allowance tells how much of a small slot was asked for by the zeros at its end. */
INLINE void *allocate_uncleared(char *slot, size_t slot_bytes) {
    if (slot_bytes <= EXACT_SLOTS_UP_TO)
        zero_16(slot + slot_bytes - GRANULE_BYTES);
    return allocate_slot(slot, 0, KIND_MALLOC, false);
}

/* Returns false if the slow path is due. */
INLINE bool allocate_in_class(Demand demand, bool request, size_t class, size_t slot_bytes,
                              void **object) {
    Kind kind = demand.kind;
    size_t zeroed_bytes = kind == KIND_BYTES ? 0 : slot_bytes;
    int64_t countdown = local.countdown - (int64_t)slot_bytes;
    if (unlikely(countdown < 0))
        return false;
    Bin *bin = &local.thread->cache.bins[bin_set(kind, request)][class];
    /* malloc prefers what free gave back, which is in the processor's cache. */
    bool listed_first = request || kind == KIND_MALLOC;
    if ((!listed_first || (!request && unlikely(bin->top == bin->end))) &&
        likely(bin_has_run(bin))) {
        local.countdown = countdown;
        *object = allocate_slot(bin_pop_run(bin, slot_bytes), zeroed_bytes, kind, false);
        return true;
    }
    if (unlikely(bin->top == bin->end))
        return false;
    local.countdown = countdown;
    *object = demand.uninitialized && bin->needs_no_clearing
                  ? allocate_uncleared(*bin->top++, slot_bytes)
                  : allocate_slot(*bin->top++, zeroed_bytes, kind, request);
    return true;
}

/* A caller of 0 stands for CALLER, which is then read only if it is needed. */
INLINE void *allocate_or(SlowPath *slowly, Demand demand, bool request, Address caller) {
    size_t bytes = demand.bytes;
    void *object;
    if (likely(bytes < EXACT_SLOTS_UP_TO)) {
        if (likely(allocate_in_class(demand, request, counted_bytes(bytes) / GRANULE_BYTES,
                                     counted_bytes(bytes), &object)))
            return object;
    } else if (likely(bytes < LARGEST_SLOT)) {
        unsigned class = class_for(bytes + 1);
        if (likely(allocate_in_class(demand, request, class, size_classes[class].bytes, &object)))
            return object;
    }
    return slowly(demand, caller ? caller : CALLER);
}

INLINE void *allocate_for(Kind kind, size_t bytes, Address caller) {
    Demand demand = {.bytes = bytes, .kind = kind};
    return in_request(kind) ? allocate_or(allocate_slowly, demand, true, caller)
                            : allocate_or(allocate_slowly, demand, false, caller);
}

INLINE void *allocate_uninitialized(size_t bytes, Address caller) {
    Demand demand = {.bytes = bytes, .kind = KIND_MALLOC, .uninitialized = true};
    return allocate_or(allocate_slowly, demand, false, caller);
}

INLINE void *allocate(Kind kind, size_t bytes) {
    return allocate_for(kind, bytes, 0);
}

/* Whether the address is the start of an object that needs no special care. */
INLINE bool is_plain_object(Address address) {
    return heap_holds(address) && address % GRANULE_BYTES == 0 &&
           peek(palette.plain[peek(*state_of(address))]);
}

/* A stop may land anywhere in here: the pointer is in a register, so the object is live. */
INLINE void release(void *object) {
    Thread *thread = local.thread;
    if (likely(is_plain_object((Address)object) && thread)) {
        const Block *block = block_at(block_index((Address)object));
        Bin *bin =
            opaque(thread->cache.bins[0] + (peek(block->kind) * CLASSES + peek(block->size_class)));
        if (likely(!bin_full(bin))) {
            bin_push(bin, object);
            return;
        }
    }
    if (object)
        release_slowly(object);
}

/* Both die with a message, naming the operation, if the pointer is not a live object's. */
size_t object_usable_bytes(void *object, const char *operation);
void *object_resize(void *object, size_t bytes, Address caller);

/* Starts the library and registers the thread, if need be. NULL if there is no memory. */
Thread *current_thread_slowly(void);

INLINE Thread *current_thread(void) {
    return likely(local.thread) ? local.thread : current_thread_slowly();
}

#endif
