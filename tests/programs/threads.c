/* Threads of every origin and habit. */
#include <aio.h>
#include <dlfcn.h>
#include <mqueue.h>
#include <poll.h>
#include <termios.h>
#include <threads.h>

#include "tests/programs/harness.h"

static sem_t ready, done;
static _Atomic bool finished;

static void hold_until_done(void) {
    void *volatile slots[TREASURES];
    bury(slots);
    sem_post(&ready);
    wait_for(&done);
}

static void prove_when_ready(void) {
    wait_for(&ready);
    prove();
    sem_post(&done);
}

static int c11_thread(void *unused) {
    (void)unused;
    hold_until_done();
    return -7;
}

CASE(c11) {
    thrd_t thread;
    int result = 0;
    CHECK(thrd_create(&thread, c11_thread, NULL) == thrd_success);
    prove_when_ready();
    CHECK(thrd_join(thread, &result) == thrd_success && result == -7);
}

static void *drain(void *unused) {
    tcdrain(STDIN_FILENO);
    return unused;
}

/* The test preloads plugin.so after isogc. */
CASE(in_a_call_that_another_library_wraps) {
    void (**hook)(void) = dlsym(RTLD_DEFAULT, "plugin_in_tcdrain");
    CHECK(hook);
    *hook = hold_until_done;
    pthread_t thread = spawn(drain, NULL);
    prove_when_ready();
    join(thread);
}

static void notified(union sigval unused) {
    (void)unused;
    hold_until_done();
}

static struct sigevent in_thread = {.sigev_notify = SIGEV_THREAD,
                                    .sigev_notify_function = notified};

CASE(of_a_timer) {
    timer_t timer;
    CHECK(timer_create(CLOCK_MONOTONIC, &in_thread, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1}}, NULL) == 0);
    prove_when_ready();
}

CASE(of_a_message_queue) {
    char name[32];
    snprintf(name, sizeof name, "/isogc-test-%d", getpid());
    mqd_t queue = mq_open(name, O_RDWR | O_CREAT, 0600, NULL);
    if (queue < 0 || mq_unlink(name) != 0)
        skip("no message queues");
    CHECK(mq_notify(queue, &in_thread) == 0);
    prove();
    CHECK(mq_send(queue, "", 1, 0) == 0);
    prove_when_ready();
}

CASE(of_posix_aio) {
    static char byte;
    static struct aiocb request = {.aio_buf = &byte, .aio_nbytes = 1};
    int ends[2];
    CHECK(pipe(ends) == 0);
    request.aio_fildes = ends[0];
    request.aio_sigevent = in_thread;
    CHECK(aio_read(&request) == 0);
    prove();
    CHECK(write(ends[1], "x", 1) == 1);
    prove_when_ready();
    CHECK(aio_return(&request) == 1 && byte == 'x');
}

static void clean_up(void *pointer) {
    leak(4 * MIB);
    check_treasure(pointer);
    sem_post(&done);
}

static void *wait_to_be_cancelled(void *way) {
    pthread_cleanup_push(clean_up, treasure());
    pthread_setcanceltype(way == (void *)3 ? PTHREAD_CANCEL_ASYNCHRONOUS : PTHREAD_CANCEL_DEFERRED,
                          NULL);
    sem_post(&ready);
    while (way == (void *)2) {
        leak(OBJECT_BYTES);
        pthread_testcancel();
    }
    while (way == (void *)3 && !finished)
        continue;
    CHECK(way ? poll(NULL, 0, -1) : pause());
    pthread_cleanup_pop(false);
    return NULL;
}

CASE(cancelled) {
    static void *volatile slots[TREASURES];
    start_leaking();
    FOR_EACH_TREASURE(i) {
        pthread_t thread = spawn(wait_to_be_cancelled, (void *)(i % 4));
        wait_for(&ready);
        CHECK(pthread_cancel(thread) == 0 && join(thread) == PTHREAD_CANCELED);
        CHECK(sem_trywait(&done) == 0);
        forget_treasures();
    }
    stop_leaking();
    bury(slots);
    prove();
}

static void *outlive_main(void *main_thread) {
    void *volatile slots[TREASURES];
    join((pthread_t)main_thread);
    if (!telemetry()->counters.global_cycles)
        leak(48 * MIB);
    bury(slots);
    /* Enough live data for isogc to start its own thread, which must not keep the process alive. */
    static void *volatile live;
    live = treasure_of(24 * MIB);
    (void)live;
    prove();
    puts("passed");
    return NULL;
}

CASE(main_exits_first) {
    spawn(outlive_main, (void *)pthread_self());
    pthread_exit(NULL);
}

FRESH_CASE(main_exits_before_any_cycle) {
    spawn(outlive_main, (void *)pthread_self());
    pthread_exit(NULL);
}

enum { IDLE_THREADS = 1000, WAYS_TO_IDLE = 8 };

static pthread_mutex_t taken = PTHREAD_MUTEX_INITIALIZER, shared = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static int silent[2];
static pid_t idle_ids[IDLE_THREADS];

static void *idle(void *index) {
    void *volatile held = treasure();
    char byte;
    idle_ids[(size_t)index] = gettid();
    sem_post(&ready);
    switch ((size_t)index % WAYS_TO_IDLE) {
    case 0:
        pthread_mutex_lock(&shared);
        pthread_cond_wait(&never, &shared);
        break;
    case 1:
        poll(&(struct pollfd){silent[0], POLLIN, 0}, 1, -1);
        break;
    case 2:
        CHECK(read(silent[0], &byte, 1));
        break;
    case 3:
        sem_wait(&done);
        break;
    case 4:
        sleep(1000);
        break;
    case 5:
        pthread_mutex_lock(&taken);
        break;
    case 6:
        pthread_rwlock_rdlock(&written);
        break;
    default:
        syscall(SYS_futex, &(int){0}, 0, 0, NULL);
    }
    fail("idle thread %zu woke, holding %p", (size_t)index, held);
}

/* How often it has gone to sleep, once it is asleep. */
static long sleeps_of(pid_t thread) {
    char path[64], text[4096];
    snprintf(path, sizeof path, "/proc/self/task/%d/status", thread);
    do {
        int fd = open(path, O_RDONLY);
        ssize_t length = read(fd, text, sizeof text - 1);
        CHECK(length > 0 && close(fd) == 0);
        text[length] = '\0';
    } while (!strstr(text, "S (sleeping)") && sched_yield() == 0);
    return strtol(strstr(text, "\nvoluntary_ctxt_switches:") + 25, NULL, 10);
}

CASE(a_thousand_idle) {
    static long sleeps[IDLE_THREADS];
    CHECK(pipe(silent) == 0);
    pthread_mutex_lock(&taken);
    pthread_rwlock_wrlock(&written);
    for (size_t i = 0; i < IDLE_THREADS; i++) {
        spawn(idle, (void *)i);
        wait_for(&ready);
        sleeps_of(idle_ids[i]);
    }
    collect();
    for (size_t i = 0; i < IDLE_THREADS; i++)
        sleeps[i] = sleeps_of(idle_ids[i]);
    prove();
    for (size_t i = 0; i < IDLE_THREADS; i++)
        if (sleeps_of(idle_ids[i]) != sleeps[i])
            fail("a pause woke thread %zu, idle in way %zu", i, i % WAYS_TO_IDLE);
}

static void *read_a_line(void *stream) {
    void *volatile slots[TREASURES];
    char line[8];
    bury(slots);
    sem_post(&ready);
    CHECK(fgets(line, sizeof line, stream) && strcmp(line, "late\n") == 0);
    return NULL;
}

CASE(blocked_in_a_stream) {
    CHECK(pipe(silent) == 0);
    pthread_t thread = spawn(read_a_line, fdopen(silent[0], "r"));
    prove_when_ready();
    CHECK(write(silent[1], "late\n", 5) == 5);
    join(thread);
}

static void *_Atomic mailbox[TREASURES];

/* Keeps moving the only pointers between shared memory and its own stack. */
static void *juggle(void *unused) {
    void *volatile slots[TREASURES] = {0};
    for (size_t i = 0; !finished; i++)
        slots[i % TREASURES] = atomic_exchange(&mailbox[i % TREASURES], slots[i % TREASURES]);
    return unused;
}

CASE(one_that_never_allocates) {
    bury((void *volatile *)mailbox);
    pthread_t thread = spawn(juggle, NULL);
    prove();
    finished = true;
    join(thread);
}

static void *pass_on(void *pointer) {
    leak(MIB / 4);
    check_treasure(pointer);
    return pointer;
}

static void leak_in_short_threads(size_t bytes) {
    for (size_t done = 0; done < bytes; done += MIB) {
        pthread_t threads[4];
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            threads[i] = spawn(pass_on, atomic_exchange(&mailbox[i], NULL));
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            mailbox[i] = join(threads[i]);
    }
}

CASE(coming_and_going) {
    bury((void *volatile *)mailbox);
    prove_with(leak_in_short_threads, 200 * MIB, 100 * MIB);
}

static void leak_in_destructor(void *pointer) {
    prove();
    check_treasure(pointer);
}

static void *set_key(void *unused) {
    pthread_key_t key;
    CHECK(pthread_key_create(&key, leak_in_destructor) == 0);
    pthread_setspecific(key, treasure());
    return unused;
}

CASE(allocating_while_exiting) {
    join(spawn(set_key, NULL));
    forget_treasures();
    prove();
}
