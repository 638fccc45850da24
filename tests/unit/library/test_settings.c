/* Reading the settings. */
#include "libisogc/collect/settings.h"

#include "tests/unit/library/support.h"

static const char *given_name, *given_value, *warning;

static char *look_up(const char *name) {
    return strcmp(name, given_name) == 0 ? (char *)given_value : NULL;
}

static void read_given(void) {
    settings = settings_read(look_up);
}

static Settings with(const char *name, const char *value) {
    given_name = name;
    given_value = value;
    warning = errors_of(read_given);
    return settings;
}

static void an_empty_value_leaves_the_defaults(void **unused) {
    Settings read = with("ISOGC_MODE", "");
    assert_true(read.mode == MODE_COLLECT && read.collector == COLLECTOR_BDR);
    assert_true(read.pause_ns == MILLISECOND / 2 && read.max_heap == SIZE_MAX);
    assert_false(read.stress || read.verify || read.invalid || *warning);
}

static void values_are_taken_as_people_type_them(void **unused) {
    assert_int_equal(with("ISOGC_MODE", " Guard\n").mode, MODE_GUARD);
    assert_int_equal(with("ISOGC_COLLECTOR", "BD").collector, COLLECTOR_BD);
    assert_int_equal(with("ISOGC_PAUSE_MS", "0.05").pause_ns, 50 * MICROSECOND);
    assert_int_equal(with("ISOGC_PAUSE_MS", ".3 ms").pause_ns, 300 * MICROSECOND);
    assert_int_equal(with("ISOGC_PAUSE_MS", "250us").pause_ns, 250 * MICROSECOND);
    assert_int_equal(with("ISOGC_PAUSE_MS", "60000").pause_ns, 60 * SECOND);
    assert_int_equal(with("ISOGC_MAX_HEAP", "512M").max_heap, 512 * MIB);
    assert_int_equal(with("ISOGC_MAX_HEAP", "512MiB").max_heap, 512 * MIB);
    assert_int_equal(with("ISOGC_MAX_HEAP", "1.5 gb").max_heap, 1536 * MIB);
    assert_int_equal(with("ISOGC_MAX_HEAP", "4194304").max_heap, 4 * MIB);
    assert_true(with("ISOGC_STRESS", "Yes").stress);
    assert_false(with("ISOGC_VERIFY", "off").verify);
}

static void a_bad_value_is_named_and_nothing_is_reclaimed(void **unused) {
    static const char *const bad[][2] = {
        {"ISOGC_MODE", "collects"},    {"ISOGC_MODE", "coll"},
        {"ISOGC_COLLECTOR", "b"},      {"ISOGC_PAUSE_MS", "0"},
        {"ISOGC_PAUSE_MS", "-1"},      {"ISOGC_PAUSE_MS", "1.2.3"},
        {"ISOGC_PAUSE_MS", "60001"},   {"ISOGC_PAUSE_MS", "."},
        {"ISOGC_MAX_HEAP", "3M"},      {"ISOGC_MAX_HEAP", "M"},
        {"ISOGC_MAX_HEAP", "12 pigs"}, {"ISOGC_MAX_HEAP", "99999999999999999999999T"},
        {"ISOGC_STRESS", "2"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        Settings read = with(bad[i][0], bad[i][1]);
        assert_true(read.invalid && read.mode == MODE_OBSERVE);
        assert_true(strstr(warning, bad[i][0]) && strstr(warning, bad[i][1]));
        assert_true(read.pause_ns == MILLISECOND / 2 && read.max_heap == SIZE_MAX);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(an_empty_value_leaves_the_defaults),
        TEST(values_are_taken_as_people_type_them),
        TEST(a_bad_value_is_named_and_nothing_is_reclaimed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
