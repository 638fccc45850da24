/* The panels show the right thing in the right place, and survive any numbers at any size. */
#include <curses.h>
#include <locale.h>
#include <wctype.h>

#include "tests/unit/top/support.h"
#include "ui/top/keys.h"
#include "ui/top/panels.h"
#include "ui/top/screen.h"

static Model model;
static View view;
static Canvas canvas;

static int one_process(void **state) {
    setlocale(LC_CTYPE, "C.UTF-8");
    memset(&model, 0, sizeof model);
    view = (View){0};
    canvas.unicode = true;
    entry_observe(model_add(&model, 1, 100, "server", EPOCH - MINUTE), EPOCH - 1);
    view_arrange(&view, &model);
    return 0;
}

static int forget(void **state) {
    model_free(&model);
    view_free(&view);
    canvas_free(&canvas);
    return 0;
}

static void add(Record record) {
    focus_add(&model.focus, &record);
}

/* At a width of 21, a column of the timeline is a second. */
static void assert_shows(Panel *panel, int width, int height, const char *expected) {
    Scene scene = {model.entries, &model.focus, &view, 10 * SECOND, NULL};
    panel(canvas_reset(&canvas, width, height), &scene);
    if (!strstr(printed(&canvas), expected))
        fail_msg("no\n%s\nin\n%s", expected, printed(&canvas));
}

static void the_timeline_places_each_phase(void **state) {
    add(RECORD(phase, PHASE, EPOCH - 8 * SECOND, 1, PHASE_MARK));
    add(RECORD(assist, ASSIST, EPOCH - 6 * SECOND, 1, SECOND / 4, SECOND));
    add(RECORD(phase, PHASE, EPOCH - 5500 * MILLISECOND, 1, PHASE_RESCUE));
    add(RECORD(pause, PAUSE, EPOCH - 3500 * MILLISECOND, 1, 1000));
    add(RECORD(phase, PHASE, EPOCH - 4 * SECOND, 1, PHASE_IDLE));
    add(RECORD(phase, PHASE, EPOCH - 2 * SECOND, 1, PHASE_DELETE));
    model.focus.known_from_ns = EPOCH - 9 * SECOND;
    assert_shows(panel_timeline, 21, 7,
                 "│ mark   · ██▄      │\n"
                 "│ rescue ·   ▄█     │\n"
                 "│ pause  ·     █    │\n"
                 "│ delete ·       ██ │\n"
                 "│ assist ·  ▂       │\n");
}

static void the_heap_rises_gradually_and_falls_at_once(void **state) {
    add(RECORD(heap, HEAP, EPOCH - 10 * SECOND, 400, 400));
    add(RECORD(heap, HEAP, EPOCH - 6 * SECOND, 800, 400));
    add(RECORD(heap, HEAP, EPOCH - 3500 * MILLISECOND, 400, 400));
    assert_shows(panel_heap, 21, 4,
                 "│   800B  ▂▄▆▒▒▒    │\n"
                 "│      0 ██████████ │\n");
}

static void the_funnel_adds_up_one_cycle(void **state) {
    add(RECORD(rescue, RESCUE, EPOCH - 5, 6, 1, 900, STAGE_FIRST));
    add(RECORD(rescue, RESCUE, EPOCH - 4, 7, 1, 100, STAGE_FIRST));
    add(RECORD(rescue, RESCUE, EPOCH - 3, 7, 1, 200, STAGE_FIRST));
    add(RECORD(rescue, RESCUE, EPOCH - 2, 7, 1, 100, STAGE_FINAL));
    add(RECORD(cycle, CYCLE, EPOCH - 1, 7, .duration_ns = 9, .candidate_bytes = 800,
               .lost_bytes = 400, .reclaimed_bytes = 200));
    assert_shows(panel_funnel, 32, 7,
                 "│ candidates     800B ████████ │\n"
                 "│ first rescue   300B ███      │\n"
                 "│ final rescue   100B █        │\n"
                 "│ found lost     400B ████     │\n"
                 "│ deleted        200B ██       │\n");
}

static void a_pause_is_blamed_on_its_largest_part(void **state) {
    const struct {
        struct pause_event pause;
        const char *cause;
    } cases[] = {
        {{.duration_ns = 9, .stop_ns = 5, .mark_ns = 4, .last_thread = 7}, "for thread 7 to stop"},
        {{.duration_ns = 9, .scan_ns = 5, .mark_ns = 4}, "kernel finding dirty pages"},
        {{.duration_ns = 9, .roots_ns = 8}, "stacks"},
        {{.duration_ns = 9, .mark_ns = 8, .dirty_pages = 1200}, "1,200 dirty pages"},
        {{.duration_ns = 9, .mark_ns = 8, .kind = PAUSE_KIND_FULL}, "whole heap"},
        {{.duration_ns = 9, .mark_ns = 2}, "waiting for a core"},
        {{.outcome = OUTCOME_NO_ANSWER, .last_thread = 7}, "thread 7 did not stop"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char text[96];
        describe_pause(&cases[i].pause, text, sizeof text);
        assert_non_null(strstr(text, cases[i].cause));
    }
}

/* Anything that the reader lets through, favouring the edges. */
static uint64_t any_number(void) {
    return below(8) == 0 ? INT64_MAX : below(3) == 0 ? below(6) : below(UINT64_C(1) << below(63));
}

static uint64_t any_time(void) {
    return below(8) ? EPOCH - below(MINUTE) : any_number();
}

static void fill_with_anything(void) {
    static const char nasty[] = "\033]0;x\a\r\n\xff\xc2\x9b日本語e\xcc\x81%s%n";
    for (uint64_t id = model.count + 1; id < 30; id++)
        model_add(&model, id, (pid_t)below(INT32_MAX), nasty + below(sizeof nasty), any_time());
    for (Entry *entry = model.entries; entry < model.entries + model.count; entry++) {
        for (size_t i = 0; i < TOTAL_COUNT; i++)
            entry->totals.values[i] = any_number();
        entry->totals.pause_histogram[below(HISTOGRAM_BUCKETS)] = any_number();
        entry->state = (EntryState)below(ENTRY_HIDDEN + 1);
        entry_observe(entry, any_time());
    }
    Focus *focus = &model.focus;
    focus_reset(focus, 1);
    focus_clear_sites(focus, model.entries);
    for (uint64_t count = below(2) * below(600); count > 0; count--) {
        Record record = {any_number(), any_time(), (uint32_t)below(EVENT_TYPES)};
        for (size_t i = 0; i < EVENT_MAX_FIELDS; i++)
            record.fields[i] = any_number();
        add(record);
        if (record.type != EVENT_PAUSE)
            continue;
        worst_offer(&focus->worst, &record);
        SiteRow site = {&focus->owner,
                        {any_number(), any_number(), any_number(), any_number()},
                        .stack = {below(2), {{nasty, nasty, nasty, 1, (uint32_t)below(9)}}}};
        ranking_add(below(2) ? &focus->leaks : &focus->publishers, &site);
    }
    focus_list_threads(focus);
}

static void any_numbers_keys_clicks_and_sizes_give_a_printable_screen(void **state) {
    static const int keys[] = {'\t', '\t', '\t', '\n',   '\n',     '\033',    '/',      '?', '>',
                               '[',  ']',  '7',  KEY_UP, KEY_DOWN, KEY_NPAGE, KEY_LEFT, ' ', 0xc3};
    seed_random();
    Player player = {0};
    player_cover(&player, EPOCH - MINUTE, EPOCH);
    unsigned pages_seen = 0;
    for (int round = 0; round < 1500; round++) {
        if (round % 25 == 0)
            fill_with_anything();
        view.player = round % 100 < 50 ? &player : NULL;
        canvas.unicode = below(4);
        view_arrange(&view, &model);
        int width = (int)below(260) + 1, height = (int)below(75) + 1;
        draw_screen(canvas_reset(&canvas, width, height), &model, &view, &(PidSet){0});
        pages_seen |= 1U << view.page;
        for (const Cell *cell = canvas.cells; cell < canvas.cells + width * height; cell++)
            if (cell->glyph ? !iswprint(cell->glyph) || (!canvas.unicode && cell->glyph > '~')
                            : wcwidth(cell[-1].glyph) != 2)
                fail_msg("round %d drew U+%04X", round, (unsigned)cell->glyph);
        view_apply(&view, below(4) ? key_command(&view, keys[below(sizeof keys / sizeof *keys)])
                                   : view_click(&view, (int)below(width), (int)below(height)));
    }
    assert_int_equal(pages_seen, (1U << PAGES) - 1);
    player_free(&player);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, one_process, forget)
    const struct CMUnitTest tests[] = {
        TEST(the_timeline_places_each_phase),
        TEST(the_heap_rises_gradually_and_falls_at_once),
        TEST(the_funnel_adds_up_one_cycle),
        TEST(a_pause_is_blamed_on_its_largest_part),
        TEST(any_numbers_keys_clicks_and_sizes_give_a_printable_screen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
