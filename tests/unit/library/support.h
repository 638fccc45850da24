/* What the tests of the library's modules share. */
#ifndef ISOGC_TESTS_UNIT_LIBRARY_SUPPORT_H
#define ISOGC_TESTS_UNIT_LIBRARY_SUPPORT_H

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "libisogc/heap/blocks.h"
#include "libisogc/heap/verify.h"

#include <cmocka.h>

#define TEST cmocka_unit_test

enum { THREADS = 4 };

/* A number below the limit. The first call takes the seed from $SEED or chance, and prints it. */
static inline uint64_t below(uint64_t limit) {
    static bool seeded;
    if (!seeded) {
        const char *given = getenv("SEED");
        unsigned seed = given ? strtoul(given, NULL, 10) : os_random();
        print_message("SEED=%u\n", seed);
        srandom(seed);
        seeded = true;
    }
    return ((uint64_t)random() << 31 | random()) % limit;
}

/* Runs the function in THREADS threads, each given its number from 0. */
static inline void in_threads(void *(*function)(void *)) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, function, (void *)i), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static inline int start_heap(void **unused) {
    classes_init();
    colours_init(false);
    blocks_init(GIB);
    return 0;
}

static inline void assert_holds(Violation violation) {
    if (violation.broken)
        fail_msg("at %p, %s", (void *)violation.where, invariant_text(violation.broken));
}

/* Takes a slot as allocation would, and gives it this state. */
static inline Address take_object(Cache *cache, Kind kind, size_t bytes, uint8_t state) {
    Bin *bin = &cache->bins[kind][class_for(bytes)];
    if (bin_empty(bin) && !cache_refill(cache, kind, class_for(bytes)))
        abort();
    Address object = (Address)bin_pop(bin, size_classes[class_for(bytes)].bytes);
    poke(*state_of(object), state);
    return object;
}

static inline void give_object(Cache *cache, Address object) {
    const Block *block = block_at(block_index(object));
    Bin *bin = &cache->bins[peek(block->kind)][peek(block->size_class)];
    if (bin_full(bin))
        cache_make_room(cache, bin, peek(block->size_class));
    bin_push(bin, (void *)object);
}

/* Which pages of a mapping of at most 64 were visited, as bits. */
typedef struct {
    char *start;
    uint64_t pages;
} PageSet;

static inline void add_pages(Range pages, void *context) {
    PageSet *set = context;
    for (Address at = pages.start; at < pages.end; at += PAGE_BYTES)
        set->pages |= (uint64_t)1 << (at - (Address)set->start) / PAGE_BYTES;
}

static inline Range pages_at(const void *start, size_t count) {
    return (Range){(Address)start, (Address)start + count * PAGE_BYTES};
}

/* What the function wrote to standard error. */
static inline const char *errors_of(void (*function)(void)) {
    static char text[1024];
    int ends[2], saved = dup(STDERR_FILENO);
    assert_int_equal(pipe(ends), 0);
    dup2(ends[1], STDERR_FILENO);
    function();
    dup2(saved, STDERR_FILENO);
    close(saved);
    close(ends[1]);
    text[most(read(ends[0], text, sizeof text - 1), 0)] = '\0';
    close(ends[0]);
    return text;
}

#endif
