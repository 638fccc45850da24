/* What the test programs share: the treasures, the leak and the checks. */
#include "tests/programs/harness.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <time.h>

enum { SKIPPED = 77, LEAKED_FILL = 0x5a };

static struct {
    const char *name;
    void (*run)(void);
    bool spends_allowance;
} cases[64];
static size_t case_count;

static struct {
    _Atomic uintptr_t disguised;
    size_t bytes;
} ledger[8192];
static _Atomic size_t ledger_count;

unsigned expected_route;
bool short_of_room;

void add_case(const char *name, void (*run)(void), bool spends_allowance) {
    CHECK(case_count < COUNT_OF(cases));
    cases[case_count].name = name;
    cases[case_count].run = run;
    cases[case_count++].spends_allowance = spends_allowance;
}

void fail(const char *format, ...) {
    int error = errno;
    va_list arguments;
    va_start(arguments, format);
    vdprintf(STDERR_FILENO, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, " (errno: %s)\n", strerror(error));
    _exit(1);
}

void skip(const char *reason) {
    dprintf(STDOUT_FILENO, errno ? "%s: %s\n" : "%s\n", reason, strerror(errno));
    _exit(SKIPPED);
}

void pass(void) {
    puts("passed");
    exit(0);
}

NOINLINE uintptr_t disguise(const void *pointer) {
    return ~(uintptr_t)pointer;
}

NOINLINE void *reveal(uintptr_t disguised) {
    return (void *)~disguised;
}

static int fill_of(size_t index) {
    return 0x80 + (int)(index % 0x7f);
}

static void *make_treasure(size_t bytes, size_t room) {
    size_t index = ledger_count++;
    void *object = malloc(bytes + room);
    CHECK(object && index < COUNT_OF(ledger));
    ledger[index].bytes = bytes;
    ledger[index].disguised = disguise(memset(object, fill_of(index), bytes));
    return object;
}

void *treasure_of(size_t bytes) {
    return make_treasure(bytes, 0);
}

void *treasure_before(size_t room) {
    return make_treasure(OBJECT_BYTES, room);
}

void *treasure(void) {
    return treasure_of(OBJECT_BYTES);
}

void bury(void *volatile *slots) {
    FOR_EACH_TREASURE(i) {
        slots[i] = treasure();
    }
}

static bool is_intact(size_t index) {
    const uint8_t *object = reveal(ledger[index].disguised);
    return object[0] == fill_of(index) && !memcmp(object, object + 1, ledger[index].bytes - 1);
}

/* Asking for the size finds an object that was condemned but has not been overwritten yet: isogc
 * then aborts or stands down. */
static void check_entry(size_t index) {
    if (!is_intact(index))
        fail("treasure %zu of %zu was reclaimed", index, (size_t)ledger_count);
    CHECK(malloc_usable_size(reveal(ledger[index].disguised)) >= ledger[index].bytes);
}

void check_treasure(const void *pointer) {
    size_t index = ledger_count;
    while (index > 0 && ledger[index - 1].disguised != disguise(pointer))
        index--;
    CHECK(index > 0);
    check_entry(index - 1);
}

void check_treasures(void) {
    for (size_t i = 0; i < ledger_count; i++)
        if (ledger[i].disguised)
            check_entry(i);
}

/* Whether check_entry would end the program. */
static bool is_lost(size_t index) {
    if (!is_intact(index))
        return true;
    int status;
    pid_t child = fork();
    if (child == 0) {
        close(STDERR_FILENO);
        prctl(PR_SET_DUMPABLE, 0);
        check_entry(index);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child);
    return status != 0;
}

void forget_treasures(void) {
    while (ledger_count)
        ledger[--ledger_count].disguised = 0;
}

size_t count_overwritten_treasures(void) {
    size_t count = 0;
    for (size_t i = 0; i < ledger_count; i++)
        count += ledger[i].disguised && !is_intact(i);
    return count;
}

size_t take_lost_treasures(void) {
    size_t lost = 0;
    for (size_t i = 0; i < ledger_count; i++)
        lost += ledger[i].disguised && is_lost(i);
    forget_treasures();
    return lost;
}

NOINLINE void leak(size_t bytes) {
    for (size_t done = 0; done < bytes; done += OBJECT_BYTES) {
        void *object = malloc(OBJECT_BYTES);
        CHECK(object);
        memset(object, LEAKED_FILL, OBJECT_BYTES);
    }
}

static int proc = -1;

void keep_proc(void) {
    proc = open("/proc", O_PATH | O_CLOEXEC);
}

static FILE *open_proc(const char *path) {
    int fd = proc < 0 ? open(path, O_RDONLY) : openat(proc, path + strlen("/proc/"), O_RDONLY);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    CHECK(file);
    return file;
}

size_t resident_bytes(void) {
    char text[128];
    FILE *file = open_proc("/proc/thread-self/statm");
    CHECK(fgets(text, sizeof text, file));
    fclose(file);
    return strtoul(strchr(text, ' '), NULL, 10) * PAGE;
}

Shared *telemetry(void) {
    char line[512];
    Shared *shared = NULL;
    FILE *file = open_proc("/proc/thread-self/maps");
    while (!shared && fgets(line, sizeof line, file))
        if (strstr(line, "/memfd:" SHM_NAME " "))
            shared = (Shared *)strtoul(line, NULL, 16);
    fclose(file);
    CHECK(shared && shared->magic == SHM_MAGIC);
    return shared;
}

bool route_is(const char *name) {
    const char *route = getenv("TEST_ROUTE");
    return strcmp(route ? route : "tracking", name) == 0;
}

void rule_out(unsigned route) {
    if (expected_route == route)
        expected_route = route == ROUTE_TRACKING ? ROUTE_SNAPSHOT : ROUTE_STOP;
}

/* How far the heap runs ahead depends on how busy the machine is. So a leak that is too short to
 * show that the growth ends is repeated, and the same proportion must hold of the whole. */
void prove_reclaimed(void (*make_leak)(size_t bytes), size_t bytes, size_t most_growth) {
    enum { STEPS = 10, MOST_ROUNDS = 4 };
    const Counters *counters = &telemetry()->counters;
    size_t start = resident_bytes(), peak = start, before = counters->reclaimed_bytes;
    for (size_t rounds = 1;; rounds++) {
        for (int step = 0; step < STEPS; step++) {
            make_leak(bytes / STEPS);
            size_t now = resident_bytes();
            peak = now > peak ? now : peak;
        }
        size_t reclaimed = counters->reclaimed_bytes - before;
        if (peak - start <= rounds * most_growth && reclaimed >= rounds * (bytes - most_growth))
            return;
        if (rounds == MOST_ROUNDS)
            fail("leaked %zu MiB: RSS grew by %zu, and %zu were reclaimed", rounds * bytes / MIB,
                 (peak - start) / MIB, reclaimed / MIB);
    }
}

void prove_with(void (*make_leak)(size_t bytes), size_t bytes, size_t most_growth) {
    prove_reclaimed(make_leak, bytes, most_growth);
    /* What one cycle has marked, only global ones can lose. */
    collect();
    collect();
    check_treasures();
    const Gauges *gauges = &telemetry()->gauges;
    if (short_of_room && gauges->route == ROUTE_STOP)
        rule_out(ROUTE_SNAPSHOT);
    if (gauges->stood_down || gauges->route != expected_route)
        fail("stood down with notice %d, on route %d where %u was expected",
             (int)gauges->stood_down, (int)gauges->route, expected_route);
}

void prove(void) {
    prove_with(leak, 200 * MIB, 100 * MIB);
}

void grow_a_heap(void) {
    static void *volatile slots[TREASURES], *volatile live;
    bury(slots);
    for (size_t done = 0; done < 24 * MIB; done += 256) {
        void **node = malloc(250);
        *node = live;
        live = node;
    }
    collect();
    leak(40 * MIB);
}

void prove_with_a_heap(void) {
    prove_with(leak, 300 * MIB, 180 * MIB);
}

void collect(void) {
    void (*function)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, "isogc_collect");
    CHECK(function);
    function();
}

void prove_stood_down(unsigned notice) {
    Shared *shared = telemetry();
    collect();
    uint64_t reclaimed = shared->counters.reclaimed_bytes, lost = shared->counters.lost_bytes;
    leak(64 * MIB);
    collect();
    collect();
    CHECK(shared->gauges.stood_down == notice && shared->gauges.mode == MODE_OBSERVE);
    CHECK(shared->counters.reclaimed_bytes == reclaimed);
    CHECK(shared->counters.lost_bytes > lost + 60 * MIB);
    check_treasures();
}

static pthread_t leaker;
static _Atomic bool leaking;

static void *leak_until_stopped(void *unused) {
    while (leaking)
        leak(MIB);
    return unused;
}

void start_leaking(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    leaking = true;
    leaker = spawn(leak_until_stopped, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void stop_leaking(void) {
    leaking = false;
    join(leaker);
}

uint64_t clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void *map(size_t bytes, int flags, int fd) {
    void *start = mmap(NULL, bytes, READ_WRITE, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

pthread_t spawn(void *(*function)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, argument) == 0);
    return thread;
}

pthread_t spawn_on(void *stack, size_t bytes, void *(*function)(void *)) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstack(&attributes, stack, bytes) == 0);
    CHECK(pthread_create(&thread, &attributes, function, NULL) == 0);
    return thread;
}

void *join(pthread_t thread) {
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

void wait_for(sem_t *semaphore) {
    CHECK(sem_wait(semaphore) == 0);
}

void reap(pid_t child) {
    int status = 0;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    if (status)
        fail("the child ended with status %#x", status);
}

int main(int argc, char **argv) {
    expected_route = route_is("tracking") || route_is("hardened") ? ROUTE_TRACKING
                     : route_is("stop")                           ? ROUTE_STOP
                                                                  : ROUTE_SNAPSHOT;
    for (size_t i = 0; i < case_count; i++) {
        if (argc < 2 || strcmp(argv[1], cases[i].name) != 0)
            continue;
        if (cases[i].spends_allowance) {
            leak(40 * MIB);
            collect();
            collect();
        }
        cases[i].run();
        pass();
    }
    fprintf(stderr, "usage: %s CASE, where CASE is one of\n", argv[0]);
    for (size_t i = 0; i < case_count; i++)
        fprintf(stderr, "  %s\n", cases[i].name);
    return 2;
}
