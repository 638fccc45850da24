/* agent/common: safe text, and quantities as people read and type them. */
#include "agent/common/text.h"
#include "tests/unit/agent/support.h"

static void control_characters_and_bad_bytes_are_replaced(void **state) {
    static const char *const cases[][2] = {
        {"plain \xc3\xa9 \xe2\x82\xac \xf0\x9f\x98\x80",
         "plain \xc3\xa9 \xe2\x82\xac \xf0\x9f\x98\x80"},
        {"\x1b[2J\a\x7f", "?[2J??"},
        {"a\tb\r\nc", "a b  c"},
        {"\xc2\x9b", "?"},                    /* CSI */
        {"\xe2\x80\xae!\xe2\x80\xac", "?!?"}, /* a direction override, and its end */
        {"\xc0\x9b", "??"},                   /* an overlong escape */
        {"\xed\xa0\x80", "???"},              /* a surrogate */
        {"cut \xe2\x82", "cut ??"},
    };
    char text[64];
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        assert_string_equal(text_copy_safe(text, sizeof text, cases[i][0]), cases[i][1]);
    assert_string_equal(text_copy_safe(text, 3, "a\xc3\xa9"), "a?");
    assert_string_equal(text_copy_safe(text, 3, NULL), "");
}

static void safe_text_stays_as_it_is(void **state) {
    seed_random();
    for (int round = 0; round < 20000; round++) {
        char once[24] = {0}, twice[24];
        for (size_t i = 0; i < sizeof once - 1; i++)
            once[i] = (char)random();
        text_make_safe(once);
        assert_string_equal(text_copy_safe(twice, sizeof twice, once), once);
        for (const char *at = once; *at; at++)
            assert_true((unsigned char)*at >= ' ' && *at != 0x7f);
    }
}

static void quantities_round_into_the_next_unit(void **state) {
    assert_string_equal(format_bytes(1023).text, "1023 B");
    assert_string_equal(format_bytes(MEBIBYTE - 1).text, "1.00 MiB");
    assert_string_equal(format_bytes(MEBIBYTE * 25 / 2).text, "12.5 MiB");
    assert_string_equal(format_bytes(UINT64_MAX).text, "16.0 EiB");
    assert_string_equal(format_duration(999).text, "999 ns");
    assert_string_equal(format_duration(999600).text, "1.00 ms");
    assert_string_equal(format_duration(200 * SECOND).text, "3m 20s");
    assert_string_equal(format_duration(52 * HOUR).text, "2d 4h");
    assert_string_equal(format_count(999).text, "999");
    assert_string_equal(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

static void sizes_are_read_as_typed(void **state) {
    uint64_t bytes;
    const char *same[] = {"512M", "512m", "512MiB", "512 MB", "0.5G", ".5gib", "536870912"};
    for (size_t i = 0; i < sizeof same / sizeof same[0]; i++) {
        assert_true(parse_bytes(same[i], &bytes));
        assert_int_equal(bytes, 512 * MEBIBYTE);
    }
    const char *bad[] = {"", "M", "-1", "1X", "1M1", "1.2.3", "1e3", "99999999999T", "0x10", "."};
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        assert_false(parse_bytes(bad[i], &bytes));
}

static void times_and_counts_are_read_as_typed(void **state) {
    uint64_t value;
    const char *same[] = {"90m", "1h30m", "1.5 Hours", "5400", "5400000ms"};
    for (size_t i = 0; i < sizeof same / sizeof same[0]; i++) {
        assert_true(parse_duration(same[i], &value));
        assert_int_equal(value, 90 * MINUTE);
    }
    assert_false(parse_duration("5 fortnights", &value));
    assert_false(parse_duration("", &value));
    assert_false(parse_duration("999999999w", &value));
    assert_true(parse_count("65535", 65535, &value));
    assert_false(parse_count("65536", 65535, &value));
    assert_false(parse_count("18446744073709551616", UINT64_MAX, &value));
    assert_false(parse_count("", 9, &value));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(control_characters_and_bad_bytes_are_replaced),
        cmocka_unit_test(safe_text_stays_as_it_is),
        cmocka_unit_test(quantities_round_into_the_next_unit),
        cmocka_unit_test(sizes_are_read_as_typed),
        cmocka_unit_test(times_and_counts_are_read_as_typed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
