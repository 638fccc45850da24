/* The cell grid and the widgets. */
#include <locale.h>

#include "tests/unit/top/support.h"
#include "ui/top/widgets.h"

static Canvas canvas;

static Area line(int width, bool unicode) {
    assert_non_null(setlocale(LC_CTYPE, unicode ? "C.UTF-8" : "C"));
    canvas.unicode = unicode;
    return canvas_reset(&canvas, width, 1);
}

static void text_stays_in_its_area(void **state) {
    Area all = line(10, true);
    draw_fill(all, STYLE_PLAIN, L'.');
    draw_text(area_part(all, 2, 0, 5, 1), 0, 0, STYLE_PLAIN, "abcdefgh");
    assert_string_equal(printed(&canvas), "..abcd…...\n");
}

static void controls_and_bad_bytes_become_marks(void **state) {
    draw_text(line(30, true), 0, 0, STYLE_PLAIN, "a\033[2Jb\xc2\x9b\xff\xe2\x82.\xc0\x9b\x7f");
    assert_string_equal(printed(&canvas), "a?[2Jb????.???\n");
}

static void wide_characters_take_two_cells_and_never_split(void **state) {
    Area all = line(8, true);
    assert_int_equal(draw_text(all, 0, 0, STYLE_PLAIN, "日本x"), 5);
    draw_glyph(all, 1, 0, STYLE_PLAIN, L'a');
    draw_glyph(all, 2, 0, STYLE_PLAIN, L'b');
    assert_string_equal(printed(&canvas), " ab x\n");
    draw_text(line(4, true), 0, 0, STYLE_PLAIN, "日本語");
    assert_string_equal(printed(&canvas), "日 …\n");
}

static void without_unicode_all_is_ascii(void **state) {
    draw_text(line(10, false), 0, 0, STYLE_PLAIN, "╭─█é日");
    assert_string_equal(printed(&canvas), "+-#??\n");
}

static void the_smallest_share_still_shows(void **state) {
    draw_level_bar(line(4, true), 0, 1e-9, STYLE_PLAIN);
    assert_string_equal(printed(&canvas), "▏\n");
    draw_level_bar(line(4, true), 0, 0.625, STYLE_PLAIN);
    assert_string_equal(printed(&canvas), "██▌\n");
    draw_level_bar(line(4, true), 0, 0, STYLE_PLAIN);
    assert_string_equal(printed(&canvas), "\n");
}

static void short_numbers(void **state) {
    assert_string_equal(short_bytes(1536 * 1024).text, "1.50M");
    assert_string_equal(short_duration(312000).text, "312us");
    assert_string_equal(short_count(12345).text, "12.3k");
    assert_string_equal(short_count(999999).text, "1M");
    assert_string_equal(short_share(12345).text, "1.2");
    assert_string_equal(axis_duration(20 * SECOND).text, "20s");
    assert_string_equal(axis_duration(1600 * MILLISECOND).text, "1.6s");
    assert_string_equal(axis_duration(100 * MILLISECOND).text, "100ms");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_stays_in_its_area),
        cmocka_unit_test(controls_and_bad_bytes_become_marks),
        cmocka_unit_test(wide_characters_take_two_cells_and_never_split),
        cmocka_unit_test(without_unicode_all_is_ascii),
        cmocka_unit_test(the_smallest_share_still_shows),
        cmocka_unit_test(short_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
