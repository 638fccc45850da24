/* What is a root under libgc's rules. With libisogc loaded, more is: see the cases called narrow.
 */
#include <dlfcn.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#include "tests/libgc/support.h"

enum { SPREAD = 64, SPREAD_BYTES = BATCH * SPREAD * sizeof(void *) };

static void *static_slots[BATCH * SPREAD];

static char *map(size_t bytes) {
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* Young objects, in a root that earlier cycles have scanned. */
static void check_stays_a_root(void *first, size_t stride) {
    for (int round = 0; round < 3; round++)
        check_kept(fill(first, stride), first, stride);
}

CASE(static_data_is_a_root) {
    check_stays_a_root(static_slots, SPREAD);
}

CASE(narrow_malloc_and_mappings_are_not_roots) {
    CHECK(deaths_after_collecting(fill(malloc(SPREAD_BYTES / SPREAD), 1)) >= NEARLY_ALL);
    CHECK(deaths_after_collecting(fill(map(SPREAD_BYTES), SPREAD)) >= NEARLY_ALL);
}

CASE(narrow_no_dls_leaves_out_static_data) {
    GC_set_no_dls(1);
    GC_INIT();
    CHECK(deaths_after_collecting(fill(static_slots, 1)) >= NEARLY_ALL);
}

CASE(narrow_excluded_data_is_not_a_root) {
    GC_INIT();
    void **middle = static_slots + BATCH * SPREAD / 2;
    GC_exclude_static_roots(static_slots, middle);
    CHECK(deaths_after_collecting(fill(static_slots, SPREAD / 2)) >= NEARLY_ALL);
    check_stays_a_root(middle, SPREAD / 2);
}

CASE(added_ranges_are_roots) {
    GC_INIT();
    char *small = malloc(SPREAD_BYTES / SPREAD), *large = map(SPREAD_BYTES + 24) + 24;
    GC_add_roots(small, small + SPREAD_BYTES / SPREAD);
    GC_add_roots(large, large + SPREAD_BYTES);
    check_stays_a_root(small, 1);
    check_stays_a_root(large, SPREAD);
}

CASE(a_root_that_is_mapped_anew_is_still_one) {
    GC_INIT();
    char *memory = map(SPREAD_BYTES);
    GC_add_roots(memory, memory + SPREAD_BYTES);
    for (int sharing = MAP_PRIVATE; sharing >= MAP_SHARED; sharing--) {
        churn(20);
        CHECK(mmap(memory, SPREAD_BYTES, PROT_READ | PROT_WRITE,
                   sharing | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == memory);
        check_stays_a_root(memory, SPREAD);
    }
}

CASE(narrow_removed_ranges_are_not_roots) {
    GC_INIT();
    char *memory = map(SPREAD_BYTES);
    GC_add_roots(memory, memory + SPREAD_BYTES);
    Watch *watched = fill(memory, SPREAD);
    GC_remove_roots(memory + 8, memory + SPREAD_BYTES);
    check_kept(watched, memory, SPREAD);
    GC_remove_roots(memory, memory + SPREAD_BYTES);
    CHECK(deaths_after_collecting(watched) >= NEARLY_ALL);
    GC_add_roots(memory, memory + SPREAD_BYTES);
    watched = fill(memory, SPREAD);
    GC_clear_roots();
    CHECK(deaths_after_collecting(watched) >= NEARLY_ALL);
}

CASE(ours_has_no_limit_on_roots) {
    enum { ROOTS = 100000 };
    void **slots = (void **)map(2 * sizeof *slots * ROOTS);
    for (size_t i = 0; i < ROOTS; i++) {
        GC_add_roots(&slots[2 * i], &slots[2 * i + 1]);
        slots[2 * i] = cell_new(i, NULL);
    }
    collect();
    churn(20);
    for (size_t i = 0; i < ROOTS; i++)
        CHECK(cell_is(slots[2 * i], i));
}

CASE(a_loaded_library_holds_roots) {
    GC_INIT();
    for (int round = 0; round < 2; round++) {
        void *plugin = dlopen(getenv("PLUGIN"), RTLD_NOW);
        CHECK(plugin);
        void *slots = dlsym(plugin, "plugin_slots");
        Watch *watched = fill(slots, 20);
        check_kept(watched, slots, 20);
        dlclose(plugin);
        CHECK(deaths_after_collecting(watched) >= NEARLY_ALL);
    }
}

static struct {
    GC_push_other_roots_proc previous;
    char *memory;
    void *marked;
    int starts, unanswered_starts;
} pushing;

static void note_start(void) {
    CHECK(pushing.unanswered_starts++ == 0);
    pushing.starts++;
}

static void push_memory(void) {
    pushing.unanswered_starts = 0;
    GC_push_all(pushing.memory, pushing.memory + SPREAD_BYTES / 2);
    GC_push_all_eager(pushing.memory + SPREAD_BYTES / 2, pushing.memory + SPREAD_BYTES);
    GC_set_mark_bit(pushing.marked);
    pushing.previous();
}

CASE(a_callback_pushes_roots_after_each_start_callback) {
    GC_set_no_dls(1);
    GC_INIT();
    pushing.memory = map(SPREAD_BYTES);
    Watch *marked = watch_new();
    pushing.marked = watch(marked, GC_malloc_atomic(100));
    pushing.previous = GC_get_push_other_roots();
    GC_set_push_other_roots(push_memory);
    GC_set_start_callback(note_start);
    check_stays_a_root(pushing.memory, SPREAD);
    CHECK(deaths(marked) == 0 && pushing.starts >= 6);
}

static struct {
    ucontext_t caller, own;
    struct GC_stack_base caller_base;
    char *caller_top;
    GC_push_other_roots_proc previous;
} coroutine;

static void run_coroutine(void) {
    void *slots[BATCH];
    check_stays_a_root(slots, 1);
}

static void push_caller(void) {
    GC_push_all_eager(coroutine.caller_top, coroutine.caller_base.mem_base);
    coroutine.previous();
}

static void check_coroutine(char *stack, size_t bytes, bool declared) {
    void *slots[BATCH];
    Watch *watched = fill(slots, 1);
    getcontext(&coroutine.own);
    coroutine.own.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    coroutine.own.uc_link = &coroutine.caller;
    makecontext(&coroutine.own, run_coroutine, 0);
    if (declared) {
        GC_get_my_stackbottom(&coroutine.caller_base);
        coroutine.caller_top = (char *)slots;
        coroutine.previous = GC_get_push_other_roots();
        GC_set_push_other_roots(push_caller);
        GC_set_stackbottom(NULL, &(struct GC_stack_base){stack + bytes});
    }
    swapcontext(&coroutine.caller, &coroutine.own);
    if (declared) {
        GC_set_stackbottom(NULL, &coroutine.caller_base);
        GC_set_push_other_roots(coroutine.previous);
    }
    check_kept(watched, slots, 1);
}

CASE(a_declared_coroutine_stack_is_scanned) {
    GC_INIT();
    check_coroutine(map(1 << 20), 1 << 20, true);
}

CASE(ours_scans_an_undeclared_coroutine_stack) {
    GC_INIT();
    check_coroutine(map(1 << 20), 1 << 20, false);
    check_coroutine(GC_malloc_atomic(1 << 20), 1 << 20, false);
}

/* Between its allocations a single thread may keep pointers anywhere, and sleeps undisturbed. */
CASE(narrow_collections_happen_only_in_allocations) {
    Cell *list = NULL;
    volatile GC_word *hidden = malloc(sizeof *hidden);
    for (GC_word i = 0; i < 1500000; i++) {
        list = cell_new(i, list);
        if (i % 20000 == 0) {
            *hidden = GC_HIDE_POINTER(list);
            list = NULL;
            CHECK(nanosleep(&(struct timespec){.tv_nsec = 3000000}, NULL) == 0);
            list = GC_REVEAL_POINTER(*hidden);
        }
    }
    for (GC_word i = 1500000; i--; list = list->next)
        CHECK(cell_is(list, i));
    free((void *)hidden);
}
