/* libgc's allocation functions. */
#include <errno.h>

#include "tests/libgc/support.h"

static const size_t SIZES[] = {0, 1, 15, 16, 17, 255, 256, 4096, 65519, 65535, 65536, 3 << 20};

static bool all_are(const void *bytes, int value, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (((const char *)bytes)[i] != value)
            return false;
    return true;
}

static void check_sizes(size_t spare) {
    for (size_t i = 0; i < 40 * sizeof SIZES / sizeof *SIZES; i++) {
        size_t bytes = SIZES[i % (sizeof SIZES / sizeof *SIZES)];
        char *object = GC_malloc(bytes);
        CHECK(object && (GC_word)object % 16 == 0 && all_are(object, 0, bytes));
        CHECK(GC_size(object) >= bytes + spare && GC_is_heap_ptr(object));
        CHECK(GC_base(object + bytes / 2) == object);
        CHECK(!spare || GC_base(object + bytes) == object);
        memset(object, 'x', bytes);
        if (i % 5)
            GC_free(object);
    }
    CHECK(!GC_base(&spare) && !GC_is_heap_ptr(&spare));
    void *from_malloc = malloc(1);
    CHECK(!GC_base(from_malloc) && !GC_is_heap_ptr(from_malloc));
    free(from_malloc);
    GC_free(NULL);
}

CASE(sizes_without_init) {
    check_sizes(1);
}

CASE(sizes_without_interior_pointers) {
    GC_set_all_interior_pointers(0);
    GC_INIT();
    CHECK(!GC_get_all_interior_pointers() && GC_size(GC_malloc(16)) == 16);
    check_sizes(0);
}

static void check_displaced(size_t offset) {
    char **slots = GC_malloc(BATCH * sizeof *slots);
    Watch *watched = fill(slots, 1);
    for (size_t i = 0; i < BATCH; i++)
        slots[i] += offset;
    CHECK(deaths_after_collecting(watched) == 0);
    GC_reachable_here(slots);
}

CASE(a_pointer_past_the_end_keeps_its_object) {
    check_displaced(sizeof(Cell));
}

CASE(a_registered_displacement_keeps_its_object) {
    GC_set_all_interior_pointers(0);
    GC_INIT();
    GC_register_displacement(1);
    check_displaced(1);
}

CASE(garbage_is_reclaimed) {
    churn(200);
    CHECK(GC_get_heap_size() < 64 << 20 && GC_get_gc_no() > 3);
}

static void check_keeps_nothing(void *holder) {
    Watch *watched = fill(holder, 1);
    CHECK(deaths_after_collecting(watched) >= NEARLY_ALL);
    GC_reachable_here(holder);
}

CASE(atomic_objects_keep_nothing) {
    check_keeps_nothing(GC_malloc_atomic(BATCH * sizeof(void *)));
    check_keeps_nothing(GC_realloc(GC_malloc_atomic(8), BATCH * sizeof(void *)));
}

CASE(narrow_atomic_uncollectable_objects_keep_nothing) {
    check_keeps_nothing(GC_malloc_atomic_uncollectable(BATCH * sizeof(void *)));
}

CASE(uncollectable_objects_are_roots) {
    volatile GC_word scanned =
        GC_HIDE_POINTER(GC_realloc(GC_malloc_uncollectable(8), BATCH * sizeof(void *)));
    volatile GC_word text = GC_HIDE_POINTER(
        memset(GC_realloc(GC_malloc_atomic_uncollectable(1), sizeof(Cell)), 'u', sizeof(Cell)));
    Watch *watched = fill(GC_REVEAL_POINTER(scanned), 1);
    CHECK(deaths_after_collecting(watched) == 0);
    for (int i = 0; i < 100000; i++)
        memset(GC_malloc_atomic(sizeof(Cell)), 0, sizeof(Cell));
    CHECK(all_are(GC_REVEAL_POINTER(text), 'u', sizeof(Cell)));
    GC_free(GC_REVEAL_POINTER(scanned));
    CHECK(deaths_after_collecting(watched) >= NEARLY_ALL);
}

CASE(realloc_keeps_the_front_and_zeroes_the_rest) {
    char *object = NULL;
    for (size_t had = 0, bytes = 5; bytes < 1 << 22; had = bytes, bytes += bytes / 3) {
        object = GC_realloc(object, bytes);
        CHECK(all_are(object, 'r', had) && all_are(object + had, 0, bytes - had));
        memset(object, 'r', bytes);
    }
    object = GC_realloc(GC_realloc(GC_realloc(object, 100), 70), 100);
    CHECK(all_are(object, 'r', 70) && all_are(object + 70, 0, 30));
    CHECK(!GC_realloc(object, 0));
}

CASE(text_and_alignment) {
    CHECK(strcmp(GC_strdup("text"), "text") == 0 && strcmp(GC_strndup("text", 2), "te") == 0);
    CHECK(!GC_strdup(NULL));
    for (size_t alignment = 8; alignment <= 4096; alignment *= 2)
        CHECK((GC_word)GC_memalign(alignment, 40) % alignment == 0);
    void *object = NULL;
    CHECK(GC_posix_memalign(&object, 24, 8) == EINVAL);
    CHECK(GC_posix_memalign(&object, 64, 8) == 0 && object);
}

CASE(batches_are_zeroed_lists) {
    GC_INIT();
    Cell *kept = NULL;
    void *list = NULL;
    for (GC_word number = 0; number < 1000000; number++) {
        if (!list && number % 2)
            list = GC_malloc_many(sizeof(Cell));
        else if (!list)
            GC_generic_malloc_many(32, GC_I_NORMAL, &list);
        Cell *cell = list;
        list = GC_NEXT(cell);
        CHECK(cell->number == 0 && cell->complement == 0 && GC_size(cell) > sizeof *cell);
        *cell = (Cell){number % 4 ? NULL : kept, number, ~number};
        kept = number % 4 ? kept : cell;
    }
    for (GC_word number = 1000000; number; kept = kept->next)
        CHECK(cell_is(kept, number -= 4));
}

CASE(the_debugging_functions_work) {
    Cell *cell = GC_debug_malloc(sizeof *cell, GC_EXTRAS);
    cell->next = cell_new(7, NULL);
    cell = GC_debug_realloc(cell, 1000, GC_EXTRAS);
    GC_debug_free(GC_debug_malloc_atomic(8, GC_EXTRAS));
    churn(10);
    collect();
    CHECK(cell_is(cell->next, 7));
}

/* With libisogc, a block that only an atomic object points to must not be taken for a leak. */
CASE(an_atomic_object_may_own_memory_from_malloc) {
    enum { BLOCK = 64 << 10 };
    char **blocks = GC_malloc_atomic(BATCH * sizeof *blocks);
    for (size_t i = 0; i < BATCH; i++)
        blocks[i] = memset(malloc(BLOCK), 'm', BLOCK);
    collect();
    collect();
    for (size_t i = 0; i < BATCH; i++) {
        CHECK(all_are(blocks[i], 'm', 64));
        free(blocks[i]);
    }
}
