/* libgc's finalizers and disappearing links. */
#include "tests/libgc/support.h"

typedef void Register(void *, GC_finalization_proc, void *, GC_finalization_proc *, void **);

static size_t finalized, out_of_order, notices;
static bool first_is_done[BATCH];

static void count(void *object, void *data) {
    (void)object, (void)data;
    finalized++;
}

static void finalize_first(void *object, void *data) {
    Cell *first = object;
    CHECK(cell_is(data, first->number) && cell_is(first->next->next, first->number));
    first_is_done[first->number] = true;
    finalized++;
}

static void finalize_last(void *object, void *data) {
    out_of_order += !first_is_done[((Cell *)object)->number];
    count(object, data);
}

/* Chains of three, with finalizers at both ends. The first's has data that only it holds. */
static NOINLINE void make_chains(Register *for_first, Register *for_last) {
    for (GC_word i = 0; i < BATCH; i++) {
        Cell *last = cell_new(i, NULL), *first = cell_new(i, cell_new(i, last));
        for_last(last, finalize_last, NULL, NULL, NULL);
        for_first(first, finalize_first, cell_new(i, NULL), NULL, NULL);
    }
}

static NOINLINE void make_loops(Register *set, int length) {
    for (GC_word i = 0; i < BATCH; i++) {
        Cell *cell = cell_new(i, NULL);
        cell->next = length == 1 ? cell : cell_new(i, cell);
        set(cell, count, NULL, NULL, NULL);
    }
}

static size_t finalized_after_collecting(void) {
    collect();
    collect();
    size_t result = finalized;
    finalized = 0;
    return result;
}

CASE(ordered_finalizers_run_in_order) {
    make_chains(GC_register_finalizer, GC_register_finalizer);
    CHECK(finalized_after_collecting() >= 2UL * NEARLY_ALL && out_of_order == 0);
    GC_set_warn_proc(GC_ignore_warn_proc);
    make_loops(GC_register_finalizer, 1);
    CHECK(finalized_after_collecting() < BATCH - NEARLY_ALL);
}

CASE(ignore_self_ignores_only_direct_pointers) {
    make_chains(GC_register_finalizer_ignore_self, GC_register_finalizer_ignore_self);
    CHECK(finalized_after_collecting() >= 2UL * NEARLY_ALL && out_of_order == 0);
    make_loops(GC_register_finalizer_ignore_self, 1);
    CHECK(finalized_after_collecting() >= NEARLY_ALL);
    GC_set_warn_proc(GC_ignore_warn_proc);
    make_loops(GC_register_finalizer_ignore_self, 2);
    CHECK(finalized_after_collecting() < BATCH - NEARLY_ALL);
}

CASE(unordered_finalizers_run_together) {
    make_chains(GC_register_finalizer_no_order, GC_register_finalizer_no_order);
    make_loops(GC_register_finalizer_no_order, 2);
    scrub_stack();
    GC_gcollect();
    CHECK(finalized >= 3UL * NEARLY_ALL);
}

CASE(an_unreachable_finalizer_waits_for_unordered_ones) {
    make_chains(GC_register_finalizer_no_order, GC_register_finalizer_unreachable);
    CHECK(finalized_after_collecting() >= 2UL * NEARLY_ALL && out_of_order == 0);
}

static void notice(void) {
    notices++;
}

CASE(finalizers_on_demand_find_their_objects_whole) {
    GC_set_finalize_on_demand(1);
    GC_set_finalizer_notifier(notice);
    make_chains(GC_register_finalizer_no_order, GC_register_finalizer_no_order);
    collect();
    churn(20);
    CHECK(finalized == 0 && notices > 0 && GC_should_invoke_finalizers());
    CHECK(GC_invoke_finalizers() >= 2 * NEARLY_ALL && !GC_should_invoke_finalizers());
}

CASE(finalizers_run_as_the_program_allocates) {
    for (int i = 0; i < 1000000; i++)
        GC_register_finalizer(cell_new(0, NULL), count, NULL, NULL, NULL);
    CHECK(finalized > 300000);
}

CASE(a_finalizer_is_replaced_or_removed) {
    Cell *live = cell_new(1, NULL);
    GC_finalization_proc function = count;
    void *data = live;
    GC_register_finalizer(live, count, &notices, &function, &data);
    CHECK(!function && !data);
    GC_register_finalizer_no_order(live, count, &finalized, &function, &data);
    CHECK(function == count && data == &notices);
    for (int i = 0; i < BATCH; i++) {
        Cell *cell = cell_new(0, NULL);
        GC_register_finalizer(cell, count, NULL, NULL, NULL);
        GC_register_finalizer(cell, NULL, NULL, NULL, NULL);
    }
    GC_register_finalizer(&notices, count, NULL, &function, NULL);
    CHECK(!function && finalized_after_collecting() == 0 && cell_is(live, 1));
}

static Cell *rescued[BATCH];

static void rescue(void *object, void *data) {
    (void)data;
    rescued[((Cell *)object)->number] = object;
    finalized++;
}

static NOINLINE void make_rescued(Watch *short_links, Watch *long_links) {
    for (GC_word i = 0; i < BATCH; i++) {
        Cell *cell = watch(short_links, cell_new(i, cell_new(i, NULL)));
        long_links->links[long_links->count++] = GC_HIDE_POINTER(cell);
        CHECK(GC_register_long_link((void **)&long_links->links[i], cell) == GC_SUCCESS);
        GC_register_finalizer(cell, rescue, NULL, NULL, NULL);
    }
}

CASE(a_rescued_object_loses_short_links_and_keeps_long_ones) {
    Watch *short_links = watch_new(), *long_links = watch_new();
    make_rescued(short_links, long_links);
    collect();
    CHECK(deaths_after_collecting(short_links) >= NEARLY_ALL && deaths(long_links) == 0);
    CHECK(finalized == deaths(short_links));
    for (GC_word i = 0; i < BATCH; i++)
        CHECK(!rescued[i] || cell_is(rescued[i]->next, i));
    memset(rescued, 0, sizeof rescued);
    CHECK(deaths_after_collecting(long_links) >= NEARLY_ALL && finalized <= BATCH);
}

CASE(links_are_moved_and_unregistered) {
    void **slots = GC_malloc(BATCH * sizeof *slots);
    Watch *from = fill(slots, 1), *to = watch_new(), *dropped = fill(GC_malloc(8UL * BATCH), 1);
    *to = *from;
    for (size_t i = 0; i < BATCH; i++) {
        void **old = (void **)&from->links[i], **new = (void **)&to->links[i];
        CHECK(GC_general_register_disappearing_link(old, slots[i]) == GC_DUPLICATE);
        CHECK(GC_move_disappearing_link(old, new) == GC_SUCCESS);
        CHECK(GC_move_disappearing_link(old, new) == GC_NOT_FOUND);
        CHECK(GC_move_disappearing_link(new, new) == GC_SUCCESS);
        CHECK(!i || GC_move_disappearing_link(new, new - 1) == GC_DUPLICATE);
        CHECK(!GC_unregister_disappearing_link(old));
        dropped->links[i] = 1;
        GC_unregister_disappearing_link((void **)&dropped->links[i]);
    }
    check_kept(to, slots, 1);
    explicit_bzero(slots, BATCH * sizeof *slots);
    CHECK(deaths_after_collecting(to) >= NEARLY_ALL && !deaths(from) && !deaths(dropped));
}

static NOINLINE void make_holders(void **targets) {
    for (size_t i = 0; i < BATCH; i++) {
        void **holder = GC_malloc_atomic(sizeof *holder);
        GC_general_register_disappearing_link(holder, *holder = targets[i]);
    }
}

CASE(a_link_in_a_dead_object_is_forgotten) {
    void **targets = GC_malloc(BATCH * sizeof *targets);
    Watch *watched = fill(targets, 1);
    make_holders(targets);
    collect();
    GC_word **reused = GC_malloc(20UL * BATCH * sizeof *reused);
    for (size_t i = 0; i < 20UL * BATCH; i++)
        *(reused[i] = GC_malloc_atomic(sizeof(GC_word))) = 7;
    explicit_bzero(targets, BATCH * sizeof *targets);
    CHECK(deaths_after_collecting(watched) >= NEARLY_ALL);
    for (size_t i = 0; i < 20UL * BATCH; i++)
        CHECK(*reused[i] == 7);
}

static void spoil(void *object, void *data) {
    (void)data;
    ((Cell *)object)->complement = 0;
}

/* A cache of weak links. What a link gives must be whole, and stay whole and linked while held. */
static void use_weak_cache(void *(*read)(void *link), GC_word rounds) {
    enum { LINKS = 60000, HELD = 64 };
    void **links = memset(GC_malloc_atomic(LINKS * sizeof *links), 0, LINKS * sizeof *links);
    Cell *held[HELD] = {0};
    for (GC_word i = 0, random = 1; i < rounds; i++) {
        GC_word number = (random = random * 6364136223846793005 + 1) / (1UL << 33) % LINKS;
        Cell *cell = read(&links[number]), *old = held[i % HELD];
        if (!cell) {
            links[number] = cell = cell_new(number, cell_new(number, NULL));
            GC_general_register_disappearing_link(&links[number], cell);
            GC_register_finalizer_no_order(cell, spoil, NULL, NULL, NULL);
        }
        CHECK(cell_is(cell, number) && cell_is(cell->next, number));
        CHECK(!old || (cell_is(old, old->next->number) && read(&links[old->number]) == old));
        held[i % HELD] = cell;
        GC_reachable_here(GC_malloc_atomic(8));
    }
}

static void *read_directly(void *link) {
    return *(void *volatile *)link;
}

static void *read_locked(void *link) {
    return GC_call_with_alloc_lock(read_directly, link);
}

CASE(one_thread_reads_links_directly) {
    use_weak_cache(read_directly, 700000);
}

static void *use_cache_on_thread(void *locked) {
    use_weak_cache(locked ? read_locked : read_directly, 400000);
    return NULL;
}

static void use_caches_on_threads(bool locked) {
    GC_INIT();
    pthread_t other;
    CHECK(pthread_create(&other, NULL, use_cache_on_thread, (void *)locked) == 0);
    use_cache_on_thread((void *)locked);
    pthread_join(other, NULL);
}

CASE(threads_read_links_under_the_lock) {
    use_caches_on_threads(true);
}

CASE(ours_lets_threads_read_links_directly) {
    use_caches_on_threads(false);
}
