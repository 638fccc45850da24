/* Every way to make a child, and never meeting one of isogc's. */
#include <linux/sched.h>
#include <sched.h>
#include <spawn.h>

#include "tests/programs/harness.h"

static void *volatile slots[TREASURES];

CASE(fork_in_each_phase) {
    grow_a_heap();
    Gauges *gauges = &telemetry()->gauges;
    start_leaking();
    for (unsigned phase = 0; phase < PHASE_WORDS; phase++) {
        /* Not every route has every phase, and a pause stops this thread too. */
        uint64_t patience = clock_ns() + 100000000;
        while (gauges->phase != phase && clock_ns() < patience)
            continue;
        pid_t child = fork();
        if (child == 0) {
            static void *volatile own[TREASURES];
            bury(own);
            collect();
            collect();
            leak(32 * MIB);
            check_treasures();
            _exit(telemetry()->counters.reclaimed_bytes < 16 * MIB);
        }
        reap(child);
    }
    stop_leaking();
    prove_with_a_heap();
}

static void *fork_often(void *unused) {
    for (int i = 0; i < 25; i++, leak(MIB)) {
        pid_t child = fork();
        if (child == 0) {
            if (i % 8 == 0) {
                collect();
                collect();
            }
            check_treasures();
            _exit(0);
        }
        reap(child);
    }
    return unused;
}

CASE(fork_from_several_threads) {
    bury(slots);
    pthread_t thread = spawn(fork_often, NULL);
    fork_often(NULL);
    join(thread);
    prove();
}

static int message_pipe[2];

/* As libuv's does. */
static void send_a_pointer(int number) {
    void *pointer = slots[number];
    CHECK(write(message_pipe[1], &pointer, sizeof pointer) == sizeof pointer &&
          read(message_pipe[0], &pointer, sizeof pointer) == sizeof pointer);
}

static void *keep_allocating(void *unused) {
    for (;;)
        free(malloc(MIB));
    return unused;
}

CASE(fork_beside_a_handler_inside_the_allocator) {
    bury(slots);
    CHECK(pipe(message_pipe) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = send_a_pointer}, NULL);
    pthread_t thread = spawn(keep_allocating, NULL);
    for (int i = 0; i < 100; i++) {
        pthread_kill(thread, SIGUSR1);
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        reap(child);
    }
    check_treasures();
}

enum { WAYS_TO_FORK = 5 };

/* None of these runs the fork handlers. */
static pid_t fork_barely(int way, int (*function)(void *)) {
    static _Alignas(16) char stack[256 * KIB];
    struct clone_args arguments = {.exit_signal = SIGCHLD};
    if (way == 0)
        return clone(function, stack + sizeof stack, SIGCHLD, NULL);
    long child = way == 1   ? syscall(SYS_clone3, &arguments, sizeof arguments)
                 : way == 2 ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)
                 : way == 3 ? syscall(SYS_fork)
                            : -1;
    /* Containers deny clone3. */
    if (child < 0)
        child = _Fork();
    if (child == 0)
        _exit(function(NULL));
    return (pid_t)child;
}

static int leak_in_child(void *unused) {
    (void)unused;
    leak(40 * MIB);
    collect();
    collect();
    check_treasures();
    const Shared *shared = telemetry();
    return shared->pid != (uint32_t)getpid() || shared->counters.reclaimed_bytes < 16 * MIB;
}

CASE(raw_fork) {
    grow_a_heap();
    for (int way = 0; way < WAYS_TO_FORK; way++, leak(3 * MIB))
        reap(fork_barely(way, leak_in_child));
    prove_with_a_heap();
}

static int close_nothing(void *unused) {
    (void)unused;
    alarm(60);
    return close(-1) == 0;
}

/* A child that was copied in a pause would wait for its end. */
CASE(raw_fork_beside_pauses) {
    bury(slots);
    start_leaking();
    for (int i = 0; i < 150; i++)
        reap(fork_barely(i % WAYS_TO_FORK, close_nothing));
    stop_leaking();
    prove();
}

static NOINLINE pid_t start_by_vfork(void) {
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0) {
        closefrom(3); // NOLINT(clang-analyzer-unix.Vfork): as every runtime does
        execl("/bin/true", "true", NULL);
        _exit(1);
    }
    return child;
}

CASE(every_way_to_start_a_program) {
    bury(slots);
    start_leaking();
    for (int i = 0; i < 8; i++) {
        pid_t child;
        char line[8];
        reap(start_by_vfork());
        CHECK(posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0);
        reap(child);
        CHECK(system("exit 3") == 3 << 8);
        FILE *output = popen("echo hi", "r");
        CHECK(fgets(line, sizeof line, output) && !strcmp(line, "hi\n") && pclose(output) == 0);
    }
    stop_leaking();
    prove();
}

CASE(vfork_child_killed_in_a_call) {
    int ends[2], status;
    bury(slots);
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0)
        _exit(write(ends[1], "", 1) < 0); // NOLINT(clang-analyzer-unix.Vfork)
    CHECK(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGPIPE);
    prove();
}

/* Keeps three pointers in registers, which the child clears before it calls the function. The
 * parent writes them back. */
pid_t vfork_holding(void *volatile *pointers, void (*in_child)(void));
__asm__(".text\n"
        "vfork_holding:\n"
        "    .irp r, rbx, rbp, r12, r13, r14\n"
        "    pushq %\\r\n"
        "    .endr\n"
        "    movq %rdi, %rbp\n"
        "    movq (%rbp), %r12\n"
        "    movq 8(%rbp), %r13\n"
        "    movq 16(%rbp), %r14\n"
        "    movq %rsi, %rbx\n"
        "    callq vfork@PLT\n"
        "    testl %eax, %eax\n"
        "    jnz 1f\n"
        "    .irp r, r12, r13, r14\n"
        "    xorq %\\r, %\\r\n"
        "    .endr\n"
        "    callq *%rbx\n"
        "1:  movq %r12, (%rbp)\n"
        "    movq %r13, 8(%rbp)\n"
        "    movq %r14, 16(%rbp)\n"
        "    .irp r, r14, r13, r12, rbp, rbx\n"
        "    popq %\\r\n"
        "    .endr\n"
        "    ret\n");

static void *volatile in_registers[3];
static _Atomic bool cleared, collected;

static void *make_treasures(void *unused) {
    for (size_t i = 0; i < COUNT_OF(in_registers); i++)
        in_registers[i] = treasure();
    return unused;
}

/* The stray copies go with the stack. */
static void fill_the_slots(void) {
    void *stack = map(256 * KIB, MAP_PRIVATE, -1);
    join(spawn_on(stack, 256 * KIB, make_treasures));
    munmap(stack, 256 * KIB);
}

static void clear_the_slots(void) {
    for (size_t i = 0; i < COUNT_OF(in_registers); i++)
        in_registers[i] = NULL;
    cleared = true;
}

static void sleep_and_exit(void) {
    clear_the_slots();
    _exit(usleep(300000));
}

static void *collect_once_cleared(void *unused) {
    while (!cleared)
        usleep(1000);
    /* For the child to begin its wait. */
    usleep(20000);
    for (int i = 0; i < 3; i++)
        collect();
    collected = true;
    return unused;
}

CASE(registers_of_a_vfork_parent) {
    fill_the_slots();
    pthread_t collector = spawn(collect_once_cleared, NULL);
    reap(vfork_holding(in_registers, sleep_and_exit));
    join(collector);
    prove();
}

static int sleep_until_collected(void *unused) {
    (void)unused;
    while (!collected)
        usleep(10000);
    return 0;
}

/* The child has no thread-local storage of its own, so to a wrapper it looks like its parent. */
CASE(registers_beside_a_child_that_shares_memory) {
    fill_the_slots();
    pthread_t collector = spawn(collect_once_cleared, NULL);
    char *stack = map(64 * KIB, MAP_PRIVATE, -1);
    pid_t child = clone(sleep_until_collected, stack + 64 * KIB, CLONE_VM | SIGCHLD, NULL);
    void *first = in_registers[0], *second = in_registers[1], *third = in_registers[2];
    clear_the_slots();
    while (!collected)
        __asm__ volatile("" : "+r"(first), "+r"(second), "+r"(third));
    in_registers[0] = first;
    in_registers[1] = second;
    in_registers[2] = third;
    reap(child);
    join(collector);
    prove();
}

CASE(exec_during_cycles) {
    bury(slots);
    for (size_t i = 0; i < 12; i++) {
        pid_t child = fork();
        if (child == 0) {
            start_leaking();
            leak((8 + i) * MIB);
            CHECK(dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO) == STDOUT_FILENO);
            execl("/proc/self/exe", "children", "no_children", NULL);
            _exit(1);
        }
        reap(child);
    }
}

static void check_childless(void) {
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
}

FRESH_CASE(no_children) {
    char text[8];
    CHECK(read(open("/proc/thread-self/children", O_RDONLY), text, sizeof text) <= 0);
    check_childless();
}

static void on_child(int number) {
    fail("got signal %d", number);
}

static void leak_and_wait(size_t bytes) {
    for (size_t done = 0; done < bytes; done += 64 * OBJECT_BYTES) {
        leak(64 * OBJECT_BYTES);
        CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
    }
}

CASE(meets_no_child_of_ours) {
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_child}, NULL);
    bury(slots);
    prove_with(leak_and_wait, 200 * MIB, 100 * MIB);
}

/* As a debugger waits. */
CASE(meets_no_child_of_ours_when_waiting_for_all) {
    rule_out(ROUTE_SNAPSHOT);
    for (int i = 0; i < 1000; i++, leak(64 * KIB))
        check_childless();
    prove();
}

/* If a hidden child had a copy of the descriptor, the file would outlive close: an epoll set would
 * report a connection that the program has freed. */
static void leak_and_close(size_t bytes) {
    for (size_t done = 0; done < bytes; done += 16 * OBJECT_BYTES) {
        int ends[2];
        char byte;
        CHECK(pipe2(ends, O_NONBLOCK) == 0);
        leak(16 * OBJECT_BYTES);
        CHECK(close(ends[1]) == 0 && read(ends[0], &byte, 1) == 0 && close(ends[0]) == 0);
    }
}

CASE(closing_takes_effect_at_once) {
    prove_with(leak_and_close, 200 * MIB, 100 * MIB);
}

CASE(daemonising) {
    int ends[2];
    char verdict = 0;
    grow_a_heap();
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(daemon(false, true) == 0);
        prove_with_a_heap();
        _exit(write(ends[1], "y", 1) != 1);
    }
    reap(child);
    close(ends[1]);
    CHECK(read(ends[0], &verdict, 1) == 1);
}
