/* Size classes, and finding a slot from an address in it. */
#include "tests/unit/library/support.h"

static void each_size_gets_the_smallest_class_that_holds_it(void **unused) {
    for (size_t bytes = 1; bytes <= LARGEST_SLOT; bytes++) {
        unsigned class = class_for(bytes);
        assert_in_range(class, 1, LAST_SLOT_CLASS);
        assert_in_range(bytes, size_classes[class - 1].bytes + 1, size_classes[class].bytes);
        assert_true(size_classes[class].bytes - bytes < most(GRANULE_BYTES, bytes / 8));
    }
}

static void slots_are_aligned_and_nearly_fill_their_span(void **unused) {
    for (const SizeClass *class = &size_classes[1]; class <= &size_classes[LAST_SLOT_CLASS];
         class ++) {
        size_t span_bytes = class->blocks * BLOCK_BYTES;
        assert_int_equal(class->bytes % GRANULE_BYTES, 0);
        assert_in_range(class->slots * class->bytes, span_bytes - span_bytes / 16, span_bytes);
        /* A bin's cursor counts granules in 16 bits, and the marker relies on the other. */
        assert_true(span_bytes / GRANULE_BYTES <= UINT16_MAX);
        assert_true(class->bytes > ONE_BLOCK_SLOTS_UP_TO || class->blocks == 1);
    }
}

static void the_first_and_last_byte_of_every_slot_lead_to_its_start(void **unused) {
    for (unsigned class = 1; class <= LAST_SLOT_CLASS; class ++) {
        BlockIndex first = span_acquire(class % 2 ? KIND_MALLOC : KIND_BYTES, class, 1);
        size_t bytes = size_classes[class].bytes;
        for (size_t i = 0; i < size_classes[class].slots; i++) {
            Address slot = block_address(first) + i * bytes;
            assert_int_equal(slot_of(slot), slot);
            assert_int_equal(slot_of(slot + bytes - 1), slot);
            assert_int_equal(span_of(slot + bytes - 1), first);
        }
    }
}

static void the_heap_holds_its_zones_and_nothing_beside_them(void **unused) {
    for (Zone zone = 0; zone < ZONES; zone++) {
        Range range = zone_range(zone);
        assert_true(heap_holds(range.start) && heap_holds(range.end - 1));
        assert_false(heap_holds(range.start - 1) || heap_holds(range.end));
        assert_false(heap_holds(range.start + TIB) || heap_holds(range.start - TIB));
    }
    assert_false(heap_holds(0) || heap_holds(UINTPTR_MAX));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_size_gets_the_smallest_class_that_holds_it),
        TEST(slots_are_aligned_and_nearly_fill_their_span),
        TEST(the_first_and_last_byte_of_every_slot_lead_to_its_start),
        TEST(the_heap_holds_its_zones_and_nothing_beside_them),
    };
    return cmocka_run_group_tests(tests, start_heap, NULL);
}
