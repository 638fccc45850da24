/* Giving memory back, and living within a limit. The limited_ cases run under one of 160 MiB. */
#include <dlfcn.h>

#include "tests/programs/harness.h"

static void **volatile list;

/* Returns how much it got. */
static NOINLINE size_t grow(size_t bytes) {
    size_t got = 0;
    for (void **node; got < bytes && (node = malloc(OBJECT_BYTES)); got += OBJECT_BYTES) {
        memset(node, 1, OBJECT_BYTES);
        *node = list;
        list = node;
    }
    return got;
}

/* Node by node, so that a stale pointer to one keeps only that one. */
static NOINLINE void let_go(bool by_freeing) {
    while (list) {
        void **node = list;
        list = *node;
        *node = NULL;
        if (by_freeing)
            free(node);
    }
}

static void spike_then_idle(bool by_freeing) {
    size_t before = resident_bytes();
    CHECK(grow(200 * MIB) >= 200 * MIB && resident_bytes() > before + 160 * MIB);
    let_go(by_freeing);
    /* Reading the RSS allocates a little, so it is seldom done. */
    for (int seconds = 0; resident_bytes() > before + 40 * MIB; seconds++, sleep(1))
        if (seconds == 25)
            fail("RSS stays at %zu MiB, from %zu", resident_bytes() / MIB, before / MIB);
}

CASE(falls_after_a_spike_is_freed) {
    spike_then_idle(true);
}

CASE(falls_after_a_spike_is_lost) {
    spike_then_idle(false);
}

FRESH_CASE(falls_after_big_buffers_are_freed) {
    size_t before = resident_bytes();
    free(memset(malloc(200 * MIB), 1, 200 * MIB));
    for (int seconds = 0; resident_bytes() > before + 40 * MIB; seconds++, sleep(1))
        CHECK(seconds < 25);
}

/* A busy heap keeps as much empty memory as it has in use, so half of the spike must go. */
CASE(falls_after_a_spike_while_busy) {
    size_t before = resident_bytes();
    grow(200 * MIB);
    let_go(false);
    for (int round = 0; resident_bytes() > before + 100 * MIB; round++, leak(MIB))
        if (round == 4000 || usleep(5000) != 0)
            fail("RSS stays at %zu MiB, from %zu", resident_bytes() / MIB, before / MIB);
}

enum { CROWD = 64, WINDOW = 4096 };

static void *(*collected)(size_t bytes);
static _Atomic size_t most_used;

/* Each object lives long enough to be published, so only a global cycle can take it. */
static void *fill_a_window(void *gauges) {
    void *volatile *window = collected(WINDOW * sizeof(void *));
    for (size_t i = 0; i < 16 * MIB / 64; i++) {
        CHECK((window[i % WINDOW] = collected(60)));
        if (i % WINDOW == 0 && ((Gauges *)gauges)->used_bytes > most_used)
            most_used = ((Gauges *)gauges)->used_bytes;
    }
    return NULL;
}

FRESH_CASE(bounded_with_far_more_threads_than_processors) {
    pthread_t threads[CROWD];
    Shared *shared = telemetry();
    CHECK((collected = (void *(*)(size_t))dlsym(RTLD_DEFAULT, "isogc_alloc")));
    for (size_t i = 0; i < CROWD; i++)
        threads[i] = spawn(fill_a_window, &shared->gauges);
    for (size_t i = 0; i < CROWD; i++)
        join(threads[i]);
    if (most_used > 400 * MIB || shared->counters.global_cycles < 2)
        fail("16 MiB were live and %zu in use, after %d global cycles", most_used / MIB,
             (int)shared->counters.global_cycles);
}

static _Atomic bool enough;

static void *fill_windows(void *gauges) {
    while (!enough)
        fill_a_window(gauges);
    return NULL;
}

/* A snapshot judges nothing that is allocated meanwhile, so each could leave more to the next. */
FRESH_CASE(levels_off_with_far_more_threads_than_processors) {
    pthread_t threads[CROWD];
    Shared *shared = telemetry();
    CHECK((collected = (void *(*)(size_t))dlsym(RTLD_DEFAULT, "isogc_alloc")));
    for (size_t i = 0; i < CROWD; i++)
        threads[i] = spawn(fill_windows, &shared->gauges);
    for (; shared->counters.global_cycles < 50; usleep(5000))
        if (most_used > GIB)
            fail("16 MiB were live and %zu in use", most_used / MIB);
    enough = true;
    for (size_t i = 0; i < CROWD; i++)
        join(threads[i]);
}

/* Left to itself the heap would grow to twice what is live. */
CASE(limited_heap_is_paced) {
    CHECK(grow(70 * MIB) >= 70 * MIB);
    size_t peak = 0;
    for (int i = 0; i < 200; i++, leak(2 * MIB))
        peak = resident_bytes() > peak ? resident_bytes() : peak;
    /* ISOGC_MAX_HEAP leaves out the tables beside the heap. */
    if (peak > (getenv("ISOGC_MAX_HEAP") ? 176 : 160) * MIB)
        fail("RSS reached %zu MiB", peak / MIB);
}

CASE(limited_heap_collects_then_returns_null) {
    static void *volatile slots[TREASURES];
    bury(slots);
    for (int round = 0; round < 2; round++) {
        errno = 0;
        size_t got = grow(GIB);
        CHECK(errno == ENOMEM && got > 110 * MIB && got < 160 * MIB);
        CHECK(!calloc(1, 50 * MIB) && !realloc(slots[0], 50 * MIB));
        let_go(false);
    }
    CHECK((list = malloc(100 * MIB)));
    check_treasures();
}
