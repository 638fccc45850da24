/* A program sees only its own signals, and no wait ends early because of a pause. */
#include <poll.h>
#include <setjmp.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <threads.h>
#include <ucontext.h>

#include "tests/programs/harness.h"

static sem_t ready;
static _Atomic bool finished;
static void *volatile slots[TREASURES];

/* Unlike sigfillset, this includes the signals that glibc keeps for itself. */
static sigset_t every_signal(void) {
    sigset_t set;
    return *(sigset_t *)memset(&set, 0xff, sizeof set);
}

static void *spin(void *unused) {
    void *volatile own[TREASURES];
    bury(own);
    sem_post(&ready);
    while (!finished)
        continue;
    return unused;
}

static void prove_beside(void *(*spinner)(void *)) {
    pthread_t thread = spawn(spinner, NULL);
    wait_for(&ready);
    prove();
    finished = true;
    join(thread);
}

static void check_none_pending(void) {
    sigset_t pending;
    CHECK(sigpending(&pending) == 0 && sigisemptyset(&pending));
}

CASE(all_blocked) {
    sigset_t all = every_signal();
    CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
    prove_beside(spin);
    check_none_pending();
}

static void *block_by_raw_call_and_spin(void *unused) {
    sigset_t all = every_signal();
    CHECK(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, 8) == 0);
    return spin(unused);
}

CASE(all_blocked_by_raw_call) {
    prove_beside(block_by_raw_call_and_spin);
}

static _Atomic int seen[NSIG];

static void count(int number) {
    seen[number]++;
}

CASE(all_handled) {
    struct sigaction action = {.sa_handler = count, .sa_mask = every_signal()}, old;
    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, &action, NULL) == 0)
            CHECK(sigaction(number, NULL, &old) == 0 && old.sa_handler == count &&
                  !(old.sa_flags & SA_SIGINFO) && signal(number, count) == count);
    prove_beside(spin);
    raise(SIGUSR2);
    for (int number = 1; number < NSIG; number++)
        CHECK(seen[number] == (number == SIGUSR2));
}

/* As a daemon does to undo what it inherited. */
CASE(all_reset_by_raw_call) {
    prove_beside(spin);
    forget_treasures();
    finished = false;
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, (long[4]){0}, NULL, 8);
    prove_beside(spin);
}

static void *wait_for_any_signal(void *way) {
    sigset_t all = every_signal();
    struct signalfd_siginfo info = {0};
    int number = 0;
    sem_post(&ready);
    if (way == (void *)0)
        sigwait(&all, &number);
    else if (way == (void *)1)
        number = sigwaitinfo(&all, NULL);
    else if (way == (void *)2)
        number = (int)syscall(SYS_rt_sigtimedwait, &all, NULL, NULL, 8);
    else if (way == (void *)3)
        CHECK(read(signalfd(-1, &all, 0), &info, sizeof info) == sizeof info);
    else /* A stream's read is not one that isogc can stand in front of. */
        CHECK(fread(&info, sizeof info, 1, fdopen(signalfd(-1, &all, 0), "r")) == 1);
    CHECK(number + (int)info.ssi_signo == SIGUSR1);
    return NULL;
}

CASE(all_waited_for) {
    sigset_t all = every_signal();
    pthread_t threads[5];
    CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        threads[i] = spawn(wait_for_any_signal, (void *)i);
        wait_for(&ready);
    }
    bury(slots);
    prove();
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_kill(threads[i], SIGUSR1);
        join(threads[i]);
    }
}

/* glibc has every thread change its ids, by the very signal that pauses use. */
CASE(ids_changed_beside_pauses) {
    pthread_t thread = spawn(spin, NULL);
    wait_for(&ready);
    start_leaking();
    for (int i = 0; i < 40; i++, leak(MIB))
        CHECK(setgid(getgid()) == 0);
    stop_leaking();
    prove();
    finished = true;
    join(thread);
}

enum { WAIT_MS = 30, WAIT_NS = WAIT_MS * 1000000 };

static int quiet_socket, quiet_epoll, semaphores;

static struct timespec deadline(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    time.tv_nsec += WAIT_NS;
    return (struct timespec){time.tv_sec + time.tv_nsec / 1000000000, time.tv_nsec % 1000000000};
}

/* Returns whether the call said that its time was up. */
static bool wait_once(size_t way, FILE *stream) {
    static sem_t never;
    struct timespec span = {0, WAIT_NS}, until = deadline(CLOCK_REALTIME);
    struct epoll_event event;
    sigset_t none;
    char byte;
    sigemptyset(&none);
    switch (way) {
        // clang-format off
    case 0: return nanosleep(&span, NULL) == 0;
    case 1: return clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &until, NULL) == 0;
    case 2: return usleep(WAIT_MS * 1000) == 0;
    case 3: return thrd_sleep(&span, NULL) == 0;
    case 4: return poll(NULL, 0, WAIT_MS) == 0;
    case 5: return ppoll(NULL, 0, &span, &none) == 0;
    case 6: return select(0, NULL, NULL, NULL, &(struct timeval){0, WAIT_MS * 1000}) == 0;
    case 7: return pselect(0, NULL, NULL, NULL, &span, &none) == 0;
    case 8: return epoll_wait(quiet_epoll, &event, 1, WAIT_MS) == 0;
    case 9: return epoll_pwait(quiet_epoll, &event, 1, WAIT_MS, &none) == 0;
    case 10: return sem_timedwait(&never, &until) && errno == ETIMEDOUT;
    case 11: return sem_clockwait(&never, CLOCK_REALTIME, &until) && errno == ETIMEDOUT;
    case 12: return sigtimedwait(&none, NULL, &span) && errno == EAGAIN;
    case 13: return semtimedop(semaphores, &(struct sembuf){0, -1, 0}, 1, &span) && errno == EAGAIN;
    case 14: return recv(quiet_socket, &byte, 1, 0) && errno == EAGAIN;
    case 15: return read(quiet_socket, &byte, 1) && errno == EAGAIN;
    case 16: return preadv2(quiet_socket, &(struct iovec){&byte, 1}, 1, -1, 0) && errno == EAGAIN;
    case 17: return syscall(SYS_nanosleep, &span, NULL) == 0;
    case 18: return syscall(SYS_futex, &(int){0}, 0, 0, &span) && errno == ETIMEDOUT;
    default: return fgetc(stream) == EOF && errno == EAGAIN;
        // clang-format on
    }
}

enum { WAYS_TO_WAIT = 20 };

static void *keep_waiting(void *way) {
    FILE *stream = fdopen(quiet_socket, "r");
    do {
        uint64_t start = clock_ns();
        /* Socket timeouts go by the kernel's tick, which may be 10 ms. */
        if (!wait_once((size_t)way, stream) || clock_ns() - start < WAIT_NS / 2)
            fail("wait %zu ended early", (size_t)way);
    } while (!finished);
    return NULL;
}

static void remove_semaphores(void) {
    semctl(semaphores, 0, IPC_RMID);
}

CASE(no_wait_ends_early) {
    pthread_t threads[WAYS_TO_WAIT];
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(setsockopt(quiet_socket = ends[0], SOL_SOCKET, SO_RCVTIMEO,
                     &(struct timeval){0, WAIT_MS * 1000}, sizeof(struct timeval)) == 0);
    quiet_epoll = epoll_create1(0);
    CHECK((semaphores = semget(IPC_PRIVATE, 1, 0600)) >= 0 && atexit(remove_semaphores) == 0);
    for (size_t i = 0; i < WAYS_TO_WAIT; i++)
        threads[i] = spawn(keep_waiting, (void *)i);
    bury(slots);
    prove();
    prove();
    finished = true;
    for (size_t i = 0; i < WAYS_TO_WAIT; i++)
        join(threads[i]);
}

static void *_Atomic mailbox[TREASURES];
static _Atomic long juggles;

/* While this runs, its thread holds the only pointers, though it seemed to be asleep. */
static void juggle(int number) {
    (void)number;
    void *volatile own[TREASURES];
    for (size_t i = 0; i < TREASURES; i++)
        own[i] = atomic_exchange(&mailbox[i], NULL);
    for (uint64_t end = clock_ns() + 1000000; clock_ns() < end;)
        continue;
    for (size_t i = 0; i < TREASURES; i++)
        mailbox[i] = own[i];
    juggles++;
}

static void *sleep_through_signals(void *unused) {
    while (!finished)
        poll(NULL, 0, 100);
    return unused;
}

static void on_alarm(void (*handler)(int)) {
    CHECK(signal(SIGALRM, handler) != SIG_ERR);
}

static void prove_under_alarms(void *(*sleeper)(void *)) {
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    bury((void *volatile *)mailbox);
    pthread_t thread = spawn(sleeper, NULL);
    sigprocmask(SIG_BLOCK, &alarm, NULL);
    wait_for(&ready);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1200}, {0, 1200}}, NULL);
    prove();
    for (int cycles = 0; cycles < 30 || juggles < 20; cycles++)
        collect();
    check_treasures();
    finished = true;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    join(thread);
}

CASE(handler_in_a_sleeping_thread) {
    sem_post(&ready);
    on_alarm(juggle);
    prove_under_alarms(sleep_through_signals);
}

CASE(handler_set_by_raw_call) {
    struct {
        void (*handler)(int);
        long flags, restorer, mask;
    } action;
    signal(SIGALRM, count);
    CHECK(syscall(SYS_rt_sigaction, SIGALRM, NULL, &action, 8) == 0 && action.handler == count);
    action.handler = juggle;
    CHECK(syscall(SYS_rt_sigaction, SIGALRM, &action, NULL, 8) == 0);
    sem_post(&ready);
    prove_under_alarms(sleep_through_signals);
}

static sigjmp_buf escape;

static void jump_out(int number) {
    siglongjmp(escape, number);
}

static void *sleep_until_jumped_out(void *unused) {
    static sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    if (sigsetjmp(escape, true))
        juggle(0);
    else
        sem_post(&ready);
    while (!finished)
        ppoll(NULL, 0, &(struct timespec){0, 100000000}, &before);
    return unused;
}

CASE(handler_that_jumps_out_of_a_wait) {
    on_alarm(jump_out);
    prove_under_alarms(sleep_until_jumped_out);
}

static ucontext_t way_out;

static void switch_out(int number) {
    seen[number]++;
    setcontext(&way_out);
}

static NOINLINE void jump_over_old_frames(void) {
    char frames[16 * KIB];
    memset(frames, 0x55, sizeof frames);
    siglongjmp(escape, frames[0]);
}

/* As some runtimes raise an exception. Unlike siglongjmp, this tells glibc nothing. */
CASE(handler_that_switches_out_of_a_wait) {
    sigset_t all = every_signal(), before;
    on_alarm(switch_out);
    sigprocmask(SIG_BLOCK, &all, &before);
    raise(SIGALRM);
    getcontext(&way_out);
    if (!seen[SIGALRM])
        sigsuspend(&before);
    if (!sigsetjmp(escape, false))
        jump_over_old_frames();
    bury(slots);
    prove();
}

/* A profiler's signal lands anywhere, the allocator included. */
static void write_a_little(int number) {
    int saved_errno = errno;
    seen[number] += write(STDOUT_FILENO, "", 0) == 0 && poll(NULL, 0, 0) == 0;
    errno = saved_errno;
}

CASE(handler_inside_the_allocator) {
    struct sigaction action = {.sa_handler = write_a_little, .sa_flags = SA_RESTART};
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    bury(slots);
    prove();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    CHECK(seen[SIGALRM] > 0);
}

/* For gdb and strace to run. */
CASE(plain) {
    prove_beside(spin);
}
