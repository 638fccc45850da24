/* Threads mutate random graphs under the real collector. Nothing reachable may be condemned, the
 * heap's invariants must hold, and in the end the garbage must have gone.
 *
 *   graph [FIRST_SEED [COUNT]]     the first seed is otherwise $SEED, or comes from the clock
 *
 * Each seed runs in a process of its own. It fixes the settings and the random numbers, but not how
 * the threads interleave, so a failure may take several runs to come back. */
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "isogc.h"
#include "libisogc/collect/assist.h"
#include "libisogc/collect/cycle.h"
#include "libisogc/collect/settings.h"
#include "libisogc/telemetry/telemetry.h"
#include "tests/graph/inspect.h"
#include "tests/graph/mutate.h"

enum {
    MOST_MUTATORS = 4,
    LEAST_CYCLES = 8,
    LEAST_VISITS = 24,
    MOST_VISITS = 64, /* on a busy machine, cycles are slow to come */

    SUITE_SEEDS = 40,
    HANG_SECONDS = 120,
    KEPT_GARBAGE = 3, /* the exit status of a seed with no other fault */
};

#define STACK_BYTES (2 * MIB)

/* Endo and Taura's four collectors, and the snapshot route. */
enum { VARIANT_SNAPSHOT = COLLECTOR_WORDS, VARIANTS };

typedef struct {
    pthread_t thread;
    void *stack;
    Island *island;
} Mutator;

static Mutator mutators[MOST_MUTATORS + 1]; /* the last only holds an island */
static _Atomic size_t visits;
static _Atomic bool finished;
static pthread_mutex_t harbour = PTHREAD_MUTEX_INITIALIZER; /* guards the spare island */

/* On a stack that goes with it, so that no stale word keeps garbage afterwards. */
static void start(Mutator *mutator, void *(*function)(void *)) {
    pthread_attr_t attributes;
    mutator->stack = memory_map_roots(STACK_BYTES);
    if (pthread_attr_init(&attributes) ||
        pthread_attr_setstack(&attributes, mutator->stack, STACK_BYTES) ||
        pthread_create(&mutator->thread, &attributes, function, mutator))
        die("cannot start a thread");
    pthread_attr_destroy(&attributes);
}

static void join(Mutator *mutator) {
    pthread_join(mutator->thread, NULL);
    munmap(mutator->stack, STACK_BYTES);
}

/* The child inherits whatever the cycle and the other threads were in the middle of. */
static void collect_in_child(Island *island) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        alarm(HANG_SECONDS);
        mutate(island, 100);
        isogc_collect();
        island_check(island);
        verify_heap(HEAP_CLOSED);
        _exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) != child || status)
        die("a fork child failed");
}

static void visit(Island *island) {
    _Alignas(Address) char stack[ROOT_BYTES];
    island_land(island, stack);
    for (int round = 0; round < 4; round++) {
        bool scoped = random_below(&island->random, 2);
        if (scoped)
            isogc_request_begin();
        /* The stack's edges start empty. */
        island->secluded = scoped && round == 0 && !random_below(&island->random, 4);
        mutate(island, island->secluded ? 500 : random_below(&island->random, 200));
        if (!random_below(&island->random, 200))
            collect_in_child(island);
        if (!random_below(&island->random, 100))
            verify_heap(HEAP_CLOSED);
        if (scoped)
            isogc_request_end();
    }
    island_check(island);
    island_leave(island);
    visits++;
}

/* It exits in mid-request, leaving its spans and its cache to others. */
static void *visit_and_exit(void *mutator) {
    isogc_request_begin();
    visit(((Mutator *)mutator)->island);
    return NULL;
}

static void *work(void *argument) {
    Mutator *mutator = argument, *spare = &mutators[MOST_MUTATORS];
    while (!finished && visits < MOST_VISITS) {
        Island *island = mutator->island;
        if (random_below(&island->random, 6)) {
            visit(island);
        } else {
            Mutator guest = {.island = island};
            start(&guest, visit_and_exit);
            join(&guest);
        }
        pthread_mutex_lock(&harbour);
        mutator->island = spare->island;
        spare->island = island;
        pthread_mutex_unlock(&harbour);
    }
    return NULL;
}

static void *check_islands(void *unused) {
    _Alignas(Address) char stack[ROOT_BYTES];
    for (size_t i = 0; i < COUNT_OF(mutators); i++) {
        island_land(mutators[i].island, stack);
        island_check(mutators[i].island);
    }
    return NULL;
}

static void check_in_thread(void) {
    Mutator checker;
    start(&checker, check_islands);
    join(&checker);
}

static uint64_t cycles_ended(void) {
    return shared->counters.global_cycles + shared->counters.private_cycles;
}

/* A program that uses userfaultfd itself leaves the collector with snapshots. */
static void take_tracking_away(void) {
    ioctl(-1, UFFDIO_REGISTER, NULL);
}

static void drive_cycles(uint64_t *random, bool snapshots) {
    uint64_t tracked_cycles = random_below(random, 3);
    /* Under stress, the mutators' own allocation can start the cycles and do their work. */
    bool idle = settings.stress && random_below(random, 2);
    while (visits < (cycles_ended() < LEAST_CYCLES ? MOST_VISITS : LEAST_VISITS)) {
        if (snapshots && cycle_number() >= tracked_cycles)
            take_tracking_away();
        if (!idle)
            assist_collect(local.thread, TRIGGER_EXPLICIT, random_below(random, 2));
        os_sleep(random_below(random, MILLISECOND));
    }
    if (snapshots)
        take_tracking_away();
}

/* Returns whether all of it went. */
static bool check_garbage_goes(void) {
    /* Memory from malloc takes two verdicts, and the first cycle may finish an abandoned one. */
    for (int cycle = 0; cycle < 3; cycle++) {
        stack_scrub();
        isogc_collect();
    }
    size_t undead = 0, buried = 0;
    for (size_t i = 0; i < COUNT_OF(mutators); i++) {
        undead += island_count_undead(mutators[i].island);
        buried += least(mutators[i].island->burials, GRAVES);
    }
    if (undead || !buried)
        warn("%zu of %zu unreachable objects are still there", undead, buried);
    return buried && !undead;
    verify_heap(shared->gauges.route == ROUTE_SNAPSHOT ? HEAP_AT_REST : HEAP_WATCHED);
}

static int run_seed(uint64_t seed) {
    static _Alignas(Address) char data[COUNT_OF(mutators)][ROOT_BYTES];
    uint64_t random = seed;
    bool snapshots = seed % VARIANTS == VARIANT_SNAPSHOT;
    size_t threads = 1 + random_below(&random, MOST_MUTATORS);
    alarm(HANG_SECONDS);
    for (size_t i = 0; i < COUNT_OF(mutators); i++)
        mutators[i].island = island_create(random_below(&random, UINT64_MAX), data[i]);
    for (size_t i = 0; i < threads; i++)
        start(&mutators[i], work);
    drive_cycles(&random, snapshots);
    finished = true;
    for (size_t i = 0; i < threads; i++)
        join(&mutators[i]);
    check_in_thread();
    bool garbage_went = check_garbage_goes();
    check_in_thread();
    if (shared->gauges.stood_down || (snapshots && shared->gauges.route != ROUTE_SNAPSHOT))
        die("the collector stood down, or took the wrong route");
    if (getenv("VERBOSE"))
        printf("%zu threads, %zu visits, %zu global and %zu private cycles, %zu local collections, "
               "%zu pauses, %zu rescues, %zu KiB live, %zu KiB moved\n",
               threads, visits, shared->counters.global_cycles, shared->counters.private_cycles,
               shared->counters.request_cycles, shared->counters.pauses,
               shared->counters.rescued_objects, shared->gauges.live_bytes / KIB,
               shared->counters.moved_bytes / KIB);
    return garbage_went ? 0 : KEPT_GARBAGE;
}

/* Returns its wait status. */
static int try_seed(char *program, uint64_t seed) {
    static const char *const collectors[] = {"stop", "basic", "bd", "bdr", "bdr"};
    char number[24];
    snprintf(number, sizeof number, "%zu", seed);
    setenv("ISOGC_COLLECTOR", collectors[seed % VARIANTS], true);
    setenv("ISOGC_STRESS", seed / VARIANTS % 2 ? "1" : "0", true);
    /* The least budget makes pauses overrun and the threads help. */
    setenv("ISOGC_PAUSE_MS", seed / VARIANTS / 2 % 2 ? "0.05" : "0.5", true);
    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        execl("/proc/self/exe", program, "--seed", number, NULL);
        _exit(127);
    }
    waitpid(child, &status, 0);
    return status;
}

/* A chance word may rightly keep garbage, which it does in one run of some thousands. That goes by
 * the heap's random address, so such a seed has a second run. No other fault does. */
static bool seed_passes(char *program, uint64_t seed) {
    int status = try_seed(program, seed);
    if (WIFEXITED(status) && WEXITSTATUS(status) == KEPT_GARBAGE)
        status = try_seed(program, seed);
    if (status)
        fprintf(stderr, "FAILED (%s): %s %zu 1\n",
                WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "exit", program, seed);
    return !status;
}

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "--seed") == 0)
        return run_seed(strtoull(argv[2], NULL, 10));
    const char *given = argc > 1 ? argv[1] : getenv("SEED");
    uint64_t first = given ? strtoull(given, NULL, 10) : unix_time_ns() % 1000000000;
    uint64_t count = argc > 2 ? strtoull(argv[2], NULL, 10) : SUITE_SEEDS, passed = 0;
    printf("SEED=%zu\n", first);
    fflush(stdout);
    for (uint64_t seed = first; seed < first + count; seed++)
        passed += seed_passes(argv[0], seed);
    printf("%zu of %zu seeds passed\n", passed, count);
    return passed != count;
}
