/* Storing and pruning, on a history in memory. */
#include "agent/retention.h"
#include "agent/store.h"
#include "agent/track.h"
#include "schema/history.h"
#include "tests/unit/agent/support.h"

static sqlite3 *db;
static Store *store;

static int open_history(void **state) {
    sqlite3_open(":memory:", &db);
    store = store_open(db, 0);
    return schema_upgrade(db, 0);
}

static int close_history(void **state) {
    store_close(store);
    return sqlite3_close(db);
}

static int64_t ask(const char *sql) {
    return history_number(db, sql, -1);
}

static void put(const Update *update) {
    Error error;
    store_begin(store);
    store_update(store, update);
    if (!store_commit(store, &error))
        fail_msg("%s", error.text);
}

static Update *gather(Track *track) {
    track_read(track, SHM_RING_RECORDS);
    track_sample(track, true);
    return track_take(track);
}

static void write_cycles(Pair *pair, int count) {
    while (count--)
        producer_cycle(&pair->producer, 4096);
}

static void two_recorders_fill_each_others_gaps(void **state) {
    Pair pair = pair_open();
    Process *again = process_map(pair.producer.memfd, getpid());
    Track *early = track_open(pair.process), *late = track_open(again);
    write_cycles(&pair, 200);
    Update *first = gather(early);
    write_cycles(&pair, 200);
    Update *second = gather(late);
    put(second);
    assert_int_equal(ask("SELECT dropped_events FROM processes"),
                     400 * PRODUCER_CYCLE_EVENTS - SHM_RING_RECORDS);
    put(first);
    put(first);
    assert_int_equal(ask("SELECT count(*) FROM processes"), 1);
    assert_int_equal(ask("SELECT dropped_events FROM processes"), 0);
    assert_int_equal(ask("SELECT count(*) FROM pauses"), 400);
    assert_int_equal(ask("SELECT pauses FROM processes"), 400); /* not the older copy's 200 */
    assert_int_equal(ask("SELECT sum(pauses) FROM pause_histograms"), 400);
    updates_free(first);
    updates_free(second);
    track_close(early);
    track_close(late);
    process_close(again);
    pair_close(&pair);
}

static void a_user_cannot_write_into_anothers_process(void **state) {
    Update update = {.identity = {.instance = 7, .uid = 0, .command = "owner"}};
    put(&update);
    update.identity.uid = 1000;
    update.totals.lost_bytes = 99;
    put(&update);
    assert_int_equal(ask("SELECT lost_bytes FROM processes WHERE uid = 0"), 0);
    assert_int_equal(ask("SELECT lost_bytes FROM processes WHERE uid = 1000"), 99);
}

static void a_site_keeps_what_a_leak_rate_needs(void **state) {
    SiteUpdate site = {.index = 3};
    Update update = {.identity.instance = 1, .sites = &site, .site_count = 1};
    const uint64_t lost[] = {0, 100, 700, 700};
    for (size_t i = 0; i < 4; i++) {
        site.time_ns = (i + 1) * SECOND;
        site.site.lost_bytes = lost[i];
        put(&update);
    }
    assert_int_equal(ask("SELECT (lost_bytes - first_lost_bytes) * 1e9 /"
                         " (last_lost_ns - first_lost_ns) FROM sites"),
                     600);
    assert_int_equal(ask("SELECT updated_ns - first_seen_ns FROM sites"), 3 * SECOND);
}

enum { PAUSES = 50000 };
#define START (1000 * DAY)
#define END (START + 3 * HOUR)

/* Random pauses between START and END. */
static Update random_pauses(void) {
    static Record records[PAUSES];
    for (size_t i = 0; i < PAUSES; i++)
        records[i] = (Record){.sequence = i + 1,
                              .time_ns = START + (uint64_t)random() % 10800000 * MILLISECOND,
                              .type = EVENT_PAUSE,
                              .fields = {i, (uint64_t)random() % MILLISECOND}};
    return (Update){.identity = {.instance = 1, .started_ns = START},
                    .time_ns = END,
                    .written_events = PAUSES,
                    .records = records,
                    .record_count = PAUSES};
}

static void prune(Retention retention) {
    Error error;
    RetentionResult result;
    while ((result = retention_step(db, &retention, END, &error)) == RETENTION_MORE)
        continue;
    if (result == RETENTION_FAILED)
        fail_msg("%s", error.text);
}

#define EITHER_WAY(what)                                                                           \
    "SELECT " what " FROM (SELECT time_ns, 1 AS n, duration_ns AS ns, duration_ns AS longest"      \
    " FROM pauses UNION ALL SELECT time_ns, pauses, pause_ns, longest_pause_ns FROM minutes)"

static void rolling_up_keeps_each_minutes_sums(void **state) {
    static const char *const sums[] = {EITHER_WAY("sum(n)"), EITHER_WAY("max(longest)"),
                                       EITHER_WAY("sum(ns * (time_ns / 60000000000))")};
    seed_random();
    Update update = random_pauses();
    put(&update);
    int64_t before[] = {ask(sums[0]), ask(sums[1]), ask(sums[2])};
    assert_int_equal(before[0], PAUSES);
    for (uint64_t age = 2 * HOUR; age > 5 * MINUTE; age /= 2 + (uint64_t)random() % 5) {
        prune((Retention){age, UINT64_MAX, UINT64_MAX});
        put(&update); /* a restarted agent reads the rings again */
        assert_in_range(ask("SELECT min(time_ns) FROM pauses"), END - age, END - age + MINUTE);
        for (size_t i = 0; i < 3; i++)
            assert_int_equal(ask(sums[i]), before[i]);
    }
    assert_int_equal(ask("SELECT dropped_events FROM processes"), 0);
}

static void a_size_limit_is_met_even_with_events_from_the_future(void **state) {
    Update update = random_pauses();
    for (size_t i = 0; i < PAUSES; i += 2)
        update.records[i].time_ns += 10 * HOUR;
    put(&update);
    prune((Retention){UINT64_MAX, UINT64_MAX, 256 << 10});
    assert_in_range(ask("SELECT (page_count - freelist_count) * page_size FROM pragma_page_count,"
                        " pragma_freelist_count, pragma_page_size"),
                    1, 256 << 10);
    assert_int_equal(ask(EITHER_WAY("sum(n)")), PAUSES / 2);
    assert_int_equal(ask("SELECT dropped_events FROM processes"), PAUSES / 2);
}

static void forgetting_takes_old_processes_with_their_sites(void **state) {
    Update update = random_pauses();
    put(&update);
    SiteUpdate site = {.time_ns = START};
    put(&(Update){.identity.instance = 2, .time_ns = START, .sites = &site, .site_count = 1});
    assert_int_equal(ask("SELECT count(*) FROM sites"), 1);
    prune((Retention){MINUTE, HOUR, UINT64_MAX});
    assert_int_equal(ask("SELECT count(*) FROM processes"), 1);
    assert_int_equal(ask("SELECT count(*) FROM sites"), 0);
    assert_in_range(ask("SELECT min(time_ns) FROM minutes"), END - HOUR - MINUTE, END - HOUR);
}

static void absurd_values_cannot_block_pruning(void **state) {
    Update update = random_pauses();
    for (size_t i = 0; i < PAUSES; i++)
        update.records[i].fields[1] = INT64_MAX;
    put(&update);
    prune((Retention){MINUTE, UINT64_MAX, UINT64_MAX});
    assert_int_equal(ask("SELECT max(pause_ns) FROM minutes"), INT64_MAX);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_history, close_history)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(two_recorders_fill_each_others_gaps),
        TEST(a_user_cannot_write_into_anothers_process),
        TEST(a_site_keeps_what_a_leak_rate_needs),
        TEST(rolling_up_keeps_each_minutes_sums),
        TEST(a_size_limit_is_met_even_with_events_from_the_future),
        TEST(forgetting_takes_old_processes_with_their_sites),
        TEST(absurd_values_cannot_block_pruning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
