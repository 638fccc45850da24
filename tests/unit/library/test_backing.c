/* Backing the heap ahead of the program. */
#include "libisogc/heap/backing.h"

#include <sys/mman.h>

#include "tests/unit/library/support.h"

static Cache cache;

static size_t resident_pages(Range range) {
    static unsigned char pages[CHUNK_BYTES / PAGE_BYTES];
    size_t count = 0;
    assert_int_equal(mincore((void *)range.start, range_bytes(range), pages), 0);
    for (size_t i = 0; i < range_bytes(range) / PAGE_BYTES; i++)
        count += pages[i] & 1;
    return count;
}

static void back_all_that_is_wanted(void) {
    for (int steps = 0; backing_is_wanted(SIZE_MAX); steps++) {
        assert_true(steps < 10);
        backing_step(SIZE_MAX);
    }
}

static size_t mapped_bytes(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    size_t bytes = 0;
    for (char line[512], *end; fgets(line, sizeof line, maps);) {
        Address start = strtoul(line, &end, 16);
        bytes += start >= HEAP_BASE && start < OWN_END ? strtoul(end + 1, NULL, 16) - start : 0;
    }
    fclose(maps);
    return bytes;
}

/* Whether the kernel would never give a huge page for a fault in any mapping of ours. */
static bool faults_are_small(void) {
    FILE *maps = fopen("/proc/self/smaps", "r");
    bool small = true, ours = false;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *end;
        Address start = strtoul(line, &end, 16);
        ours = *end == '-' ? start >= HEAP_BASE && start < OWN_END : ours;
        small &= !ours || strncmp(line, "VmFlags:", 8) != 0 || strstr(line, " nh");
    }
    fclose(maps);
    return small;
}

/* All of it counts towards RLIMIT_MEMLOCK after mlockall, and that is 8 MiB by default. */
static void a_first_object_maps_little(void **unused) {
    size_t before = mapped_bytes();
    take_object(&cache, KIND_MALLOC, 16, COLOUR_ROOT);
    assert_true(mapped_bytes() - before < 7 * MIB);
}

static void large_objects_are_not_backed_ahead(void **unused) {
    Range soiled;
    for (int i = 0; i < 20; i++)
        assert_int_not_equal(large_take(KIND_MALLOC, MIB, 16, 1, &soiled), 0);
    assert_false(backing_is_wanted(SIZE_MAX));
}

static void a_growing_heap_finds_its_blocks_backed_and_its_states_unchanged(void **unused) {
    enum { BYTES = 2048, OBJECTS = 80 * MIB / BYTES };
    static Address objects[OBJECTS];
    size_t unbacked = 0;
    for (size_t i = 0; i < OBJECTS; i++) {
        objects[i] = take_object(&cache, KIND_BYTES, BYTES, COLOUR_ROOT);
        Address block = round_down(objects[i], BLOCK_BYTES);
        unbacked += objects[i] == block && blocks_idle_bytes() == 0;
        assert_false(backing_is_wanted(CHUNK_BYTES - 1));
        back_all_that_is_wanted();
        assert_true(blocks_idle_bytes() <= 3 * CHUNK_BYTES);
    }
    assert_true(unbacked * BLOCK_BYTES <= 2 * CHUNK_BYTES);
    Address last = round_down(objects[OBJECTS - 1], CHUNK_BYTES);
    assert_int_equal(resident_pages((Range){last, last + CHUNK_BYTES}), CHUNK_BYTES / PAGE_BYTES);
    for (size_t i = 0; i < OBJECTS; i++)
        assert_int_equal(peek(*state_of(objects[i])), COLOUR_ROOT);
    assert_holds(heap_verify(HEAP_CLOSED));
}

static void untouched_large_objects_among_small_ones_use_up_little_backing(void **unused) {
    enum { ROUNDS = 2000 };
    size_t wasted = 0;
    for (int i = 0; i < ROUNDS; i++) {
        Range soiled;
        assert_int_not_equal(span_acquire(KIND_MALLOC, class_for(64), 1), 0);
        assert_int_not_equal(large_take(KIND_MALLOC, 128 * KIB, 16, 1, &soiled), 0);
        wasted += range_bytes(soiled);
        back_all_that_is_wanted();
    }
    assert_true(wasted < ROUNDS * BLOCK_BYTES / 4);
}

static void the_program_never_faults_a_huge_page_in(void **unused) {
    if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0) {
        print_message("this kernel has no transparent huge pages\n");
        skip();
    }
    assert_true(faults_are_small());
}

static void a_full_heap_stops_asking(void **unused) {
    blocks_set_limit(blocks_taken_bytes() + 8 * CHUNK_BYTES);
    while (span_acquire(KIND_BYTES, class_for(2048), 1))
        back_all_that_is_wanted();
    assert_false(backing_is_wanted(SIZE_MAX));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_first_object_maps_little),
        TEST(large_objects_are_not_backed_ahead),
        TEST(a_growing_heap_finds_its_blocks_backed_and_its_states_unchanged),
        TEST(untouched_large_objects_among_small_ones_use_up_little_backing),
        TEST(the_program_never_faults_a_huge_page_in),
        TEST(a_full_heap_stops_asking),
    };
    return cmocka_run_group_tests(tests, start_heap, NULL);
}
