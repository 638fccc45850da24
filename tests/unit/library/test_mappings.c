/* Listing mappings, and reading them without faulting. */
#include "libisogc/os/mappings.h"

#include <errno.h>
#include <sys/mman.h>

#include "libisogc/os/descriptors.h"
#include "schema/shm.h"
#include "tests/unit/library/support.h"

static int open_proc(void **state) {
    return descriptors_open_proc();
}

static void names_say_which_mappings_may_hold_pointers(void **unused) {
    assert_int_equal(mapping_classify("", false), MAPPING_ANONYMOUS);
    assert_int_equal(mapping_classify("[anon:jit]", false), MAPPING_ANONYMOUS);
    assert_int_equal(mapping_classify("/usr/lib/libc.so.6", false), MAPPING_PRIVATE_FILE);
    assert_int_equal(mapping_classify("/device/data", true), MAPPING_SHARED_FILE);
    assert_int_equal(mapping_classify("/dev/zero (deleted)", true), MAPPING_SHARED_MEMORY);
    assert_int_equal(mapping_classify("/dev/shm/pool", true), MAPPING_SHARED_MEMORY);
    assert_int_equal(mapping_classify("/dev/dri/card0", true), MAPPING_FOREIGN);
    assert_int_equal(mapping_classify("[vvar]", false), MAPPING_FOREIGN);
    assert_int_equal(mapping_classify("anon_inode:[io_uring]", true), MAPPING_IO_URING);
    assert_int_equal(mapping_classify("/memfd:" SHM_NAME " (deleted)", true), MAPPING_FOREIGN);
    assert_int_equal(mapping_classify("/memfd:" SHM_NAME "s (deleted)", true),
                     MAPPING_SHARED_MEMORY);
}

static void take_if_holding(const Mapping *mapping, void *context) {
    Mapping *wanted = context;
    if (range_holds(mapping->range, wanted->range.start))
        *wanted = *mapping;
}

static Mapping listed_at(const void *address) {
    Mapping mapping = {.range.start = (Address)address};
    assert_int_equal(mappings_list(true, take_if_holding, &mapping), 0);
    assert_false(range_empty(mapping.range));
    return mapping;
}

static void the_list_knows_what_was_written_and_what_a_child_would_lack(void **unused) {
    char *page = (char *)memory_map_roots(3 * PAGE_BYTES) + PAGE_BYTES;
    assert_int_equal(madvise(page, PAGE_BYTES, MADV_DONTFORK), 0);
    Mapping mapping = listed_at(page);
    assert_true(mapping.pristine && mapping.not_inherited && mapping.writable);
    assert_int_equal(range_bytes(mapping.range), PAGE_BYTES);
    *page = 1;
    mprotect(page, PAGE_BYTES, PROT_NONE);
    mapping = listed_at(page);
    assert_true(!mapping.pristine && !mapping.writable && mapping.may_write);
    assert_true(listed_at(__builtin_frame_address(0)).main_stack);
}

static void a_query_agrees_with_the_list(void **unused) {
    Mapping mapping;
    char *page = mmap(NULL, PAGE_BYTES, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (mapping_at((Address)page, &mapping) == -ENOTTY) {
        print_message("this kernel has no PROCMAP_QUERY\n");
        skip();
    }
    Mapping listed = listed_at(page);
    assert_memory_equal(&mapping.range, &listed.range, sizeof listed.range);
    assert_true(mapping.kind == MAPPING_SHARED_MEMORY && listed.kind == MAPPING_SHARED_MEMORY);
    assert_int_equal(mapping_at(ADDRESS_SPACE_END, &mapping), -ENOENT);
}

static void only_written_pages_of_a_private_file_are_its_own_data(void **unused) {
    int file = memfd_create("test", 0);
    assert_int_equal(ftruncate(file, 8 * PAGE_BYTES), 0);
    PageSet own = {mmap(NULL, 8 * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0)};
    own.start[2 * PAGE_BYTES] = own.start[7 * PAGE_BYTES] = (char)(own.start[4 * PAGE_BYTES] + 1);
    pages_with_own_data(pages_at(own.start, 8), add_pages, &own);
    assert_int_equal(own.pages, 1 << 2 | 1 << 7);
    /* Without the pagemap it may find more, but never less. */
    descriptor_close(FD_PAGEMAP);
    own.pages = 0;
    pages_with_own_data(pages_at(own.start, 8), add_pages, &own);
    assert_int_equal(~own.pages & (1 << 2 | 1 << 7), 0);
}

static void a_copy_reads_through_protection_and_gives_zeros_for_holes(void **unused) {
    static char copy[4 * PAGE_BYTES];
    char *pages = memory_map_roots(sizeof copy);
    memset(pages, 7, sizeof copy);
    memset(copy, 1, sizeof copy);
    mprotect(pages + PAGE_BYTES, PAGE_BYTES, PROT_NONE);
    munmap(pages + 2 * PAGE_BYTES, PAGE_BYTES);
    assert_int_equal(memory_peek(copy, pages_at(pages, 4)), PAGE_BYTES);
    assert_int_equal(memory_copy(copy, pages_at(pages, 4)), 0);
    for (size_t i = 0; i < sizeof copy; i++)
        assert_int_equal(copy[i], i / PAGE_BYTES == 2 ? 0 : 7);
}

static void a_region_grows_in_place_and_never_over_another_mapping(void **unused) {
    Region region = arena_region(MIB), next = arena_region(MIB);
    assert_true(next.start >= region.start + MIB);
    assert_true(region_reach(&region, region.start + 1));
    *(char *)region.start = 1;
    assert_true(memory_map(pages_at((char *)region.start + 4 * PAGE_BYTES, 1)));
    assert_false(region_reach(&region, region.start + MIB));
    assert_true(region_reach(&region, region.start + 4 * PAGE_BYTES));
    assert_int_equal(*(char *)region.start, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(names_say_which_mappings_may_hold_pointers),
        TEST(the_list_knows_what_was_written_and_what_a_child_would_lack),
        TEST(a_query_agrees_with_the_list),
        TEST(only_written_pages_of_a_private_file_are_its_own_data),
        TEST(a_copy_reads_through_protection_and_gives_zeros_for_holes),
        TEST(a_region_grows_in_place_and_never_over_another_mapping),
    };
    return cmocka_run_group_tests(tests, open_proc, NULL);
}
