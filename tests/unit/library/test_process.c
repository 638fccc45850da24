/* The library's descriptors, the process's threads, and the hidden child. */
#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

#include "libisogc/os/child.h"
#include "libisogc/os/descriptors.h"
#include "libisogc/os/tasks.h"
#include "tests/unit/library/support.h"

static int open_proc(void **state) {
    return descriptors_open_proc();
}

static void a_descriptor_makes_way_and_one_that_was_replaced_is_never_closed(void **unused) {
    int first = descriptor(FD_MAPS);
    assert_true(descriptor_is_ours(first) && fcntl(first, F_GETFD) == FD_CLOEXEC);
    descriptor_vacate(first);
    assert_int_equal(fcntl(first, F_GETFD), -1);
    assert_true(descriptors_intact());

    int second = descriptor(FD_MAPS);
    assert_int_equal(dup2(STDOUT_FILENO, second), second);
    assert_false(descriptors_intact() || descriptor_is_ours(second));
    descriptors_close_all();
    assert_int_equal(close(second), 0);
    assert_int_equal(descriptors_open_proc(), 0);
}

static _Atomic int other_tid, times_listed;
static void *_Atomic token;

static void on_interrupt(Interruption *interruption) {
    token = os_thread_id() == other_tid ? interruption->token : &other_tid;
}

static void *wait_for_interrupt(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (other_tid = os_thread_id(); !token;)
        os_yield();
    return NULL;
}

static void note_tid(int tid) {
    times_listed += tid == other_tid;
}

static void a_thread_that_blocks_every_signal_is_listed_and_interrupted(void **unused) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, wait_for_interrupt, NULL), 0);
    while (!other_tid)
        os_yield();
    assert_int_equal(tasks_count(), 2);
    assert_int_equal(tasks_list(note_tid), 0);
    assert_int_equal(times_listed, 1);
    assert_true(task_exists(other_tid) && !task_is_inert(other_tid));
    interrupt_install(on_interrupt);
    /* glibc uses the same signal for this. */
    assert_int_equal(setuid(getuid()), 0);
    assert_int_equal(interrupt_send(other_tid, &thread), 0);
    pthread_join(thread, NULL);
    assert_ptr_equal(token, &thread);
    while (task_exists(other_tid))
        os_yield();
    assert_int_equal(interrupt_send(other_tid, NULL), -ESRCH);
}

static void report_descriptor(void *result) {
    *(long *)result = sys(fcntl, STDOUT_FILENO, F_GETFD);
}

static void the_hidden_child_holds_no_descriptor_and_wait_does_not_see_it(void **unused) {
    long *result = (long *)arena_region(PAGE_BYTES).start;
    assert_true(child_share(pages_at(result, 1)));
    long child = child_start(report_descriptor, result);
    assert_true(child > 0);
    assert_int_equal(wait(NULL), -1);
    while (!child_has_ended((int)child))
        os_yield();
    assert_int_equal(*result, -EBADF);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_descriptor_makes_way_and_one_that_was_replaced_is_never_closed),
        TEST(a_thread_that_blocks_every_signal_is_listed_and_interrupted),
        TEST(the_hidden_child_holds_no_descriptor_and_wait_does_not_see_it),
    };
    return cmocka_run_group_tests(tests, open_proc, NULL);
}
