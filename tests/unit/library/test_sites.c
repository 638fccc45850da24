/* Allocation sites, and the fates of their samples. */
#include "libisogc/telemetry/sites.h"

#include "libisogc/telemetry/telemetry.h"
#include "tests/unit/library/support.h"

static int start_telemetry(void **state) {
    telemetry_start((char *[]){NULL}, NULL);
    return 0;
}

/* The path makes the stack differ. */
static bool sample(Address object, size_t weight, Address path) {
    Address frames[] = {(Address)start_telemetry + 1, path};
    return sites_sample(object, 100, weight, (Origin){frames, COUNT_OF(frames), false});
}

static void each_fate_moves_the_samples_weight_once(void **unused) {
    for (Address object = 1; object <= 4; object++)
        assert_true(sample(object, 1000, 0));
    assert_int_equal(shared->site_count, 1);
    assert_int_equal(shared->module_count, 1);
    sites_published(1);
    sites_freed(2);
    sites_freed(2);
    sites_lost(3, true);
    sites_lost(4, false);
    sites_lost(4, false);
    sites_freed(4);
    const Site *site = &shared->sites[0];
    assert_int_equal(site->allocated_bytes, 4000);
    assert_int_equal(site->live_bytes, 1000);
    assert_int_equal(site->published_bytes, 1000);
    assert_int_equal(site->lost_bytes, 2000);
    assert_int_equal(site->lost_objects, 20);
    assert_int_equal(site->reclaimed_bytes, 1000);
}

enum { PATHS = 2 * SHM_SITES };

static void *sample_many(void *number) {
    for (Address path = 0; path < PATHS; path++) {
        Address object = 16 * (1 + path * THREADS + (size_t)number);
        if (sample(object, 100, path) && path % 2)
            sites_freed(object);
    }
    return NULL;
}

static void no_weight_is_lost_when_threads_overfill_the_table(void **unused) {
    in_threads(sample_many);
    size_t live = 0;
    assert_in_range(shared->site_count, SHM_SITES / 2, SHM_SITES);
    for (size_t i = 0; i < shared->site_count; i++)
        live += shared->sites[i].live_bytes;
    assert_int_equal(live, 1000 + THREADS * PATHS / 2 * 100);
}

static void a_fork_child_counts_nothing_for_its_parents_samples(void **unused) {
    telemetry_restart();
    sites_restart();
    assert_true(sample(2, 1000, 0));
    sites_lost(1, true);
    assert_int_equal(shared->site_count, 1);
    assert_int_equal(shared->sites[0].lost_bytes, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_fate_moves_the_samples_weight_once),
        TEST(no_weight_is_lost_when_threads_overfill_the_table),
        TEST(a_fork_child_counts_nothing_for_its_parents_samples),
    };
    return cmocka_run_group_tests(tests, start_telemetry, NULL);
}
