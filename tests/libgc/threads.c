/* Threads under libgc: made by it, registered with it, blocked, or unknown to it. And fork. */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/libgc/support.h"

static bool exits_early;

static void *work(void *given) {
    GC_word number = ((Cell *)given)->number;
    CHECK(cell_is(given, number) && GC_thread_is_registered());
    void *slots[BATCH];
    check_kept(fill(slots, 1), slots, 1);
    if (exits_early)
        pthread_exit(cell_new(number, NULL));
    return cell_new(number, NULL);
}

CASE(threads_keep_their_arguments_stacks_and_results) {
    GC_INIT();
    pthread_t threads[4], detached;
    for (GC_word i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], NULL, work, cell_new(i, NULL)) == 0);
    CHECK(pthread_create(&detached, NULL, work, cell_new(8, NULL)) == 0);
    CHECK(pthread_detach(detached) == 0);
    for (GC_word i = 0; i < 4; i++) {
        churn(20);
        collect();
        void *result;
        CHECK(pthread_join(threads[i], &result) == 0 && cell_is(result, i));
    }
}

CASE(ours_keeps_the_result_of_pthread_exit) {
    exits_early = true;
    threads_keep_their_arguments_stacks_and_results();
}

static atomic_bool finished;

static void *sleep_undisturbed(void *unused) {
    while (!finished)
        CHECK(nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL) == 0);
    return unused;
}

static void *allocate_a_little(void *unused) {
    (void)unused;
    return cell_new(3, NULL);
}

static void *block(void *unused) {
    CHECK(cell_is(GC_call_with_gc_active(allocate_a_little, NULL), 3));
    return sleep_undisturbed(unused);
}

static void *hold_and_block(void *unused) {
    void *slots[BATCH];
    Watch *watched = fill(slots, 1);
    CHECK(GC_do_blocking(block, slots) == slots);
    check_kept(watched, slots, 1);
    return unused;
}

static atomic_bool reading;

static void *read_with_a_timeout(void *fd) {
    char byte;
    CHECK(setsockopt(*(int *)fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 100},
                     sizeof(struct timeval)) == 0);
    reading = true;
    while (read(*(int *)fd, &byte, 1) != 1)
        CHECK(errno == EINTR);
    return NULL;
}

CASE(pauses_do_not_pile_up_on_a_thread_that_reads_a_socket) {
    GC_INIT();
    int ends[2];
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(pthread_create(&thread, &small, read_with_a_timeout, &ends[0]) == 0);
    for (int i = 0; i < 100; i += reading) {
        GC_gcollect();
        usleep(200);
    }
    CHECK(write(ends[1], "", 1) == 1 && pthread_join(thread, NULL) == 0);
}

/* From here on, threads are made behind libgc's back. */
#undef pthread_create
#undef pthread_join

static void *register_and_work(struct GC_stack_base *base, void *unused) {
    CHECK(!GC_thread_is_registered() && GC_register_my_thread(base) == GC_SUCCESS);
    CHECK(GC_register_my_thread(base) == GC_DUPLICATE);
    work(cell_new(0, NULL));
    CHECK(GC_unregister_my_thread() == GC_SUCCESS && !GC_thread_is_registered());
    return unused;
}

static void *visit(void *unused) {
    struct GC_stack_base base;
    CHECK(GC_get_stack_base(&base) == GC_SUCCESS && (char *)base.mem_base > (char *)&base);
    register_and_work(&base, NULL);
    GC_call_with_stack_base(register_and_work, NULL);
    return sleep_undisturbed(unused);
}

static void collect_beside(void *(*function)(void *), bool registered) {
    GC_INIT();
    GC_allow_register_threads();
    pthread_t thread;
    CHECK((registered ? GC_pthread_create : pthread_create)(&thread, NULL, function, NULL) == 0);
    for (int i = 0; i < 8; i++) {
        churn(5);
        collect();
    }
    finished = true;
    CHECK((registered ? GC_pthread_join : pthread_join)(thread, NULL) == 0);
}

CASE(narrow_a_blocked_thread_is_scanned_and_not_woken) {
    collect_beside(hold_and_block, true);
}

CASE(narrow_a_thread_registers_and_leaves) {
    collect_beside(visit, false);
}

CASE(narrow_an_unknown_thread_is_not_woken) {
    collect_beside(sleep_undisturbed, false);
}

static void *exit_while_blocked(void *unused) {
    pthread_cancel(pthread_self());
    return sleep_undisturbed(unused);
}

static void *register_and_block(void *unused) {
    struct GC_stack_base base;
    GC_get_stack_base(&base);
    GC_register_my_thread(&base);
    return GC_do_blocking(exit_while_blocked, unused);
}

CASE(ours_forgets_a_thread_that_was_cancelled_while_blocked) {
    enum { STACK_BYTES = 1 << 20 };
    GC_INIT();
    void *stack =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, STACK_BYTES);
    pthread_t thread;
    void *result = NULL;
    CHECK(pthread_create(&thread, &attributes, register_and_block, NULL) == 0);
    CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    munmap(stack, STACK_BYTES);
    GC_word number = GC_get_gc_no();
    collect();
    CHECK(GC_get_gc_no() > number);
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* Our signal's frame then lies on the alternate stack, and it has the only copy of the pointer. */
static void *hold_in_a_register(void *unused) {
    stack_t alternate = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    CHECK(sigaltstack(&alternate, NULL) == 0);
    Watch *watched = watch_new();
    GC_disable();
    volatile GC_word hidden = GC_HIDE_POINTER(watch(watched, cell_new(5, NULL)));
    scrub_stack();
    GC_word word = hidden;
    __asm__ volatile("not %0; lock decl %1; 1: pause; cmpb $0, %2; je 1b"
                     : "+c"(word), "+m"(GC_dont_gc)
                     : "m"(finished)
                     : "cc");
    CHECK(deaths(watched) == 0 && cell_is((Cell *)word, 5));
    return unused;
}

CASE(a_running_thread_keeps_what_its_registers_hold) {
    collect_beside(hold_in_a_register, true);
}

static void *churn_until_finished(void *unused) {
    while (!finished)
        GC_register_finalizer(cell_new(0, NULL), NULL, NULL, NULL, NULL);
    return unused;
}

CASE(a_fork_child_goes_on_collecting) {
    GC_set_handle_fork(1);
    GC_INIT();
    pthread_t thread;
    CHECK(GC_pthread_create(&thread, NULL, churn_until_finished, NULL) == 0);
    void *slots[BATCH];
    Watch *watched = fill(slots, 1);
    for (int i = 0; i < 5; i++) {
        churn(7);
        int status;
        if (fork() == 0) {
            check_kept(watched, slots, 1);
            explicit_bzero(slots, sizeof slots);
            _exit(deaths_after_collecting(watched) < NEARLY_ALL);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    finished = true;
    GC_pthread_join(thread, NULL);
    check_kept(watched, slots, 1);
}
