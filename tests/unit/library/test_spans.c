/* Spans, their lists and their notes, and large objects. */
#include "tests/unit/library/support.h"

static Range take_run(BlockIndex first, uint16_t *cursor, size_t wanted) {
    void *none;
    return span_take(first, cursor, (Refill){.run_slots = wanted, .top = &none}).run;
}

static size_t take_listed(BlockIndex first, uint16_t *cursor, void **top, size_t wanted) {
    return span_take(first, cursor, (Refill){.listed_slots = wanted, .top = top}).listed;
}

static void assert_run(Range run, BlockIndex first, size_t from_slot, size_t count) {
    assert_int_equal(run.start, block_address(first) + from_slot * 64);
    assert_int_equal(range_bytes(run), count * 64);
    for (Address slot = run.start; slot < run.end; slot += 64)
        assert_int_equal(atomic_exchange(state_of(slot), STATE_CACHED), STATE_FREE);
    assert_holds(heap_verify(HEAP_CLOSED));
}

static void a_run_ends_at_a_taken_slot_and_a_short_one_is_left(void **unused) {
    uint16_t cursor = 0;
    BlockIndex first = span_acquire(KIND_MALLOC, class_for(64), 1);
    Range front = take_run(first, &cursor, 50), one = take_run(first, &cursor, 1);
    Range back = take_run(first, &cursor, 10000);
    assert_run(front, first, 0, 50);
    assert_run(one, first, 50, 1);
    assert_run(back, first, 51, BLOCK_BYTES / 64 - 51);
    assert_true(range_empty(take_run(first, &cursor, 1)));
    span_return_run(front);
    span_return_run(back);
    cursor = 45 * 64 / GRANULE_BYTES;
    assert_run(take_run(first, &cursor, 100), first, 45, 0);
    cursor = 0;
    assert_run(front = take_run(first, &cursor, 100), first, 0, 50);
    span_disown(first);
    span_return_run(front);
    span_return_run(one);
    assert_true(block_is_free(first));
}

static void a_span_goes_from_owned_to_full_to_listed_to_gone(void **unused) {
    unsigned class = class_for(512);
    size_t count = size_classes[class].slots;
    void *slots[BLOCK_BYTES / 512];
    uint16_t cursor = 0;
    BlockIndex first = span_acquire(KIND_MALLOC, class, 1);
    assert_int_equal(take_listed(first, &cursor, slots + count, count), count);
    assert_int_equal(take_listed(first, &cursor, slots + count, count), 0);
    span_disown(first);
    assert_false(span_is_listed(first));
    spans_return_slots(slots, count / 2);
    assert_true(span_is_listed(first));
    assert_holds(heap_verify(HEAP_CLOSED));

    BlockIndex other_kind = span_acquire(KIND_COLLECTED, class, 2);
    assert_int_not_equal(other_kind, first);
    span_disown(other_kind);
    assert_int_equal(span_acquire(KIND_MALLOC, class, 2), first);
    assert_false(span_is_listed(first));
    /* Empty, it still stays with its owner. */
    spans_return_slots(slots + count / 2, count / 2);
    assert_false(block_is_free(first));
    span_disown(first);
    assert_true(block_is_free(first));
    assert_false(span_lock(first));
    assert_holds(heap_verify(HEAP_CLOSED));
}

static void the_search_for_slots_wraps_round_and_takes_each_once(void **unused) {
    void *slots[8], *again[3];
    uint16_t cursor = 0;
    BlockIndex first = span_acquire(KIND_MALLOC, class_for(4096), 1);
    assert_int_equal(take_listed(first, &cursor, slots + 7, 7), 7);
    spans_return_slots(slots + 2, 2);
    assert_int_equal(take_listed(first, &cursor, again + 3, 100), 3);
    assert_ptr_equal(again[0], block_address(first) + 7 * 4096);
    assert_ptr_equal(again[1], slots[2]);
    assert_ptr_equal(again[2], slots[3]);
    assert_holds(heap_verify(HEAP_CLOSED));
}

static void a_large_object_resizes_in_place_and_says_what_needs_zeroing(void **unused) {
    Range soiled;
    int64_t used = peek(heap_used);
    Address object = large_take(KIND_MALLOC, 100 * KIB, 16, 1, &soiled);
    size_t had = 100 * KIB;
    for (int step = 0; step < 200; step++) {
        memset((void *)object, 1, had);
        size_t bytes = round_up(LARGEST_SLOT + below(300 * KIB), GRANULE_BYTES);
        assert_true(large_resize(object, bytes, &soiled));
        for (Address at = object + had; at < object + bytes; at += 256)
            assert_true(!*(char *)at || range_holds(soiled, at));
        assert_true(range_empty(soiled) || soiled.start >= object + had);
        assert_int_equal(slot_bytes(block_index(object)), had = bytes);
        assert_int_equal(slot_of(object + bytes - 1), object);
        assert_int_equal(peek(heap_used) - used, bytes);
    }
    Address neighbour = large_take(KIND_MALLOC, MIB, 16, 1, &soiled);
    assert_false(large_resize(object, neighbour - object + 1, &soiled));
    assert_holds(heap_verify(HEAP_CLOSED));
    large_free(object);
    large_free(neighbour);
    assert_int_equal(peek(heap_used), used);
    assert_true(block_is_free(block_index(object)));
}

static void a_note_covers_every_chunk_and_goes_with_its_span(void **unused) {
    Range soiled;
    Address object = large_take(KIND_MALLOC, 2 * CHUNK_BYTES, 16, 1, &soiled);
    span_note_black(block_index(object));
    assert_true(large_resize(object, 4 * CHUNK_BYTES, &soiled));
    for (size_t at = 0; at < 4 * CHUNK_BYTES; at += BLOCK_BYTES)
        assert_int_equal(peek(*chunk_marked(object + at)), peek(palette.marked));
    large_free(object);
    assert_int_equal(large_take(KIND_MALLOC, 4 * CHUNK_BYTES, 16, 1, &soiled), object);
    assert_int_not_equal(peek(block_at(block_index(object))->marked), peek(palette.marked));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_run_ends_at_a_taken_slot_and_a_short_one_is_left),
        TEST(a_span_goes_from_owned_to_full_to_listed_to_gone),
        TEST(the_search_for_slots_wraps_round_and_takes_each_once),
        TEST(a_large_object_resizes_in_place_and_says_what_needs_zeroing),
        TEST(a_note_covers_every_chunk_and_goes_with_its_span),
    };
    return cmocka_run_group_tests(tests, start_heap, NULL);
}
