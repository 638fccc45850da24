/* Locks, waiting and messages. */
#include <errno.h>

#include "tests/unit/library/support.h"

static Lock lock;
static size_t guarded_count;

static void *count_under_lock(void *unused) {
    for (int i = 0; i < 10000; i++) {
        lock_take(&lock);
        size_t count = guarded_count;
        /* Long enough for the others to go to sleep. */
        if (i % 500 == 0)
            os_sleep(200 * MICROSECOND);
        guarded_count = count + 1;
        lock_drop(&lock);
    }
    return NULL;
}

static void a_lock_excludes_and_wakes_every_sleeper(void **unused) {
    in_threads(count_under_lock);
    assert_int_equal(guarded_count, THREADS * 10000);
    assert_true(lock_try(&lock));
    assert_false(lock_try(&lock));
}

static void a_wait_ends_if_the_word_differs_or_time_is_up_and_leaves_errno(void **unused) {
    _Atomic uint32_t word = 1;
    errno = EDOM;
    word_wait(&word, 0, NEVER);
    word_wait(&word, 1, MICROSECOND);
    assert_int_equal(errno, EDOM);
}

static void warn_of_everything(void) {
    warn("%s, %p, %zu", "a\033[2Jb\n", (void *)0xbeef, SIZE_MAX);
}

static void warn_at_length(void) {
    char text[5000] = {0};
    warn("%s", (char *)memset(text, 'x', sizeof text - 1));
}

static void a_warning_is_one_line_of_plain_text(void **unused) {
    assert_string_equal(errors_of(warn_of_everything),
                        "isogc: a?[2Jb?, 0xbeef, 18446744073709551615\n");
    assert_string_equal(strchr(errors_of(warn_at_length), '\n'), "\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_lock_excludes_and_wakes_every_sleeper),
        TEST(a_wait_ends_if_the_word_differs_or_time_is_up_and_leaves_errno),
        TEST(a_warning_is_one_line_of_plain_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
