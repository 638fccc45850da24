/* The heap's invariants, by name, and checking them. Only the tests call this. */
#ifndef ISOGC_HEAP_VERIFY_H
#define ISOGC_HEAP_VERIFY_H

#include "libisogc/heap/cache.h"

// clang-format off
#define HEAP_INVARIANTS(I) \
    I(TABLES_AGREE,     "a block is free or in one span, and has that span's class, kind and zone") \
    I(BLOCK_COUNT,      "the pool counts as taken exactly the blocks of spans") \
    I(STATES_AT_STARTS, "only the first granule of a slot has a state") \
    I(FREE_COUNT,       "a span's count of free slots is the number of its free states") \
    I(LISTS_AGREE,      "a span is in its class's list if and only if its place says so") \
    I(NONE_STRANDED,    "a span that no thread owns is not empty, and is listed if it has room") \
    I(COLOURS_FIT,      "only objects have flags, roots keep their colour, and what is lost is kept") \
    I(ONE_REQUEST,      "request objects lie only in a span that one thread holds for its requests") \
    I(CACHES_AGREE,     "a cache holds cached slots of each bin's class, and owns its bins' spans") \
    I(NOTES_COVER,      "a span with black objects is noted, and so is each of its chunks") \
    I(YOUNG_UNSETTLED,  "a span with young objects or suspects is unsettled") \
    I(DEAD_ARE_SWEPT,   "no dead object outlasts the sweep")
// clang-format on

#define INVARIANT_CONSTANT(name, meaning) INVARIANT_##name,
typedef enum { INVARIANTS_HOLD, HEAP_INVARIANTS(INVARIANT_CONSTANT) } Invariant;

typedef struct {
    Invariant broken;
    Address where;
} Violation;

/* Each allows more to be checked than the one before. */
typedef enum {
    HEAP_CLOSED, /* no thread is inside the gate, but fast paths may run and a cycle be under way */
    HEAP_AT_REST, /* nothing runs, and the last cycle was a global one that has ended */
    HEAP_WATCHED, /* and that cycle marked in this process, rather than in a snapshot */
} Stillness;

/* Both return the first violation that they find. A cache's thread must not be using it. */
Violation heap_verify(Stillness stillness);
Violation cache_verify(const Cache *cache);

/* "NAME: meaning". */
const char *invariant_text(Invariant invariant);

#endif
