/* The markers' queue. */
#include "libisogc/collect/queue.h"

#include <errno.h>

#include "tests/unit/library/support.h"

static void a_range_too_long_for_one_piece_is_queued_whole(void **unused) {
    Range rest = {PAGE_BYTES, ADDRESS_SPACE_END};
    queue_add_range(WORK_RESIDENT, rest, UINT16_MAX);
    for (Work work; queue_take(&work, 1, false); queue_rest()) {
        assert_true(work_type(work) == WORK_RESIDENT && work_source(work) == UINT16_MAX);
        assert_int_equal(work.start + work_bytes(work), rest.end);
        assert_false(queue_is_drained());
        rest.end = work.start;
    }
    assert_int_equal(rest.end, rest.start);
    assert_true(queue_is_drained());
}

static void an_error_stays_until_the_reset_that_drops_the_work(void **unused) {
    queue_add_range(WORK_ROOTS, (Range){0, 16}, 0);
    queue_fail(-EIO);
    assert_int_equal(queue_error(), -EIO);
    queue_reset();
    assert_true(!queue_error() && queue_is_drained());
}

static uint8_t visits[50000];
static _Atomic size_t unvisited_at_end;

/* Halves each range until it is one byte long. Whoever sees the queue drained sees all of that. */
static void *divide(void *unused) {
    while (!queue_is_drained()) {
        Work taken[8];
        size_t count = queue_take(taken, COUNT_OF(taken), false);
        for (Work *work = taken; work < taken + count; work++) {
            Address middle = work->start + work_bytes(*work) / 2;
            if (middle == work->start) {
                visits[middle]++;
                continue;
            }
            queue_add_range(WORK_BYTES, (Range){work->start, middle}, 0);
            queue_add_range(WORK_BYTES, (Range){middle, work->start + work_bytes(*work)}, 0);
        }
        if (count)
            queue_rest();
        else
            os_yield();
    }
    for (size_t i = 0; i < sizeof visits; i++)
        unvisited_at_end += visits[i] != 1;
    return NULL;
}

static void no_marker_sees_it_drained_until_all_the_work_is_done(void **unused) {
    queue_add_range(WORK_BYTES, (Range){0, sizeof visits}, 0);
    in_threads(divide);
    assert_int_equal(unvisited_at_end, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_range_too_long_for_one_piece_is_queued_whole),
        TEST(an_error_stays_until_the_reset_that_drops_the_work),
        TEST(no_marker_sees_it_drained_until_all_the_work_is_done),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
