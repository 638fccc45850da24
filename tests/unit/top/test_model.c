/* Rates, traces, rankings and the replay's tape. */
#include "tests/unit/top/support.h"
#include "ui/top/player.h"

static Model model;

static int forget(void **state) {
    model_free(&model);
    memset(&model, 0, sizeof model);
    return 0;
}

static void rates_follow_the_recent_past(void **state) {
    for (uint64_t tick_ns = 50 * MILLISECOND; tick_ns <= 5 * SECOND; tick_ns *= 3) {
        Entry *entry = model_add(&model, 1, 1, "a", EPOCH);
        for (uint64_t time = tick_ns; time < MINUTE; time += tick_ns) {
            bool busy = time > 30 * SECOND;
            entry->totals.allocated_bytes += tick_ns / (busy ? 10 : 1000);
            entry->totals.pause_ns += busy ? tick_ns / 100 : 0;
            entry->totals.assist_ns += busy ? tick_ns / 25 : 0;
            entry_observe(entry, EPOCH + time);
        }
        assert_int_equal(entry->allocation_rate, SECOND / 10);
        assert_int_equal(entry->taken_share, 50000);
    }
}

static void a_rate_has_no_spike_when_the_process_outgrows_the_window(void **state) {
    Entry *entry = model_add(&model, 1, 1, "a", EPOCH);
    entry->totals.allocated_bytes = 3000;
    entry_observe(entry, EPOCH + RATE_WINDOW_NS - MILLISECOND);
    entry->totals.allocated_bytes = 3100;
    entry_observe(entry, EPOCH + RATE_WINDOW_NS + MILLISECOND);
    assert_in_range(entry->allocation_rate, 1000, 1100);
}

static void an_ended_process_shows_its_whole_life(void **state) {
    Entry *entry = model_add(&model, 1, 1, "a", EPOCH);
    entry->totals.allocated_bytes = 1000;
    entry_observe(entry, EPOCH + 9 * SECOND);
    entry->state = ENTRY_ENDED;
    entry_observe(entry, EPOCH + 10 * SECOND);
    assert_int_equal(entry->allocation_rate, 100);
}

static void a_counter_or_a_clock_that_goes_back_gives_no_rate(void **state) {
    Entry *entry = model_add(&model, 1, 1, "a", EPOCH);
    entry->totals.allocated_bytes = 1000;
    entry_observe(entry, EPOCH + HOUR);
    entry->totals.allocated_bytes = 10;
    entry_observe(entry, EPOCH + HOUR + SECOND);
    assert_int_equal(entry->allocation_rate, 0);
    entry->totals.allocated_bytes = 5000;
    entry_observe(entry, EPOCH + MINUTE);
    assert_int_equal(entry->allocation_rate, 0);
}

static int longer_first(const void *left, const void *right) {
    return (int)(*(const uint64_t *)right - *(const uint64_t *)left);
}

static void the_worst_pauses_are_the_longest_once_each(void **state) {
    seed_random();
    uint64_t durations[500];
    Worst worst = {0};
    for (size_t i = 0; i < 500; i++) {
        Record pause = RECORD(pause, PAUSE, EPOCH, .duration_ns = durations[i] = below(200));
        worst_offer(&worst, &pause);
        worst_offer(&worst, &pause);
    }
    qsort(durations, 500, sizeof *durations, longer_first);
    assert_int_equal(worst.count, WORST_PAUSES);
    for (size_t i = 0; i < WORST_PAUSES; i++)
        assert_int_equal(FIELDS(&worst.pauses[i], pause)->duration_ns, durations[i]);
}

static void a_full_trace_keeps_the_newest_and_says_what_it_lost(void **state) {
    for (uint64_t i = 0; i < TRACE_RECORDS + 10; i++) {
        Record phase = RECORD(phase, PHASE, EPOCH + i, .cycle = i);
        focus_add(&model.focus, &phase);
    }
    const Trace *trace = &model.focus.traces[EVENT_PHASE];
    assert_int_equal(trace_count(trace), TRACE_RECORDS);
    assert_int_equal(trace_at(trace, 0)->time_ns, EPOCH + TRACE_RECORDS + 9);
    assert_int_equal(model.focus.known_from_ns, EPOCH + 10);
}

static void threads_show_their_latest_report(void **state) {
    const Record reports[] = {RECORD(thread, THREAD, EPOCH, 5, 1),
                              RECORD(thread, THREAD, EPOCH + MINUTE, 9, 2),
                              RECORD(thread, THREAD, EPOCH + MINUTE, 7, 3),
                              RECORD(thread, THREAD, EPOCH + MINUTE + 1, 9, 4)};
    for (size_t i = 0; i < 4; i++)
        focus_add(&model.focus, &reports[i]);
    focus_list_threads(&model.focus);
    assert_int_equal(model.focus.thread_count, 2);
    assert_int_equal(model.focus.threads[0].blocks.owner, 7);
    assert_int_equal(model.focus.threads[1].blocks.private_blocks, 4);
}

static void the_tape_skips_the_time_between_runs(void **state) {
    Player player = {.playing = true};
    player_cover(&player, EPOCH, EPOCH + 2 * SECOND);
    player_cover(&player, EPOCH + 1, EPOCH + SECOND);
    player_cover(&player, EPOCH + DAY, EPOCH + DAY + 4 * SECOND);
    player_run(&player, 2 * SECOND);
    assert_int_equal(player_time(&player), EPOCH + 2 * SECOND);
    player_run(&player, 1);
    assert_int_equal(player_time(&player), EPOCH + DAY);
    player_change_speed(&player, 1);
    player_run(&player, SECOND);
    assert_int_equal(player_time(&player), EPOCH + DAY + 2 * SECOND);
    player_run(&player, HOUR);
    assert_int_equal(player_time(&player), EPOCH + DAY + 4 * SECOND);
    assert_false(player.playing);
    player_go_to(&player, EPOCH + HOUR);
    assert_int_equal(player_time(&player), EPOCH + DAY);
    player_skip(&player, -(int64_t)DAY);
    assert_int_equal(player_time(&player), EPOCH);
    player_free(&player);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(rates_follow_the_recent_past, forget),
        cmocka_unit_test_teardown(a_rate_has_no_spike_when_the_process_outgrows_the_window, forget),
        cmocka_unit_test_teardown(an_ended_process_shows_its_whole_life, forget),
        cmocka_unit_test_teardown(a_counter_or_a_clock_that_goes_back_gives_no_rate, forget),
        cmocka_unit_test(the_worst_pauses_are_the_longest_once_each),
        cmocka_unit_test_teardown(a_full_trace_keeps_the_newest_and_says_what_it_lost, forget),
        cmocka_unit_test_teardown(threads_show_their_latest_report, forget),
        cmocka_unit_test(the_tape_skips_the_time_between_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
