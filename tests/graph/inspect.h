/* What the tests of the running collector ask of its insides. */
#ifndef ISOGC_TESTS_GRAPH_INSPECT_H
#define ISOGC_TESTS_GRAPH_INSPECT_H

#include "libisogc/collect/lifecycle.h"
#include "libisogc/collect/thread.h"
#include "libisogc/heap/verify.h"

/* Whether an object starts here that no verdict has gone against. One verdict does not free memory
 * from malloc, so this sees a missed pointer that the object's contents would not show. */
static inline bool is_alive(Address object) {
    uint8_t state;
    ColourSet condemned;
    do {
        state = atomic_load(state_of(object));
        condemned = atomic_load(&palette.dead[KIND_COLLECTED]);
    } while (state != atomic_load(state_of(object)));
    return (state & COLOUR_BITS) > COLOUR_LOST && !colour_in(state, condemned);
}

/* Whether the object has been freed, or found lost and kept. */
static inline bool is_gone(Address object) {
    return (peek(*state_of(object)) & COLOUR_BITS) <= COLOUR_LOST;
}

static inline void verify_while_closed(void *stillness) {
    Violation violation = heap_verify(*(Stillness *)stillness);
    if (!violation.broken)
        violation = cache_verify(&local.thread->cache);
    if (violation.broken)
        die("broken at %p: %s", (void *)violation.where, invariant_text(violation.broken));
}

/* Dies unless the invariants hold, for the heap and for this thread's cache. */
static inline void verify_heap(Stillness stillness) {
    lifecycle_exclusively(verify_while_closed, &stillness);
}

#endif
