/* The reader of shared memory, against a writer that is fast, dead or wrong. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "agent/track.h"
#include "schema/ring.h"
#include "tests/unit/agent/support.h"

static Record records[SHM_RING_RECORDS];

static void write_numbered(Producer *producer, uint64_t count) {
    for (uint64_t i = 1; i <= count; i++)
        EMIT(producer, rescue, RESCUE, i, i, i, 0, i, i);
}

static void records_come_in_order_with_unix_times(void **state) {
    Pair pair = pair_open();
    write_numbered(&pair.producer, 10);
    assert_int_equal(process_read(pair.process, records, 4), 4);
    assert_int_equal(process_read(pair.process, records + 4, 100), 6);
    for (uint64_t i = 0; i < 10; i++) {
        assert_int_equal(records[i].fields[0], i + 1);
        assert_in_range(records[i].time_ns, now_unix_ns() - HOUR, now_unix_ns() + HOUR);
    }
    pair_close(&pair);
}

static void an_overflow_is_counted(void **state) {
    Pair pair = pair_open();
    write_numbered(&pair.producer, SHM_RING_RECORDS + 100);
    assert_int_equal(process_read(pair.process, records, SHM_RING_RECORDS), SHM_RING_RECORDS);
    assert_int_equal(records[0].sequence, 101);
    assert_int_equal(pair.process->dropped, 100);
    pair_close(&pair);
}

static void a_writer_killed_in_a_record_loses_only_that_one(void **state) {
    Pair pair = pair_open();
    write_numbered(&pair.producer, 5);
    pair.producer.shared->ring[3].words[0] = RING_BUSY;
    assert_int_equal(process_read(pair.process, records, 100), 2);
    pair.process->ended = true;
    assert_int_equal(process_read(pair.process, records, 100), 2);
    assert_int_equal(pair.process->dropped, 1);
    pair_close(&pair);
}

enum { WRITERS = 3, RACED_RECORDS = 200000 };

static void *race(void *producer) {
    write_numbered(producer, RACED_RECORDS);
    return NULL;
}

static void racing_writers_never_tear_a_record(void **state) {
    Pair pair = pair_open();
    pthread_t threads[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        pthread_create(&threads[i], NULL, race, &pair.producer);
    uint64_t whole = 0, all = (uint64_t)WRITERS * RACED_RECORDS;
    while (pair.process->cursor < all) {
        size_t count = process_read(pair.process, records, SHM_RING_RECORDS);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(records[i].fields[0], records[i].fields[5]);
        whole += count;
    }
    for (int i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(whole + pair.process->dropped, all);
    pair_close(&pair);
}

static void invalid_records_are_dropped_and_huge_values_capped(void **state) {
    Pair pair = pair_open();
    uint64_t now = now_monotonic_ns();
    ring_write(pair.producer.shared, &(Record){.time_ns = now, .type = EVENT_TYPES});
    ring_write(pair.producer.shared, &(Record){.time_ns = 1});
    ring_write(pair.producer.shared, &(Record){.time_ns = now + 400 * DAY});
    ring_write(pair.producer.shared,
               &(Record){.time_ns = now, .type = EVENT_NOTICE, .fields = {999, UINT64_MAX, 7}});
    assert_int_equal(process_read(pair.process, records, 100), 1);
    assert_int_equal(pair.process->dropped, 3);
    assert_string_equal(catalog_word(UNIT_NOTICE, records[0].fields[0])->text, "unknown");
    assert_int_equal(records[0].fields[1], INT64_MAX);
    assert_int_equal(records[0].fields[2], 0);
    pair_close(&pair);
}

static void memory_that_could_shrink_is_refused(void **state) {
    Pair pair = pair_open();
    int memfd = memfd_create(SHM_NAME, MFD_ALLOW_SEALING);
    assert_int_equal(write(memfd, pair.producer.shared, sizeof(Shared)), sizeof(Shared));
    assert_null(process_map(memfd, 1));
    fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK);
    Process *sealed = process_map(memfd, 1);
    assert_non_null(sealed);
    process_close(sealed);
    close(memfd);
    pair.producer.shared->version++;
    assert_null(process_map(pair.producer.memfd, 1));
    assert_int_equal(errno, EPROTONOSUPPORT);
    pair_close(&pair);
}

static void percentiles_are_close_and_never_low(void **state) {
    Totals totals = {.longest_pause_ns = 1000000};
    assert_int_equal(totals_pause_percentile(&(Totals){0}, 0.5), 0);
    for (uint64_t ns = 1000; ns <= 1000000; ns += 1000)
        totals.pause_histogram[histogram_bucket(ns)]++;
    assert_in_range(totals_pause_percentile(&totals, 0.5), 500000, 562500);
    assert_int_equal(totals_pause_percentile(&totals, 1), 1000000);
}

static void another_users_process_cannot_flood(void **state) {
    Pair pair = pair_open();
    pair.process->identity.uid = geteuid() + 1;
    Track *track = track_open(pair.process);
    uint64_t taken = 0, written = 0;
    for (; written < 1200000; written += SHM_RING_RECORDS) {
        write_numbered(&pair.producer, SHM_RING_RECORDS);
        taken += track_read(track, SHM_RING_RECORDS);
        updates_free(track_take(track));
    }
    assert_int_equal(taken, 1000000);
    track_close(track);
    pair_close(&pair);
}

static void a_short_process_has_only_its_leaks_named(void **state) {
    Totals totals = {.used_bytes = 8 * MEBIBYTE};
    assert_true(site_matters(&(Site){.lost_bytes = 16}, &totals, 0));
    assert_false(site_matters(&(Site){.lost_bytes = 16, .collected = 1}, &totals, HOUR));
    assert_false(site_matters(&(Site){.live_bytes = 4 * MEBIBYTE}, &totals, SECOND));
    assert_true(site_matters(&(Site){.live_bytes = 4 * MEBIBYTE}, &totals, MINUTE));
    assert_true(site_matters(&(Site){.published_bytes = 4 * MEBIBYTE}, &totals, MINUTE));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_come_in_order_with_unix_times),
        cmocka_unit_test(an_overflow_is_counted),
        cmocka_unit_test(a_writer_killed_in_a_record_loses_only_that_one),
        cmocka_unit_test(racing_writers_never_tear_a_record),
        cmocka_unit_test(invalid_records_are_dropped_and_huge_values_capped),
        cmocka_unit_test(memory_that_could_shrink_is_refused),
        cmocka_unit_test(percentiles_are_close_and_never_low),
        cmocka_unit_test(another_users_process_cannot_flood),
        cmocka_unit_test(a_short_process_has_only_its_leaks_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
