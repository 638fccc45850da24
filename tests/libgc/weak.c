/* The finalizers and weak references of isogc.h. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "isogc.h"
#include "tests/libgc/cases.h"

typedef struct Cell {
    struct Cell *next;
    size_t number;
    char *text; /* from malloc */
    bool finalized;
} Cell;

static atomic_size_t finalized;

static void finalize(void *object, void *data) {
    Cell *cell = object;
    CHECK(!cell->finalized && (!cell->text || strcmp(cell->text, "owned") == 0));
    CHECK(!data || *(size_t *)data == cell->number);
    CHECK(!cell->next || cell->next->number == cell->number);
    free(cell->text);
    cell->finalized = true;
    finalized++;
}

static Cell *cell_new(size_t number, Cell *next) {
    Cell *cell = isogc_alloc(sizeof *cell);
    *cell = (Cell){next, number};
    return cell;
}

static size_t collect_and_finalize(void) {
    scrub_stack();
    isogc_collect();
    return isogc_run_finalizers();
}

static NOINLINE void make_pairs(enum isogc_order order, isogc_weak **weak) {
    for (size_t i = 0; i < BATCH; i++) {
        Cell *first = cell_new(i, cell_new(i, NULL));
        size_t *data = isogc_alloc_bytes(sizeof *data);
        *data = i;
        first->text = strdup("owned");
        CHECK(isogc_set_finalizer(first, finalize, data, order) == 0);
        CHECK(isogc_set_finalizer(first->next, finalize, NULL, order) == 0);
        weak[i] = isogc_weak_new(first);
        CHECK(isogc_weak_get(weak[i]) == first);
    }
}

static size_t cleared(isogc_weak **weak) {
    size_t count = 0;
    for (size_t i = 0; i < BATCH; i++)
        count += !isogc_weak_get(weak[i]);
    return count;
}

CASE(ordered_finalizers_take_a_cycle_each) {
    isogc_weak *weak[BATCH];
    make_pairs(ISOGC_ORDERED, weak);
    size_t first = collect_and_finalize();
    CHECK(first >= NEARLY_ALL && first == cleared(weak));
    CHECK(collect_and_finalize() >= NEARLY_ALL);
}

CASE(due_objects_wait_whole_for_their_finalizers) {
    isogc_weak *weak[BATCH];
    make_pairs(ISOGC_UNORDERED, weak);
    for (int i = 0; i < 4; i++) {
        scrub_stack();
        isogc_collect();
        for (int j = 0; j < 100000; j++)
            cell_new(SIZE_MAX, NULL);
    }
    CHECK(finalized == 0 && cleared(weak) >= NEARLY_ALL);
    CHECK(isogc_run_finalizers() == 2 * cleared(weak));
}

/* With no weak reference, a host without dirty tracking marks in a snapshot. */
CASE(finalizers_alone_run_as_they_fall_due) {
    for (size_t i = 0; i < 500000; i++) {
        isogc_set_finalizer(cell_new(i, cell_new(i, NULL)), finalize, NULL, ISOGC_ORDERED);
        isogc_run_finalizers();
    }
    collect_and_finalize();
    CHECK(finalized > 499000);
}

CASE(a_request_scope_leaves_watched_objects_to_cycles) {
    isogc_weak *weak[BATCH];
    isogc_request_begin();
    make_pairs(ISOGC_UNORDERED, weak);
    isogc_request_end();
    isogc_request_begin();
    for (int j = 0; j < 100000; j++)
        cell_new(SIZE_MAX, NULL);
    isogc_request_end();
    CHECK(collect_and_finalize() >= 2UL * NEARLY_ALL && cleared(weak) >= NEARLY_ALL);
}

CASE(only_collected_objects_are_accepted) {
    char *from_malloc = malloc(8), *object = isogc_alloc(64);
    void *refused[] = {NULL, from_malloc, object + 16, &finalized};
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
        errno = 0;
        CHECK(isogc_set_finalizer(refused[i], finalize, NULL, ISOGC_ORDERED) && errno == EINVAL);
        errno = 0;
        CHECK(!isogc_weak_new(refused[i]) && errno == EINVAL);
    }
    CHECK(isogc_set_finalizer(object, finalize, NULL, (enum isogc_order)9) == -1);
    free(from_malloc);
}

/* What a reference gives has not been finalized, and stays so while it is held. */
static void *use_cache(void *unused) {
    enum { ENTRIES = 50000, HELD = 64 };
    isogc_weak **cache = isogc_alloc(ENTRIES * sizeof(void *));
    Cell *held[HELD] = {0};
    for (size_t i = 0; i < 600000; i++) {
        size_t number = i * 7919 % ENTRIES;
        Cell *cell = cache[number] ? isogc_weak_get(cache[number]) : NULL, *old = held[i % HELD];
        if (!cell) {
            cache[number] = isogc_weak_new(cell = cell_new(number, NULL));
            isogc_set_finalizer(cell, finalize, NULL, ISOGC_UNORDERED);
        }
        CHECK(cell->number == number && !cell->finalized);
        CHECK(!old || (!old->finalized && isogc_weak_get(cache[old->number]) == old));
        held[i % HELD] = cell;
        cell_new(0, NULL);
        isogc_run_finalizers();
    }
    return unused;
}

CASE(threads_read_references_with_no_lock) {
    pthread_t other;
    CHECK(pthread_create(&other, NULL, use_cache, NULL) == 0);
    use_cache(NULL);
    pthread_join(other, NULL);
    CHECK(finalized > 50000);
}

CASE(a_freed_reference_leaves_its_successor_alone) {
    static Cell *volatile cells[BATCH];
    static size_t *volatile successors[BATCH];
    for (size_t i = 0; i < BATCH; i++) {
        free(isogc_weak_new(cells[i] = cell_new(i, NULL)));
        successors[i] = isogc_alloc_bytes(sizeof(size_t));
        *successors[i] = i + 1;
    }
    for (size_t i = 0; i < BATCH; i++)
        cells[i] = NULL;
    collect_and_finalize();
    for (size_t i = 0; i < BATCH; i++)
        CHECK(*successors[i] == i + 1);
}
