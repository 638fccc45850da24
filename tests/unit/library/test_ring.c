/* Writing events: the ring, the totals and the sealed memory. */
#include "schema/ring.h"

#include "libisogc/os/descriptors.h"
#include "libisogc/telemetry/telemetry.h"
#include "tests/unit/library/support.h"

enum { WRITES = 20000 };

static int start_telemetry(void **state) {
    telemetry_start((char *[]){"server", "--fast", NULL}, NULL);
    telemetry_publish();
    return 0;
}

static void an_instance_names_itself_in_memory_that_cannot_shrink(void **unused) {
    assert_true(shared->magic == SHM_MAGIC && shared->pid == (uint32_t)getpid());
    assert_string_equal(shared->command, "server --fast");
    assert_int_equal(lseek(descriptor(FD_TELEMETRY), 0, SEEK_END), sizeof *shared);
    assert_int_equal(ftruncate(descriptor(FD_TELEMETRY), 0), -1);
}

static void totals_stay_exact_when_the_ring_overflows(void **unused) {
    Record record = {0};
    for (int i = 0; i <= SHM_RING_RECORDS; i++)
        telemetry_pause(&(struct pause_event){.duration_ns = 5000, .outcome = OUTCOME_FINISHED});
    assert_int_equal(ring_read(shared, 1, &record), RING_OVERWRITTEN);
    assert_int_equal(ring_read(shared, 2, &record), RING_WHOLE);
    assert_true(record.type == EVENT_PAUSE && record.tid == (uint32_t)gettid());
    assert_int_equal(shared->counters.pause_ns, 5000 * (SHM_RING_RECORDS + 1));
    assert_int_equal(shared->pause_histogram[histogram_bucket(5000)], SHM_RING_RECORDS + 1);
}

static void a_duration_lies_within_its_bucket(void **unused) {
    for (int round = 0; round < 10000; round++) {
        uint64_t ns = below((uint64_t)2 << below(35));
        unsigned bucket = histogram_bucket(ns);
        assert_in_range(ns, bucket ? histogram_limit_ns(bucket - 1) : 0,
                        histogram_limit_ns(bucket) - 1);
    }
}

static _Atomic size_t whole, torn;

/* Each reads the slot that the writers are about to overwrite, and its own record. */
static void *write_and_read(void *number) {
    for (uint64_t i = 0; i < WRITES; i++) {
        Record record = {0};
        for (size_t field = 0; field < COUNT_OF(record.fields); field++)
            record.fields[field] = i * THREADS + (size_t)number;
        ring_write(shared, &record);
        uint64_t sequence = record.sequence - i % 2 * (SHM_RING_RECORDS - 1);
        if (ring_read(shared, sequence, &record) != RING_WHOLE || record.type == EVENT_PAUSE)
            continue;
        whole++;
        for (size_t field = 0; field < COUNT_OF(record.fields); field++)
            torn += record.fields[field] != record.fields[0] || record.sequence != sequence;
    }
    return NULL;
}

static void a_reader_among_writers_never_takes_a_torn_record_for_whole(void **unused) {
    in_threads(write_and_read);
    assert_true(whole > WRITES);
    assert_int_equal(torn, 0);
}

static void a_restart_is_a_new_instance_that_knows_its_parent(void **unused) {
    uint64_t parent = shared->instance;
    descriptors_close_all();
    telemetry_restart();
    assert_true(shared->instance != parent && shared->parent_instance == parent);
    assert_int_equal(shared->ring_head + shared->counters.pauses + shared->magic, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(an_instance_names_itself_in_memory_that_cannot_shrink),
        TEST(totals_stay_exact_when_the_ring_overflows),
        TEST(a_duration_lies_within_its_bucket),
        TEST(a_reader_among_writers_never_takes_a_torn_record_for_whole),
        TEST(a_restart_is_a_new_instance_that_knows_its_parent),
    };
    return cmocka_run_group_tests(tests, start_telemetry, NULL);
}
