/* What the keys do to the order, the selection and the pages. */
#include <curses.h>

#include "tests/unit/top/support.h"
#include "ui/top/keys.h"

static Model model;
static View view;

static int three_processes(void **state) {
    memset(&model, 0, sizeof model);
    view = (View){.sort = COLUMN_HEAP};
    model_add(&model, 1, 100, "Server", EPOCH)->totals.used_bytes = 20;
    model_add(&model, 2, 200, "queue é", EPOCH)->totals.used_bytes = 30;
    model_add(&model, 3, 300, "worker", EPOCH)->totals.used_bytes = 10;
    view_arrange(&view, &model);
    return 0;
}

static int forget(void **state) {
    model_free(&model);
    view_free(&view);
    return 0;
}

static void press(int key) {
    view_apply(&view, key_command(&view, key));
    view_arrange(&view, &model);
}

static void type(const char *keys) {
    for (; *keys; keys++)
        press((unsigned char)*keys);
}

/* The ids from top to bottom, as decimal digits. */
static uint64_t order(void) {
    view_arrange(&view, &model);
    uint64_t digits = 0;
    for (int row = 0; row < view.list.count; row++)
        digits = digits * 10 + view.rows[row]->id;
    return digits;
}

static void sorting(void **state) {
    assert_int_equal(order(), 213);
    type("I");
    assert_int_equal(order(), 312);
    press(KEY_F(6));
    press(KEY_HOME);
    type("\n");
    assert_int_equal(order(), 123);
    model.entries[0].state = ENTRY_ENDED;
    assert_int_equal(order(), 231);
}

static void the_cursor_stays_on_its_process(void **state) {
    press(KEY_DOWN);
    model.entries[0].totals.used_bytes = 99;
    assert_int_equal(order(), 123);
    assert_int_equal(view_entry(&view)->pid, 100);
}

static void no_other_process_slips_into_an_open_page(void **state) {
    type("\n\t");
    assert_int_equal(view.page, PAGE_PAUSES);
    model_remove(&model, 1);
    assert_int_equal(order(), 13);
    assert_int_equal(view.page, PAGE_PROCESSES);
}

static void filtering(void **state) {
    type("/q");
    assert_int_equal(order(), 2);
    type("é\177\177sERV\n");
    assert_int_equal(order(), 1);
    type("\033/30");
    assert_int_equal(order(), 3);
    type("x\n\n\t");
    assert_int_equal(view.page, PAGE_PROCESSES);
    assert_null(view_entry(&view));
    type("\033");
    assert_int_equal(order(), 213);
}

static void arrows_turn_pages_live_and_seek_in_a_replay(void **state) {
    press(KEY_LEFT);
    assert_int_equal(view.page, PAGE_LOG);
    Player player = {0};
    player_cover(&player, EPOCH - MINUTE, EPOCH + MINUTE);
    view.player = &player;
    view.span_ns = 10 * SECOND;
    view.page = PAGE_PROCESSES;
    type("N5");
    assert_int_equal(player_time(&player), EPOCH);
    model.entries[1].recorded_ns = EPOCH + 20 * SECOND;
    type("\n5");
    press(KEY_RIGHT);
    assert_int_equal(player_time(&player), EPOCH + 11 * SECOND);
    assert_int_equal(view.page, PAGE_OVERVIEW);
    type("g");
    press(KEY_LEFT);
    assert_int_equal(player_time(&player), EPOCH);
    type("G ");
    assert_true(player.playing);
    assert_int_equal(player_time(&player), EPOCH);
    player_free(&player);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, three_processes, forget)
    const struct CMUnitTest tests[] = {
        TEST(sorting),
        TEST(the_cursor_stays_on_its_process),
        TEST(no_other_process_slips_into_an_open_page),
        TEST(filtering),
        TEST(arrows_turn_pages_live_and_seek_in_a_replay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
