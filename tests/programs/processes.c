/* Descriptors, privileges, namespaces and limits. */
#include <dirent.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/programs/filter.h"
#include "tests/programs/harness.h"

enum { NOBODY = 65534, MOST_DESCRIPTORS = 1100 };

static void *volatile slots[TREASURES];

static _Noreturn void prove_and_exit(void) {
    prove_with_a_heap();
    _exit(0);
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

/* Capabilities belong to a thread, and glibc aborts if setgid fails in only some of them. */
CASE(dropping_privileges_but_keeping_capabilities) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct capabilities[2];
    CHECK(syscall(SYS_capget, &header, capabilities) == 0);
    grow_a_heap();
    if (geteuid() != 0 || prctl(PR_SET_KEEPCAPS, 1) != 0 || setuid(NOBODY) != 0)
        skip("cannot change user");
    CHECK(syscall(SYS_capset, &header, capabilities) == 0);
    CHECK(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0);
    leak(100 * MIB);
    check_treasures();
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
    short_of_room = true;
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
