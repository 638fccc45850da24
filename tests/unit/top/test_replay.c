/* However a replay gets to a moment, it shows what a plain count of the events gives. */
#include <unistd.h>

#include "agent/history.h"
#include "tests/unit/top/support.h"
#include "ui/top/replay.h"

#define STEP (100 * MILLISECOND)

/* Two runs, a day apart. Each process has a cycle, a pause and a heap sample at every step. */
static const struct {
    pid_t pid, parent_pid;
    uint64_t started_ns, steps;
} lives[] = {{10, 1, EPOCH, 200},
             {11, 10, EPOCH + 5 * SECOND + 7, 60},
             {12, 11, EPOCH + 6 * SECOND + 9, 300},
             {20, 1, EPOCH + DAY, 100}};
enum { LIVES = sizeof lives / sizeof lives[0], STOOD_DOWN_STEP = 50 };

static char folder[] = "/tmp/isogc-top-XXXXXX", path[64];
static Model model;
static Player player;
static Replay *replay;

static uint64_t pause_ns(size_t life, uint64_t step) {
    return 1000 + (step * 7919 + life * 104729) % 1500000;
}

static void run(sqlite3 *db, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *sql = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    if (sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK)
        fail_msg("%s: %s", sql, sqlite3_errmsg(db));
    sqlite3_free(sql);
}

static int write_history(void **state) {
    Error error;
    snprintf(path, sizeof path, "%s/history.db", mkdtemp(folder));
    sqlite3 *db = history_open(path, HISTORY_WRITE, &error);
    run(db, "BEGIN");
    for (size_t i = 0; i < LIVES; i++) {
        uint64_t start = lives[i].started_ns, end = start + lives[i].steps * STEP + 1;
        run(db,
            "INSERT INTO process(id, instance, uid, pid, parent_pid, command, started_ns,"
            " updated_ns, ended_ns, pauses, longest_pause_ns, pause_histogram, stood_down)"
            " VALUES (%d, %d, 0, %d, %d, 'p', %llu, %llu, %llu, 9999, 8192,"
            " '[[2048,9899],[8192,100]]', %d)",
            (int)i + 1, (int)i + 1, lives[i].pid, lives[i].parent_pid, start, end, end,
            NOTICE_IO_URING);
        for (uint64_t step = 1; step <= lives[i].steps; step++) {
            char key[96];
            snprintf(key, sizeof key, "%lu, %zu, %lu", start + step * STEP, i + 1, step);
#define INTO(event, fields) "INSERT INTO event_" event "(time_ns, process, sequence, " fields ")"
            run(db,
                INTO("pause", "cycle, duration_ns, budget_ns") "VALUES (%s, %llu, %llu, 500000)",
                key, step, pause_ns(i, step));
            run(db, INTO("cycle", "collections") "VALUES (%s, 1)", key);
            run(db, INTO("heap", "used_bytes, allocated_bytes") "VALUES (%s, %llu, %llu)", key,
                step + i, step * 1000);
            if (step == STOOD_DOWN_STEP)
                run(db, INTO("notice", "notice") "VALUES (%s, %d)", key, NOTICE_IO_URING);
        }
    }
    run(db, "COMMIT");
    return sqlite3_close(db);
}

static int remove_history(void **state) {
    return unlink(path) || rmdir(folder);
}

static void open_only(PidSet only) {
    Error error;
    replay = replay_open(path, &only, &model, &player, &error);
    assert_non_null(replay);
}

static int close_replay(void **state) {
    assert_null(replay_trouble(replay));
    replay_close(replay);
    model_free(&model);
    player_free(&player);
    memset(&model, 0, sizeof model);
    player = (Player){0};
    return 0;
}

static uint64_t steps_by(size_t life, uint64_t time_ns) {
    return u64_min(u64_less(time_ns, lives[life].started_ns) / STEP, lives[life].steps);
}

static uint64_t longest_by(size_t life, uint64_t time_ns) {
    uint64_t longest = 0;
    for (uint64_t step = steps_by(life, time_ns); step > 0; step--)
        longest = u64_max(longest, pause_ns(life, step));
    return longest;
}

static void check_entry(size_t life, uint64_t time_ns) {
    const Entry *entry = &model.entries[life];
    uint64_t steps = steps_by(life, time_ns);
    if (time_ns < lives[life].started_ns) {
        assert_int_equal(entry->state, ENTRY_HIDDEN);
    } else if (time_ns > lives[life].started_ns + lives[life].steps * STEP) {
        assert_int_equal(entry->state, ENTRY_ENDED);
        assert_int_equal(entry->totals.pauses, 9999);
        assert_int_equal(entry->p50_ns, 2048);
        assert_int_equal(entry->p99_ns, 8192);
    } else {
        assert_int_equal(entry->state, ENTRY_RUNNING);
        assert_int_equal(entry->totals.pauses, steps);
        assert_int_equal(entry->cycles, steps);
        assert_int_equal(entry->totals.longest_pause_ns, longest_by(life, time_ns));
        assert_int_equal(entry->totals.used_bytes, steps ? steps + life : 0);
        assert_int_equal(entry->totals.stood_down != 0, steps >= STOOD_DOWN_STEP);
        if (steps > 10)
            assert_in_range(entry->allocation_rate, 9000, 11000);
    }
}

static void check_focus(size_t life, uint64_t time_ns, bool details) {
    replay_focus(replay, &model, (Wanted){life + 1, 2 * SECOND, details});
    const Trace *pauses = &model.focus.traces[EVENT_PAUSE];
    uint64_t steps = steps_by(life, time_ns);
    assert_in_range(trace_count(pauses), u64_min(steps, 20), steps);
    for (size_t age = 0; age < trace_count(pauses); age++)
        assert_int_equal(FIELDS(trace_at(pauses, age), pause)->cycle, steps - age);
    if (!details)
        return;
    assert_int_equal(model.focus.worst.count, u64_min(steps, WORST_PAUSES));
    const struct pause_event *worst = FIELDS(&model.focus.worst.pauses[0], pause);
    if (steps)
        assert_int_equal(pause_ns(life, worst->cycle), longest_by(life, time_ns));
}

static void any_path_to_a_moment_shows_the_same(void **state) {
    seed_random();
    open_only((PidSet){0});
    size_t focus = 0;
    for (int round = 0; round < 1000; round++) {
        uint64_t time_ns = player_time(&player);
        replay_update(replay, &model, time_ns);
        for (size_t life = 0; life < LIVES; life++)
            check_entry(life, time_ns);
        focus = below(5) ? focus : below(LIVES);
        if (model.entries[focus].state != ENTRY_HIDDEN)
            check_focus(focus, time_ns, below(2));
        if (below(6) == 0)
            player.position_ns = below(player.length_ns + 1);
        else
            player_skip(&player, (int64_t)below(below(4) ? SECOND : 4 * SECOND));
    }
}

static void a_pid_brings_its_descendants(void **state) {
    open_only((PidSet){(pid_t[]){11}, 1});
    assert_int_equal(model.count, 2);
    assert_int_equal(model.entries[1].pid, 12);
    assert_int_equal(player.length_ns, 31 * SECOND + 3);
}

static void the_worst_pause_is_found_from_anywhere(void **state) {
    open_only((PidSet){0});
    replay_update(replay, &model, EPOCH + DAY + SECOND);
    uint64_t step = steps_by(0, replay_worst_time(replay, &model.entries[0]));
    assert_int_equal(pause_ns(0, step), longest_by(0, UINT64_MAX));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(any_path_to_a_moment_shows_the_same, close_replay),
        cmocka_unit_test_teardown(a_pid_brings_its_descendants, close_replay),
        cmocka_unit_test_teardown(the_worst_pause_is_found_from_anywhere, close_replay),
    };
    return cmocka_run_group_tests(tests, write_history, remove_history);
}
