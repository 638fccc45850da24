/* Objects by handles that the collector cannot see, so that a test says exactly what points where.
 * No real pointer stays in the caller's frame or registers. */
#ifndef ISOGC_TESTS_GRAPH_HANDLES_H
#define ISOGC_TESTS_GRAPH_HANDLES_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "libisogc/collect/allocate.h"

#include <cmocka.h>

#include "isogc.h"
#include "libisogc/collect/settings.h"
#include "libisogc/telemetry/telemetry.h"
#include "tests/graph/inspect.h"
#include "tests/graph/stepper.h"

#define OPAQUE static __attribute__((noinline, unused))

typedef Address Handle;

#define NOTHING (~(Handle)0)

/* In a page of their own, which nothing else dirties. */
static _Alignas(PAGE_BYTES) void *volatile roots[PAGE_BYTES / sizeof(void *)];

INLINE void *pointer_of(Handle handle) {
    __asm__ volatile("" : "+r"(handle));
    return (void *)~handle;
}

OPAQUE Handle make_of_kind(Kind kind, size_t bytes) {
    return ~(Address)allocate(kind, bytes);
}

/* One verdict frees it. */
OPAQUE Handle make(size_t bytes) {
    return make_of_kind(KIND_COLLECTED, bytes);
}

/* Its slot will be the next of its size to be handed out. */
OPAQUE void discard(Handle object) {
    heap_enter(local.thread);
    cache_flush(&local.thread->cache);
    heap_leave(local.thread);
    free(pointer_of(object));
}

OPAQUE void set_root(size_t index, Handle target) {
    ISOGC_STORE(&roots[index], pointer_of(target));
}

OPAQUE void set_field(Handle holder, size_t offset, Handle target) {
    ISOGC_STORE((void **)((char *)pointer_of(holder) + offset), pointer_of(target));
}

OPAQUE uint8_t colour_of(Handle object) {
    return peek(*state_of((Address)pointer_of(object))) & COLOUR_BITS;
}

OPAQUE bool lives(Handle object) {
    return is_alive((Address)pointer_of(object));
}

OPAQUE bool is_public(Handle object) {
    return colour_of(object) == peek(palette.marked);
}

/* A rooted object that is marked, and whose page is clean. */
OPAQUE Handle make_old(size_t root, size_t bytes) {
    Handle object = make(bytes);
    set_root(root, object);
    cycle_run(SCOPE_GLOBAL);
    if (shared->gauges.route != ROUTE_TRACKING) {
        print_message("this kernel does not track dirty pages\n");
        skip();
    }
    assert_true(is_public(object));
    return object;
}

/* The teardown of each test. */
OPAQUE int leave_heap_sound(void **unused) {
    cycle_finish();
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        roots[i] = NULL;
    /* No pause overruns this, however slow the machine. */
    settings.pause_ns = 60 * SECOND;
    cycle_run(SCOPE_GLOBAL);
    verify_heap(shared->gauges.route == ROUTE_TRACKING ? HEAP_WATCHED : HEAP_AT_REST);
    return 0;
}

OPAQUE int start_stepping(void **unused) {
    stepper_init();
    return leave_heap_sound(unused);
}

#define STEPPED(test) cmocka_unit_test_teardown(test, leave_heap_sound)

#endif
