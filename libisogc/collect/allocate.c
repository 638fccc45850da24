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

static size_t alignment_of(Demand demand) {
    return (size_t)1 << demand.alignment_bits;
}

/* Every slot of a class is aligned to the largest power of two that divides its size. */
static unsigned class_of(Demand demand) {
    size_t alignment = alignment_of(demand);
    if (demand.bytes >= LARGEST_SLOT || alignment > BLOCK_BYTES)
        return CLASS_LARGE;
    unsigned class = class_for(most(demand.bytes + 1, alignment));
    while (size_classes[class].bytes & (alignment - 1))
        class ++;
    return class;
}

/* From here on, `filled` is how much the caller will overwrite at once, which need not be zeroed.
 */

static void *take_small(Thread *thread, Demand demand, size_t filled, bool request) {
    Kind kind = demand.kind;
    unsigned class = class_of(demand);
    Bin *bin = &thread->cache.bins[bin_set(kind, request)][class];
    if (bin_empty(bin)) {
        heap_enter(thread);
        bool refilled = request ? request_refill(thread, kind, class)
                                : cache_refill(&thread->cache, kind, class);
        heap_leave(thread);
        stack_scrub();
        if (!refilled)
            return NULL;
    }
    size_t bytes = size_classes[class].bytes;
    if (kind == KIND_MALLOC && !bin->pointers_seen)
        bin_inspect(bin, bytes);
    if (demand.uninitialized && bin->needs_no_clearing && bin->top != bin->end)
        return allocate_uncleared(bin_pop(bin, bytes), bytes);
    char *object = allocate_slot(bin_pop(bin, bytes), 0, kind, request);
    if (kind != KIND_BYTES)
        memset(object + filled, 0, bytes - filled);
    return object;
}

static void *take_large(Thread *thread, Demand demand, size_t filled, bool request) {
    Range soiled;
    heap_enter(thread);
    Address object =
        large_take(demand.kind, demand.bytes + 1, alignment_of(demand), thread->number, &soiled);
    heap_leave(thread);
    if (!object)
        return NULL;
    /* This may be long, so it is done where a stop can land, before the slot is an object. */
    soiled.start = most(soiled.start, object + filled);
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

static void *take(Thread *thread, Demand demand, size_t filled) {
    bool request = in_request(demand.kind) && request_make_room(thread, demand.bytes);
    return (class_of(demand) == CLASS_LARGE ? take_large : take_small)(thread, demand, filled,
                                                                       request);
}

static void *take_after_collecting(Thread *thread, Demand demand, size_t filled) {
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
        object = take(thread, demand, filled);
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

static void *satisfy(Demand demand, size_t filled, Address caller) {
    size_t bytes = demand.bytes;
    Thread *thread = current_thread();
    void *object = NULL;
    if (thread && bytes < ZONE_BYTES && alignment_of(demand) < ZONE_BYTES) {
        unsigned class = class_of(demand);
        size_t counted = class == CLASS_LARGE ? counted_bytes(bytes) : size_classes[class].bytes,
               weight = 0;
        if (is_collected(demand.kind))
            schedule_expect_garbage();
        if (local.countdown >= (int64_t)counted)
            local.countdown -= (int64_t)counted;
        else
            weight = run_out_countdown(thread, bytes, counted, caller);
        object = take(thread, demand, filled);
        if (!object)
            object = take_after_collecting(thread, demand, filled);
        if (object && weight) {
            sampling_record(thread, object, bytes, weight, caller);
            stack_scrub();
        }
    }
    if (!object)
        errno = ENOMEM;
    return object;
}

void *allocate_slowly(Demand demand, Address caller) {
    return satisfy(demand, 0, caller);
}

void *allocate_copy(Kind kind, size_t bytes, const void *from, size_t copied, Address caller) {
    Demand demand = {.bytes = bytes, .kind = kind, .uninitialized = kind == KIND_MALLOC};
    void *object = copied >= 4 * KIB     ? satisfy(demand, copied, caller)
                   : kind == KIND_MALLOC ? allocate_uninitialized(bytes, caller)
                                         : allocate_for(kind, bytes, caller);
    return object ? memcpy(object, from, copied) : NULL;
}
