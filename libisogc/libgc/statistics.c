/* libgc's counters, from ours. */
#include "libisogc/collect/delete.h"
#include "libisogc/collect/schedule.h"
#include "libisogc/heap/blocks.h"
#include "libisogc/libgc/layer.h"
#include "libisogc/telemetry/telemetry.h"

/* Written under the client lock. */
static _Atomic size_t allocated_at_count, reclaimed_at_count;

size_t gc_get_heap_size(void) {
    return most(blocks_taken_bytes() + blocks_idle_bytes(), peek(layer.least_heap));
}

size_t gc_get_memory_use(void) {
    return blocks_taken_bytes();
}

size_t gc_get_free_bytes(void) {
    return excess(gc_get_heap_size(), heap_used_bytes());
}

/* Exact for the calling thread. The others report every few hundred KiB. */
size_t gc_get_total_bytes(void) {
    const Thread *thread = local.thread;
    if (!atomic_load(&layer.started))
        return 0;
    return peek(shared->counters.allocated_bytes) +
           (thread ? thread->unreported_bytes + (size_t)(thread->granted - local.countdown) : 0);
}

size_t gc_get_bytes_since_gc(void) {
    return excess(gc_get_total_bytes(), peek(allocated_at_count));
}

/* Hosts do work in proportion to their heaps whenever the count changes: Guile walks its weak
 * tables. So private-scope cycles count only as often as libgc would have collected. */
void statistics_count_collection(bool global) {
    if (!global && gc_get_bytes_since_gc() < peek(plan.live))
        return;
    GC(gc_no)++;
    GC(bytes_found) = delete_total_bytes() - peek(reclaimed_at_count);
    poke(allocated_at_count, gc_get_total_bytes());
    poke(reclaimed_at_count, delete_total_bytes());
    if (layer.prints_statistics)
        warn("collection %zu: heap of %zu KiB, %zu KiB reclaimed since the last", GC(gc_no),
             gc_get_heap_size() / KIB, GC(bytes_found) / KIB);
}

void gc_get_heap_usage_safe(size_t *heap, size_t *free, size_t *unmapped, size_t *since_gc,
                            size_t *total) {
    size_t *const places[] = {heap, free, unmapped, since_gc, total};
    const size_t values[] = {gc_get_heap_size(), gc_get_free_bytes(), 0, gc_get_bytes_since_gc(),
                             gc_get_total_bytes()};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (places[i])
            *places[i] = values[i];
}

/* Returns how much it filled in. The rest is all ones. */
size_t gc_get_prof_stats(void *statistics, size_t bytes) {
    size_t reclaimed = peek(reclaimed_at_count);
    const struct {
        size_t heap, free, unmapped, allocated_since, allocated_before, uncollectable, collections,
            other_markers, reclaimed_since, reclaimed_before, freed_since, from_kernel;
    } known = {.heap = gc_get_heap_size(),
               .free = gc_get_free_bytes(),
               .allocated_since = gc_get_bytes_since_gc(),
               .allocated_before = peek(allocated_at_count),
               .uncollectable = GC(non_gc_bytes),
               .collections = GC(gc_no),
               .reclaimed_since = delete_total_bytes() - reclaimed,
               .reclaimed_before = reclaimed,
               .from_kernel = gc_get_heap_size()};
    memset(statistics, 0xff, bytes);
    memcpy(statistics, &known, least(bytes, sizeof known));
    return least(bytes, sizeof known);
}

void gc_dump(void) {
    warn("heap of %zu KiB, %zu KiB in use, %zu collections; isogc-top shows more",
         gc_get_heap_size() / KIB, heap_used_bytes() / KIB, GC(gc_no));
}
