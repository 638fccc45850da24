/* Refilling and emptying a thread's cache. */
#include "libisogc/heap/cache.h"

/* More would strand memory in idle threads; less would send a mix of sizes to the spans often. */
#define BIN_BYTES (32 * KIB)
#define REPORT_BYTES ((int64_t)(64 * KIB))

enum { BIN_LEAST_SLOTS = 4, FIRST_BATCH = 4 };

void cache_report(Cache *cache, int64_t used_change) {
    cache->unreported += used_change;
    if (cache->unreported > REPORT_BYTES || cache->unreported < -REPORT_BYTES || !used_change) {
        tally(heap_used, cache->unreported);
        cache->unreported = 0;
    }
}

/* Bins get their storage as they are first used, so a small program touches little of it. */
static void assign_storage(Cache *cache, Bin *bin, unsigned class) {
    size_t capacity = clamp(BIN_BYTES / size_classes[class].bytes, BIN_LEAST_SLOTS, BIN_MOST_SLOTS);
    bin->floor = &cache->slots[cache->slots_assigned];
    bin->top = bin->end = bin->floor + capacity;
    cache->slots_assigned += capacity;
}

/* Returns false if the bin's span has no free slot. */
static bool refill_from_span(Cache *cache, Bin *bin, unsigned class) {
    if (!bin->span)
        return false;
    size_t bytes = size_classes[class].bytes;
    bin->batch = (uint16_t)least(most(FIRST_BATCH, 2U * bin->batch), most(BIN_BYTES / bytes, 2));
    if (!bin->end)
        assign_storage(cache, bin, class);
    size_t half = (size_t)(bin->end - bin->floor) / 2;
    Taken taken =
        span_take(bin->span, &bin->cursor, (Refill){bin->batch, least(bin->batch, half), bin->end});
    bin->run = taken.run;
    bin->top -= taken.listed;
    cache_report(cache, (int64_t)(bin_count(bin, bytes) * bytes));
    return !bin_empty(bin);
}

bool cache_refill(Cache *cache, Kind kind, unsigned class) {
    Bin *bin = &cache->bins[kind][class];
    /* Where each freed slot is taken again at once, bin_inspect never finds one waiting. So trust
     * lasts only if it does. */
    bin->needs_no_clearing = false;
    while (!refill_from_span(cache, bin, class)) {
        if (bin->span)
            span_disown(bin->span);
        bin->span = span_acquire(kind, class, cache->owner);
        bin->cursor = 0;
        if (!bin->span)
            return false;
    }
    return true;
}

/* The slots freed longest ago go: the others are likelier to be in the processor's cache. */
static void return_oldest(Cache *cache, Bin *bin, unsigned class, size_t count) {
    spans_return_slots(bin->end - count, count);
    memmove(bin->top + count, bin->top, ((size_t)(bin->end - bin->top) - count) * sizeof *bin->top);
    bin->top += count;
    cache_report(cache, -(int64_t)(count * size_classes[class].bytes));
}

void cache_make_room(Cache *cache, Bin *bin, unsigned class) {
    if (bin->end)
        return_oldest(cache, bin, class, (size_t)(bin->end - bin->floor) / 2);
    else
        assign_storage(cache, bin, class);
}

void cache_empty_bin(Cache *cache, Bin *bin, unsigned class) {
    if (bin->top != bin->end)
        return_oldest(cache, bin, class, (size_t)(bin->end - bin->top));
    if (!range_empty(bin->run)) {
        span_return_run(bin->run);
        cache_report(cache, -(int64_t)range_bytes(bin->run));
        bin->run = (Range){0, 0};
    }
}

void cache_flush(Cache *cache) {
    for (Kind kind = 0; kind < KINDS; kind++) {
        for (unsigned class = 1; class <= LAST_SLOT_CLASS; class ++) {
            Bin *bin = &cache->bins[kind][class];
            cache_empty_bin(cache, bin, class);
            if (bin->span) {
                span_disown(bin->span);
                bin->span = bin->batch = 0;
            }
        }
    }
    cache_report(cache, 0);
}
