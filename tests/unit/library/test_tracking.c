/* Dirty pages, from the real kernel. */
#include "libisogc/os/tracking.h"

#include <sys/mman.h>

#include "libisogc/os/descriptors.h"
#include "tests/unit/library/support.h"

static void only_kernels_with_the_fixes_are_trusted(void **unused) {
    assert_true(tracking_trusts_release("6.12.11-amd64") && tracking_trusts_release("6.13") &&
                tracking_trusts_release("10.0.0"));
    assert_false(tracking_trusts_release("6.12.10") ||
                 tracking_trusts_release("6.8.0-45-generic") ||
                 tracking_trusts_release("5.15.167.4") || tracking_trusts_release(""));
}

static char *map_tracked(size_t count) {
    if (descriptors_open_proc() || tracking_open()) {
        print_message("this kernel does not track dirty pages\n");
        skip();
    }
    char *pages = memory_map_roots(count * PAGE_BYTES);
    assert_int_equal(tracking_add(pages_at(pages, count)), 0);
    return pages;
}

static uint64_t find(char *pages, PageQuery query, bool rearm) {
    PageSet found = {pages};
    for (Range rest = pages_at(pages, 64); !range_empty(rest);)
        assert_int_equal(pages_find(&rest, (PageScan){query, rearm, 5}, add_pages, &found), 0);
    return found.pages;
}

static void written_pages_are_dirty_until_they_are_armed_again(void **unused) {
    char *pages = map_tracked(64);
    memset(pages, 1, 64 * PAGE_BYTES);
    assert_int_equal(find(pages, FIND_DIRTY, true), UINT64_MAX);
    for (int round = 0; round < 50; round++) {
        uint64_t written = 0;
        for (size_t count = below(40); count > 0; count--) {
            size_t at = below(64 * PAGE_BYTES);
            pages[at] = 1;
            written |= (uint64_t)1 << at / PAGE_BYTES;
        }
        assert_int_equal(find(pages, FIND_DIRTY, false), written);
        assert_int_equal(find(pages, round % 2 ? FIND_DIRTY : FIND_DIRTY_DATA, true), written);
        assert_int_equal(find(pages, FIND_DIRTY, false), 0);
    }
}

static void the_kernels_writes_disarming_and_reuse_after_release_all_dirty(void **unused) {
    char *pages = map_tracked(64);
    memset(pages, 1, 64 * PAGE_BYTES);
    find(pages, FIND_DIRTY, true);
    assert_non_null(getcwd(pages + 3 * PAGE_BYTES, PAGE_BYTES));
    tracking_disarm(pages_at(pages + 5 * PAGE_BYTES, 1));
    memory_release(pages_at(pages + 9 * PAGE_BYTES, 1));
    pages[9 * PAGE_BYTES] = 1;
    assert_int_equal(find(pages, FIND_DIRTY_DATA, true), 1 << 3 | 1 << 5 | 1 << 9);
}

static void a_write_to_an_armed_huge_page_is_seen(void **unused) {
    char *pages =
        (char *)round_up((Address)map_tracked(3 * HUGE_PAGE_BYTES / PAGE_BYTES), HUGE_PAGE_BYTES);
    memory_back_huge_page((Address)pages);
    assert_int_equal(find(pages, FIND_DIRTY, false), UINT64_MAX);
    Range whole = {(Address)pages, (Address)pages + HUGE_PAGE_BYTES};
    assert_int_equal(pages_find(&whole, (PageScan){FIND_DIRTY, true, 0}, NULL, NULL), 0);
    assert_int_equal(find(pages, FIND_DIRTY, false), 0);
    pages[7 * PAGE_BYTES] = 1;
    assert_int_equal(find(pages, FIND_DIRTY, false), 1 << 7);
}

static void count_pages(Range pages, void *count) {
    *(size_t *)count += range_bytes(pages) / PAGE_BYTES;
}

static void more_runs_than_one_call_holds_are_each_found_once(void **unused) {
    enum { RUNS = 1500 };
    char *pages = map_tracked(2 * RUNS);
    madvise(pages, 2 * RUNS * PAGE_BYTES, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < RUNS; i++)
        pages[2 * i * PAGE_BYTES] = 1;
    size_t count = 0;
    for (Range rest = pages_at(pages, 2 * RUNS); !range_empty(rest);)
        assert_int_equal(pages_find(&rest, (PageScan){FIND_DIRTY_DATA}, count_pages, &count), 0);
    assert_int_equal(count, RUNS);
}

static void pages_that_are_no_longer_tracked_never_pass_for_clean(void **unused) {
    char *pages = map_tracked(64);
    assert_int_equal(find(pages, FIND_UNTRACKED, false), 0);
    assert_ptr_equal(mmap(pages + PAGE_BYTES, PAGE_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
                     pages + PAGE_BYTES);
    assert_int_equal(find(pages, FIND_UNTRACKED, false), 1 << 1);
    tracking_close();
    assert_int_equal(find(pages, FIND_UNTRACKED, false), UINT64_MAX);
    size_t count = 0;
    Range rest = pages_at(pages, 64);
    assert_true(pages_find(&rest, (PageScan){FIND_DIRTY}, count_pages, &count) < 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(only_kernels_with_the_fixes_are_trusted),
        TEST(written_pages_are_dirty_until_they_are_armed_again),
        TEST(the_kernels_writes_disarming_and_reuse_after_release_all_dirty),
        TEST(a_write_to_an_armed_huge_page_is_seen),
        TEST(more_runs_than_one_call_holds_are_each_found_once),
        TEST(pages_that_are_no_longer_tracked_never_pass_for_clean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
