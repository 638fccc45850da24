/* Children, descriptors, privileges, namespaces and limits. */
#include <dirent.h>
#include <grp.h>
#include <linux/futex.h>
#include <sched.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/programs/filter.h"
#include "tests/programs/harness.h"

enum { NOBODY = 65534, MOST_DESCRIPTORS = 1100 };

static void *volatile slots[TREASURES], *volatile live;

/* Enough live data for cycles to take a while, and for isogc to start its own thread. */
static void grow_a_heap(void) {
    bury(slots);
    for (size_t done = 0; done < 24 * MIB; done += 256) {
        void **node = malloc(250);
        *node = live;
        live = node;
    }
    collect();
    leak(40 * MIB);
}

static void prove_with_a_heap(void) {
    prove_with(leak, 300 * MIB, 180 * MIB);
}

static _Noreturn void prove_and_exit(void) {
    prove_with_a_heap();
    _exit(0);
}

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

/* No handlers run, so isogc is not told. */
CASE(raw_fork) {
    bury(slots);
    for (int i = 0; i < 8; i++, leak(3 * MIB)) {
        pid_t child = i % 2 ? _Fork() : (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (child == 0) {
            leak(16 * MIB);
            check_treasures();
            _exit(0);
        }
        reap(child);
    }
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

CASE(exec_during_cycles) {
    bury(slots);
    for (size_t i = 0; i < 12; i++) {
        pid_t child = fork();
        if (child == 0) {
            start_leaking();
            leak((8 + i) * MIB);
            CHECK(dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO) == STDOUT_FILENO);
            execl("/proc/self/exe", "processes", "no_children", NULL);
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

static void allow_descriptors(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = 2 * MOST_DESCRIPTORS;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
        skip("too few descriptors are allowed");
}

CASE(meets_no_descriptor_of_ours) {
    struct stat status;
    closefrom(3);
    bury(slots);
    for (int fd = 3; fd < MOST_DESCRIPTORS; fd++)
        CHECK(fcntl(fd, F_GETFD) == -1 && fstat(fd, &status) == -1 && dup(fd) == -1 &&
              write(fd, "x", 1) == -1 && read(fd, &status, 1) == -1 && close(fd) == -1 &&
              errno == EBADF);
    DIR *listing = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(listing));)
        CHECK(strtol(entry->d_name, NULL, 10) <= dirfd(listing));
    closedir(listing);
    prove();
}

/* A program with one thread may count on the lowest free number, whatever our thread is doing. */
CASE(lowest_free_descriptor) {
    grow_a_heap();
    Shared *shared = telemetry();
    int lowest = dup(STDIN_FILENO);
    for (int i = 0; i < 4; i++) {
        uint64_t ticket = ++shared->control.collect_requests, patience = clock_ns() + 1000000000;
        shared->control.doorbell++;
        syscall(SYS_futex, &shared->control.doorbell, FUTEX_WAKE, 1);
        while (shared->collect_served < ticket && clock_ns() < patience)
            CHECK(close(lowest) == 0 && sched_yield() == 0 && dup(STDIN_FILENO) == lowest);
    }
}

static void close_inline(void) {
    for (long fd = 3, call; fd < MOST_DESCRIPTORS; fd++) {
        call = SYS_close;
        __asm__ volatile("syscall" : "+a"(call) : "D"(fd) : "rcx", "r11", "memory");
    }
}

CASE(closing_every_descriptor) {
    FOR_EACH_TREASURE(i) {
        slots[i] = treasure();
        if (i % 4 == 0)
            closefrom(3);
        else if (i % 4 == 1)
            syscall(SYS_close_range, 3, ~0U, 0);
        for (int fd = 3; i % 4 == 2 && fd < MOST_DESCRIPTORS; fd++)
            close(fd);
    }
    prove();
}

CASE(closing_every_descriptor_unseen) {
    FOR_EACH_TREASURE(i) {
        slots[i] = treasure();
        if (i % 8 == 0)
            close_inline();
    }
    prove();
}

CASE(taking_every_descriptor_number) {
    struct stat mine, found;
    allow_descriptors();
    int file = open("mine", O_RDWR | O_CREAT, 0600);
    for (int fd = file + 1; fd < MOST_DESCRIPTORS; fd++, leak(32 * KIB))
        CHECK(dup2(file, fd) == fd);
    bury(slots);
    prove();
    CHECK(fstat(file, &mine) == 0 && mine.st_size == 0);
    for (int fd = file; fd < MOST_DESCRIPTORS; fd++)
        CHECK(fstat(fd, &found) == 0 && found.st_ino == mine.st_ino && close(fd) == 0);
}

/* A busy server has opened the low thousand before it first needs a cycle. */
FRESH_CASE(many_descriptors_before_any_cycle) {
    allow_descriptors();
    for (int i = 0; i < MOST_DESCRIPTORS; i++)
        CHECK(dup(STDIN_FILENO) >= 0);
    leak(48 * MIB);
    bury(slots);
    prove();
}

/* A hidden child may not open its own /proc/self/mem then, and has no other way to read. */
static void expect_no_access(void) {
    if (route_is("old") && geteuid() != 0)
        rule_out(ROUTE_SNAPSHOT);
}

static void become_nobody(void) {
    if (setgroups(0, NULL) != 0 || setgid(NOBODY) != 0 || setuid(NOBODY) != 0)
        skip("cannot change user");
    expect_no_access();
}

CASE(dropping_privileges) {
    grow_a_heap();
    become_nobody();
    prove_with_a_heap();
}

FRESH_CASE(dropping_privileges_at_the_start) {
    become_nobody();
    leak(48 * MIB);
    bury(slots);
    prove();
}

/* As the workers of most servers are made. Such a child may not open its own pagemap. */
CASE(forking_after_dropping_privileges) {
    grow_a_heap();
    become_nobody();
    pid_t child = fork();
    if (child == 0) {
        rule_out(ROUTE_TRACKING);
        prove_and_exit();
    }
    reap(child);
}

CASE(not_dumpable) {
    bury(slots);
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    expect_no_access();
    prove();
}

CASE(all_memory_locked) {
    if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0 || geteuid() != 0)
        skip("cannot lock enough memory");
    bury(slots);
    prove();
}

CASE(changing_root) {
    keep_proc();
    bury(slots);
    if (chroot(".") != 0)
        skip("cannot change root");
    rule_out(ROUTE_SNAPSHOT);
    prove();
}

/* The kernel allows this only to a process with one thread. */
CASE(new_user_namespace) {
    grow_a_heap();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 && errno != EINVAL)
        skip("no user namespaces");
    CHECK(getuid() == NOBODY);
    prove_with_a_heap();
}

/* The first child is the namespace's init, and if it ends no other can start. */
CASE(new_pid_namespace) {
    grow_a_heap();
    if (unshare(CLONE_NEWPID) != 0)
        skip("no pid namespaces");
    unsigned route = expected_route;
    rule_out(ROUTE_SNAPSHOT);
    prove_with_a_heap();
    pid_t child = fork();
    if (child == 0) {
        CHECK(getpid() == 1);
        expected_route = route;
        rule_out(ROUTE_SNAPSHOT);
        prove_and_exit();
    }
    reap(child);
}

CASE(no_more_processes_allowed) {
    grow_a_heap();
    become_nobody();
    CHECK(setrlimit(RLIMIT_NPROC, &(struct rlimit){0, 0}) == 0);
    rule_out(ROUTE_SNAPSHOT);
    prove_with_a_heap();
}

static size_t mapped_bytes(void) {
    char text[64] = "";
    CHECK(read(open("/proc/self/statm", O_RDONLY), text, sizeof text - 1) > 0);
    return strtoul(text, NULL, 10) * PAGE;
}

CASE(limited_address_space) {
    size_t limit = mapped_bytes() + 100 * MIB;
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
    bury(slots);
    prove();
    CHECK(!malloc(200 * MIB) && errno == ENOMEM);
    prove();
}

/* isogc's memory for events is a file, and growing one past the limit is fatal. */
FRESH_CASE(started_under_tight_limits) {
    setrlimit(RLIMIT_AS, &(struct rlimit){64 * MIB, 64 * MIB});
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){5, 5});
    setrlimit(RLIMIT_STACK, &(struct rlimit){256 * KIB, 256 * KIB});
    execl("/bin/sh", "sh", "-c", "/bin/echo passed", NULL);
    fail("exec");
}

CASE(own_filter_that_kills_for_a_few_calls) {
    static Filter filter;
    grow_a_heap();
    filter_call(&filter, SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS);
    filter_call(&filter, SYS_mincore, SECCOMP_RET_TRAP);
    filter_call(&filter, SYS_clone3, SECCOMP_RET_KILL_PROCESS);
    CHECK(filter_install(&filter, SECCOMP_RET_ALLOW));
    prove_with_a_heap();
}

/* What the program needs on glibc. Nothing can be collected, but it must go on working. */
CASE(own_filter_that_allows_only_a_few_calls) {
    static const unsigned allowed[] = {SYS_brk,   SYS_mmap,       SYS_munmap,
                                       SYS_write, SYS_exit_group, SYS_newfstatat};
    static Filter filter;
    grow_a_heap();
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        filter_call(&filter, allowed[i], SECCOMP_RET_ALLOW);
    CHECK(filter_install(&filter, SECCOMP_RET_KILL_PROCESS));
    leak(100 * MIB);
    for (int i = 0; i < 100; i++)
        free(memset(malloc(MIB), 1, MIB));
    check_treasures();
}
