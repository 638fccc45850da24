/* The verifier: each invariant is broken once, and it must name that one. */
#include "tests/unit/library/support.h"

static Cache cache = {.owner = 1};

#define BREAKS(name, field, value)                                                                 \
    do {                                                                                           \
        uint64_t before = field;                                                                   \
        field = value;                                                                             \
        Violation found = heap_verify(HEAP_WATCHED);                                               \
        assert_int_equal(found.broken ? found.broken : cache_verify(&cache).broken,                \
                         INVARIANT_##name);                                                        \
        field = before;                                                                            \
    } while (0)

static void each_broken_invariant_is_named(void **unused) {
    Range soiled;
    Address young = take_object(&cache, KIND_COLLECTED, 64, peek(palette.young));
    Address marked = take_object(&cache, KIND_COLLECTED, 64, peek(palette.marked));
    Address large = large_take(KIND_MALLOC, 100 * KIB, 16, 1, &soiled);
    BlockIndex first = span_of(young);
    span_note_black(first);
    assert_holds(heap_verify(HEAP_WATCHED));
    assert_holds(cache_verify(&cache));

    BREAKS(TABLES_AGREE, block_at(block_index(large) + 1)->behind, 0);
    BREAKS(TABLES_AGREE, block_at(first)->kind, KIND_BYTES);
    BREAKS(STATES_AT_STARTS, *state_of(young + 16), peek(palette.young));
    BREAKS(STATES_AT_STARTS, *state_of(large + MIB), peek(palette.young));
    BREAKS(FREE_COUNT, *state_of(young), STATE_FREE);
    BREAKS(FREE_COUNT, span_at(first)->free_slots, span_at(first)->free_slots + 100);
    BREAKS(LISTS_AGREE, span_at(first)->place, PLACE_AVAILABLE);
    BREAKS(NONE_STRANDED, span_at(first)->place, PLACE_FULL);
    BREAKS(COLOURS_FIT, *state_of(young), STATE_CACHED | FLAG_SAMPLED);
    BREAKS(COLOURS_FIT, *state_of(large), COLOUR_LOST);
    BREAKS(ONE_REQUEST, *state_of(young), COLOUR_REQUEST);
    BREAKS(CACHES_AGREE, span_at(first)->owner, 2);
    BREAKS(CACHES_AGREE, cache.bins[KIND_COLLECTED][class_for(64)].run.start, marked);
    BREAKS(NOTES_COVER, block_at(first)->marked, 0);
    BREAKS(NOTES_COVER, *chunk_marked(marked), 0);
    BREAKS(YOUNG_UNSETTLED, block_at(first)->unsettled, false);
    BREAKS(DEAD_ARE_SWEPT, *state_of(young), __builtin_ctz(peek(palette.dead[KIND_COLLECTED])));
    assert_holds(heap_verify(HEAP_WATCHED));
    blocks_give(block_index(large + MIB), 1);
    assert_int_equal(heap_verify(HEAP_CLOSED).broken, INVARIANT_BLOCK_COUNT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_broken_invariant_is_named),
    };
    return cmocka_run_group_tests(tests, start_heap, NULL);
}
