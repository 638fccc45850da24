/* libgc's statistics, callbacks and settings, and the misuses that must fail loudly. */
#include <stdio.h>

#include "tests/libgc/support.h"

CASE(statistics_follow_the_program) {
    GC_INIT();
    CHECK(GC_is_init_called() && GC_get_version() >> 8 == 0x0802);
    size_t before = GC_get_total_bytes();
    void *kept = GC_malloc(8 << 20);
    churn(4);
    CHECK(GC_get_total_bytes() - before >= 11 << 20 && GC_get_total_bytes() - before < 13 << 20);
    GC_word number = GC_get_gc_no(), heap, unused, since;
    GC_gcollect();
    GC_get_heap_usage_safe(&heap, &unused, NULL, &since, NULL);
    CHECK(GC_get_gc_no() > number && heap - unused >= 7 << 20 && since < 1 << 20);
    struct GC_prof_stats_s statistics;
    CHECK(GC_get_prof_stats(&statistics, sizeof statistics) == sizeof statistics);
    CHECK(statistics.gc_no == GC_get_gc_no() && statistics.heapsize_full >= 8 << 20);
    CHECK(GC_expand_hp(64 << 20) && GC_get_heap_size() >= 64 << 20);
    GC_reachable_here(kept);
}

static int heard[GC_EVENT_THREAD_UNSUSPENDED + 1];

static void hear(GC_EventType event) {
    heard[event]++;
}

CASE(collection_events_come_in_pairs) {
    GC_INIT();
    GC_set_on_collection_event(hear);
    churn(20);
    collect();
    CHECK(heard[GC_EVENT_END] >= 2 && heard[GC_EVENT_START] == heard[GC_EVENT_END]);
    CHECK(heard[GC_EVENT_PRE_STOP_WORLD] >= 2);
    CHECK(heard[GC_EVENT_PRE_STOP_WORLD] == heard[GC_EVENT_POST_START_WORLD]);
}

CASE(nothing_is_collected_while_disabled) {
    GC_INIT();
    GC_disable();
    GC_disable();
    Watch *watched = fill(GC_malloc_atomic(8UL * BATCH), 1);
    GC_enable();
    GC_word number = GC_get_gc_no();
    churn(20);
    CHECK(GC_is_disabled() && deaths_after_collecting(watched) == 0 && GC_get_gc_no() == number);
    GC_enable();
    CHECK(deaths_after_collecting(watched) >= NEARLY_ALL);
    while (GC_collect_a_little())
        continue;
}

static size_t refused_bytes;

static void *refuse(size_t bytes) {
    refused_bytes = bytes;
    return NULL;
}

static size_t mib_until_refused(void) {
    GC_set_warn_proc(GC_ignore_warn_proc);
    GC_set_oom_fn(refuse);
    void **kept = GC_malloc(BATCH * sizeof *kept);
    size_t count = 0;
    while (count < BATCH && (kept[count] = GC_malloc_atomic(1 << 20)))
        count++;
    explicit_bzero(kept, BATCH * sizeof *kept);
    return count;
}

CASE(the_handler_hears_when_the_heap_is_full) {
    GC_INIT();
    GC_set_max_heap_size(32 << 20);
    churn(100);
    size_t mib = mib_until_refused();
    CHECK(mib > 16 && mib <= 32 && refused_bytes == 1 << 20 && GC_get_oom_fn() == refuse);
    GC_set_max_heap_size(128 << 20);
    CHECK(mib_until_refused() > 64);
    volatile size_t huge = SIZE_MAX;
    CHECK(!GC_malloc(huge) && !GC_malloc_atomic(huge - 20) && refused_bytes > SIZE_MAX / 2);
}

CASE(manual_print_the_environment) {
    GC_INIT();
    printf("%zu %d ", GC_get_heap_size() >> 20, GC_is_disabled());
    printf("%zu\n", mib_until_refused());
}

/* With libisogc, one collector takes both kinds of garbage. */
CASE(manual_leak_and_litter) {
    for (int i = 0; i < 400; i++) {
        void *volatile lost = memset(malloc(1 << 20), 1, 1 << 20);
        (void)lost; // NOLINT(clang-analyzer-unix.Malloc)
        churn(1);
    }
    printf("%zu\n", GC_get_heap_size() >> 20);
}

CASE(manual_print_an_address) {
    printf("%p\n", GC_malloc(1));
}

CASE(manual_push_outside_a_callback) {
    GC_push_all(&refused_bytes, &refused_bytes + 1);
}

static void allocate_in_callback(void) {
    GC_reachable_here(GC_malloc(1 << 20));
}

CASE(manual_allocate_in_a_callback) {
    GC_set_push_other_roots(allocate_in_callback);
    GC_gcollect();
}

CASE(manual_use_per_object_descriptors) {
    GC_new_kind(GC_new_free_list(), GC_DS_PER_OBJECT, 0, 1);
}

CASE(manual_link_an_unaligned_word) {
    GC_general_register_disappearing_link((void **)((char *)heard + 1), GC_malloc(1));
}
