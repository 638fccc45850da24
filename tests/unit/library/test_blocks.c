/* Runs of blocks. */
#include "libisogc/os/mappings.h"
#include "tests/unit/library/support.h"

static uint8_t *byte_of(size_t block) {
    return (uint8_t *)block_address(block) + BLOCK_BYTES / 2;
}

static void runs_never_overlap_and_are_zero_unless_said_to_be_soiled(void **unused) {
    struct {
        BlockIndex first;
        size_t count;
    } runs[100] = {0};
    size_t taken = 0;
    for (int step = 0; step < 3000; step++) {
        size_t i = below(COUNT_OF(runs)), count = 1 + below(below(8) ? 4 : 100);
        for (size_t block = 0; block < runs[i].count; block++)
            assert_int_equal(*byte_of(runs[i].first + block), i + 1);
        if (runs[i].count)
            blocks_give(runs[i].first, runs[i].count);
        if (!below(16))
            blocks_trim(0);
        Zone zone = below(ZONES);
        size_t alignment = 1 << below(below(4) ? 1 : 7);
        Range soiled;
        BlockIndex first = blocks_take(zone, count, alignment, &soiled);
        assert_true(range_holds(zone_mapped(zone), block_address(first + count) - 1));
        assert_int_equal(block_address(first) % (alignment * BLOCK_BYTES), 0);
        for (size_t block = first; block < first + count; block++) {
            assert_false(block_is_free(block));
            assert_true(!*byte_of(block) || range_holds(soiled, block_address(block)));
            *byte_of(block) = i + 1;
        }
        taken += count - runs[i].count;
        runs[i].first = first;
        runs[i].count = count;
        assert_int_equal(blocks_taken_bytes(), taken * BLOCK_BYTES);
    }
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        blocks_give(runs[i].first, runs[i].count);
}

static void trimming_gives_idle_memory_back_to_the_kernel(void **unused) {
    Range soiled;
    BlockIndex first = blocks_take(ZONE_SCANNED, 8, 1, &soiled);
    PageSet resident = {(char *)block_address(first)};
    memset(resident.start, 1, 8 * BLOCK_BYTES);
    blocks_give(first, 8);
    size_t idle = blocks_idle_bytes();
    assert_true(idle >= 8 * BLOCK_BYTES);
    assert_int_equal(blocks_trim(idle), 0);
    for (size_t bytes; (bytes = blocks_trim(0));)
        idle -= bytes;
    assert_int_equal(idle + blocks_idle_bytes(), 0);
    pages_resident(pages_at(resident.start, 64), add_pages, &resident);
    assert_int_equal(resident.pages, 0);
}

static void exact_blocks_are_taken_only_if_all_are_free(void **unused) {
    Range soiled;
    BlockIndex first = blocks_take(ZONE_SCANNED, 6, 1, &soiled);
    blocks_give(first, 4);
    assert_false(blocks_take_at(first, 5, &soiled));
    assert_true(block_is_free(first));
    assert_true(blocks_take_at(first, 4, &soiled));
    blocks_give(first, 6);
    /* Past the end, the zone grows. */
    BlockIndex end = peek(heap_extent.ends[ZONE_SCANNED]);
    assert_true(blocks_take_at(end - 1, 3, &soiled));
    *byte_of(end + 1) = 1;
    blocks_give(end - 1, 3);
}

static void the_limit_is_exact(void **unused) {
    Range soiled;
    BlockIndex first = blocks_take(ZONE_BYTES_ONLY, GIB / BLOCK_BYTES, 1, &soiled);
    assert_int_not_equal(first, 0);
    assert_int_equal(blocks_take(ZONE_SCANNED, 1, 1, &soiled), 0);
    blocks_give(first, GIB / BLOCK_BYTES);
    assert_int_equal(blocks_taken_bytes(), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(runs_never_overlap_and_are_zero_unless_said_to_be_soiled),
        TEST(trimming_gives_idle_memory_back_to_the_kernel),
        TEST(exact_blocks_are_taken_only_if_all_are_free),
        TEST(the_limit_is_exact),
    };
    return cmocka_run_group_tests(tests, start_heap, NULL);
}
