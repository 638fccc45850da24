/* Allocation's slow path: polling the collector, refilling, sampling, and running out of memory. */
#include "libisogc/collect/allocate.h"

#include <errno.h>
#include <sys/auxv.h>

#include "libisogc/collect/assist.h"
#include "libisogc/collect/lifecycle.h"
#include "libisogc/collect/request.h"
#include "libisogc/collect/sampling.h"
#include "libisogc/collect/schedule.h"
#include "libisogc/collect/settings.h"
#include "libisogc/heap/blocks.h"
#include "libisogc/heap/stale.h"
#include "libisogc/telemetry/telemetry.h"

Thread *current_thread_slowly(void) {
    lifecycle_start();
    return thread_register();
}

void *allocate_finish(void *object, size_t zeroed_bytes) {
    memset(object, 0, zeroed_bytes);
    return unlikely(local.stop_is_due) ? thread_stop_now(object) : object;
}

/* The loader allocates while its tables of thread-local storage are half updated. */
static bool may_start_thread(Address caller) {
    int saved_errno = errno;
    bool in_loader = caller - getauxval(AT_BASE) < MIB / 4;
    errno = saved_errno;
    return !in_loader;
}

/* Every slot of a class is aligned to the largest power of two that divides its size. */
static unsigned class_aligned(size_t bytes, size_t alignment) {
    if (bytes >= LARGEST_SLOT || alignment > BLOCK_BYTES)
        return CLASS_LARGE;
    unsigned class = class_for(most(bytes + 1, alignment));
    while (size_classes[class].bytes % alignment)
        class ++;
    return class;
}

/* One allocation that has left the fast path. */
typedef struct {
    Kind kind;
    unsigned class;
    size_t bytes, alignment;
    size_t filled;      /* the caller will overwrite this much at once, so it need not be zeroed */
    bool uninitialized; /* the rest need only be free of pointers */
} Demand;

static void *take_small(Thread *thread, Demand demand, bool request) {
    Kind kind = demand.kind;
    Bin *bin = &thread->cache.bins[bin_set(kind, request)][demand.class];
    if (bin_empty(bin)) {
        heap_enter(thread);
        bool filled = request ? request_refill(thread, kind, demand.class)
                              : cache_refill(&thread->cache, kind, demand.class);
        heap_leave(thread);
        stack_scrub();
        if (!filled)
            return NULL;
    }
    size_t bytes = size_classes[demand.class].bytes;
    if (kind == KIND_MALLOC && !bin->pointers_seen)
        bin_inspect(bin, bytes);
    if (demand.uninitialized && bin->needs_no_clearing && bin->top != bin->end)
        return allocate_uncleared(bin_pop(bin, bytes), bytes);
    char *object = allocate_slot(bin_pop(bin, bytes), 0, kind, request);
    if (kind != KIND_BYTES)
        memset(object + demand.filled, 0, bytes - demand.filled);
    return object;
}

static void *take_large(Thread *thread, Demand demand, bool request) {
    Range soiled;
    heap_enter(thread);
    Address object =
        large_take(demand.kind, demand.bytes + 1, demand.alignment, thread->number, &soiled);
    heap_leave(thread);
    if (!object)
        return NULL;
    /* This may be long, so it is done where a stop can land, before the slot is an object. */
    soiled.start = most(soiled.start, object + demand.filled);
    if (demand.uninitialized)
        large_clear_pointers(soiled);
    else if (demand.kind != KIND_BYTES && !range_empty(soiled))
        memset((void *)soiled.start, 0, range_bytes(soiled));
    heap_enter(thread);
    if (request)
        request_adopt_large(thread, block_index(object));
    poke(*state_of(object), birth_colour(demand.kind, request));
    heap_leave(thread);
    stack_scrub();
    keep_visible((void *)object);
    return (void *)object;
}

static void *take(Thread *thread, Demand demand) {
    bool request = in_request(demand.kind) && request_make_room(thread, demand.bytes);
    return (demand.class == CLASS_LARGE ? take_large : take_small)(thread, demand, request);
}

static void *take_after_collecting(Thread *thread, Demand demand) {
    void *object = NULL;
    /* No collection could make room for more than the heap has and may have. */
    bool hopeless =
        demand.bytes > settings.max_heap || demand.bytes > 2 * blocks_taken_bytes() + GIB;
    /* Twice, since malloc's memory takes two verdicts. */
    for (int round = 0; round < 2 && !object && !hopeless; round++) {
        heap_enter(thread);
        cache_flush(&thread->cache);
        heap_leave(thread);
        assist_collect(thread, TRIGGER_MEMORY, true);
        object = take(thread, demand);
    }
    if (!object)
        EMIT(notice, .notice = NOTICE_OUT_OF_MEMORY, .value = demand.bytes);
    return object;
}

/* Returns the weight of the sample that this allocation is to be, or 0. */
static size_t run_out_countdown(Thread *thread, size_t bytes, size_t counted, Address caller) {
    size_t allocated = (size_t)(thread->granted - local.countdown) + counted;
    size_t weight = sampling_count(thread, allocated, bytes, counted, caller);
    /* Starting our thread allocates, and must not come back here. */
    thread->granted = local.countdown = (int64_t)PAGE_BYTES;
    size_t until_poll = assist_poll(thread, allocated, counted > LARGEST_SLOT ? counted : 0,
                                    plan_wants_background() && may_start_thread(caller));
    thread->granted = local.countdown = (int64_t)least(until_poll, (size_t)thread->until_sample);
    return weight;
}

static void *satisfy(Demand demand, Address caller) {
    size_t bytes = demand.bytes;
    Thread *thread = current_thread();
    void *object = NULL;
    if (thread && bytes < ZONE_BYTES && demand.alignment < ZONE_BYTES) {
        demand.class = class_aligned(bytes, demand.alignment);
        size_t counted = counted_bytes(bytes), weight = 0;
        if (is_collected(demand.kind))
            schedule_expect_garbage();
        if (local.countdown >= (int64_t)counted)
            local.countdown -= (int64_t)counted;
        else
            weight = run_out_countdown(thread, bytes, counted, caller);
        object = take(thread, demand);
        if (!object)
            object = take_after_collecting(thread, demand);
        if (object && weight) {
            sampling_record(thread, object, bytes, weight, caller);
            stack_scrub();
        }
    }
    if (!object)
        errno = ENOMEM;
    return object;
}

void *allocate_slowly(Kind kind, size_t bytes, size_t alignment, Address caller) {
    return satisfy((Demand){.kind = kind, .bytes = bytes, .alignment = alignment}, caller);
}

void *allocate_uninitialized_slowly(Kind kind, size_t bytes, size_t alignment, Address caller) {
    return satisfy(
        (Demand){.kind = kind, .bytes = bytes, .alignment = alignment, .uninitialized = true},
        caller);
}

void *allocate_copy(Kind kind, size_t bytes, const void *from, size_t copied, Address caller) {
    Demand demand = {.kind = kind,
                     .bytes = bytes,
                     .alignment = GRANULE_BYTES,
                     .filled = copied,
                     .uninitialized = kind == KIND_MALLOC};
    void *object = copied >= 4 * KIB     ? satisfy(demand, caller)
                   : kind == KIND_MALLOC ? allocate_uninitialized(bytes, caller)
                                         : allocate_for(kind, bytes, caller);
    return object ? memcpy(object, from, copied) : NULL;
}
