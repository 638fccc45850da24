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

static void *take_small(Thread *thread, Kind kind, unsigned class, bool request) {
    Bin *bin = &thread->cache.bins[bin_set(kind, request)][class];
    if (bin_empty(bin)) {
        heap_enter(thread);
        bool filled = request ? request_refill(thread, kind, class)
                              : cache_refill(&thread->cache, kind, class);
        heap_leave(thread);
        stack_scrub();
        if (!filled)
            return NULL;
    }
    size_t bytes = size_classes[class].bytes;
    if (kind == KIND_MALLOC && !bin->pointers_seen)
        bin_inspect(bin, bytes);
    return allocate_slot(bin_pop(bin, bytes), kind == KIND_BYTES ? 0 : bytes, kind, request);
}

static void *take_large(Thread *thread, Kind kind, size_t bytes, size_t alignment, bool request) {
    Range soiled;
    heap_enter(thread);
    Address object = large_take(kind, bytes + 1, alignment, thread->number, &soiled);
    heap_leave(thread);
    if (!object)
        return NULL;
    /* This may be long, so it is done where a stop can land, before the slot is an object. */
    if (kind != KIND_BYTES && !range_empty(soiled))
        memset((void *)soiled.start, 0, range_bytes(soiled));
    heap_enter(thread);
    if (request)
        request_adopt_large(thread, block_index(object));
    poke(*state_of(object), birth_colour(kind, request));
    heap_leave(thread);
    stack_scrub();
    keep_visible((void *)object);
    return (void *)object;
}

static void *take(Thread *thread, Kind kind, unsigned class, size_t bytes, size_t alignment) {
    bool request = in_request(kind) && request_make_room(thread, bytes);
    return class == CLASS_LARGE ? take_large(thread, kind, bytes, alignment, request)
                                : take_small(thread, kind, class, request);
}

static void *take_after_collecting(Thread *thread, Kind kind, unsigned class, size_t bytes,
                                   size_t alignment) {
    void *object = NULL;
    /* No collection could make room for more than the heap has and may have. */
    bool hopeless = bytes > settings.max_heap || bytes > 2 * blocks_taken_bytes() + GIB;
    /* Twice, since malloc's memory takes two verdicts. */
    for (int round = 0; round < 2 && !object && !hopeless; round++) {
        heap_enter(thread);
        cache_flush(&thread->cache);
        heap_leave(thread);
        assist_collect(thread, TRIGGER_MEMORY, true);
        object = take(thread, kind, class, bytes, alignment);
    }
    if (!object)
        EMIT(notice, .notice = NOTICE_OUT_OF_MEMORY, .value = bytes);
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

void *allocate_slowly(Kind kind, size_t bytes, size_t alignment, Address caller) {
    Thread *thread = current_thread();
    void *object = NULL;
    if (thread && bytes < ZONE_BYTES && alignment < ZONE_BYTES) {
        unsigned class = class_aligned(bytes, alignment);
        size_t counted = counted_bytes(bytes), weight = 0;
        if (is_collected(kind))
            schedule_expect_garbage();
        if (local.countdown >= (int64_t)counted)
            local.countdown -= (int64_t)counted;
        else
            weight = run_out_countdown(thread, bytes, counted, caller);
        object = take(thread, kind, class, bytes, alignment);
        if (!object)
            object = take_after_collecting(thread, kind, class, bytes, alignment);
        if (object && weight) {
            sampling_record(thread, object, bytes, weight, caller);
            stack_scrub();
        }
    }
    if (!object)
        errno = ENOMEM;
    return object;
}
