/* What the cases for libgc's interface share: objects that know whether they are whole, and links
 * that tell whether they have died. */
#ifndef ISOGC_TESTS_LIBGC_SUPPORT_H
#define ISOGC_TESTS_LIBGC_SUPPORT_H

#define GC_THREADS
#include <gc/gc.h>
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>

#include "tests/libgc/cases.h"

typedef struct Cell {
    struct Cell *next;
    GC_word number, complement;
} Cell;

static inline Cell *cell_new(GC_word number, Cell *next) {
    Cell *cell = GC_malloc(sizeof *cell);
    *cell = (Cell){next, number, ~number};
    return cell;
}

static inline bool cell_is(const Cell *cell, GC_word number) {
    return cell->number == number && cell->complement == ~number;
}

/* Enough garbage for several cycles, and to overwrite whatever they wrongly free. */
static inline void churn(size_t mib) {
    for (size_t i = 0; i < mib << 15; i++)
        cell_new(0, NULL);
}

static inline void collect(void) {
    for (int i = 0; i < 2; i++) {
        scrub_stack();
        GC_gcollect();
    }
}

typedef struct {
    size_t count;
    GC_word links[BATCH];
} Watch;

static inline Watch *watch_new(void) {
    return calloc(1, sizeof(Watch));
}

static inline void *watch(Watch *watched, void *object) {
    GC_word *link = &watched->links[watched->count++];
    *link = GC_HIDE_POINTER(object);
    CHECK(GC_general_register_disappearing_link((void **)link, object) == GC_SUCCESS);
    return object;
}

static inline size_t deaths(const Watch *watched) {
    size_t count = 0;
    for (size_t i = 0; i < watched->count; i++)
        count += !watched->links[i];
    return count;
}

static inline size_t deaths_after_collecting(const Watch *watched) {
    churn(10);
    collect();
    return deaths(watched);
}

/* Puts a watched cell in each of a batch of slots, so many words apart. */
static NOINLINE __attribute__((unused)) Watch *fill(void *first, size_t stride) {
    Watch *watched = watch_new();
    for (size_t i = 0; i < BATCH; i++)
        ((Cell **)first)[i * stride] = watch(watched, cell_new(i, NULL));
    return watched;
}

static inline void check_kept(const Watch *watched, void *first, size_t stride) {
    CHECK(deaths_after_collecting(watched) == 0);
    for (size_t i = 0; i < BATCH; i++)
        CHECK(cell_is(((Cell **)first)[i * stride], i));
}

#endif
