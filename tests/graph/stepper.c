/* The driving thread, and the collector's calls that it waits in. */
#include "tests/graph/stepper.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "libisogc/collect/cycle.h"
#include "libisogc/collect/schedule.h"
#include "libisogc/collect/worker.h"
#include "libisogc/collect/world.h"

static struct {
    _Atomic uint32_t running;
    sem_t arrivals;
    /* These belong to the driver while it is running, and otherwise to the test. */
    Point wanted, reached;
    unsigned scope;
    bool overlaps, holds_sweep;
} stepper;

static void wait_for_release(void) {
    while (!stepper.running)
        word_wait(&stepper.running, false, NEVER);
}

void stepper_reach(Point point) {
    if (!local.thread->is_collector || (point != stepper.wanted && point != AT_END))
        return;
    stepper.reached = point;
    stepper.running = false;
    sem_post(&stepper.arrivals);
    wait_for_release();
}

static void start_cycle(unsigned scope) {
    schedule_ask(TRIGGER_EXPLICIT, scope == SCOPE_GLOBAL);
    cycle_start_if_due(0, false);
}

static void drive(Marker *marker, void *unused) {
    start_cycle(stepper.scope);
    stepper_reach(AT_START);
    while (cycle_is_active()) {
        cycle_work(marker, now_ns() + MILLISECOND);
        if (stepper.overlaps)
            start_cycle(SCOPE_GLOBAL);
        stepper.overlaps = false;
    }
}

static void *run_driver(void *unused) {
    Context context = {0};
    thread_becomes_collector(local.thread);
    context_capture(&context);
    thread_park(local.thread, &context);
    wait_for_release();
    while (worker_run(local.thread, drive, NULL))
        stepper_reach(AT_END);
    die("the stepper has no worker");
}

void stepper_init(void) {
    pthread_t driver;
    if (sem_init(&stepper.arrivals, false, 0) || pthread_create(&driver, NULL, run_driver, NULL))
        die("cannot start the stepper");
    stepper.reached = AT_END;
}

/* The frames of the calls that follow have holes, where an old pointer would count as a root. So
 * would one in a vector register, if the pause comes before this thread has begun to wait. */
// NOLINTNEXTLINE(clang-diagnostic-unknown-attributes)
static NOINLINE __attribute__((zero_call_used_regs("all"))) void scrub_stack(void) {
    char frames[16 * KIB] = {0};
    keep_visible(frames);
}

void cycle_release(Point point) {
    stepper.wanted = point;
    stepper.running = true;
    word_wake(&stepper.running);
}

bool cycle_has_arrived(void) {
    return !stepper.running;
}

bool cycle_await(void) {
    while (sem_wait(&stepper.arrivals) != 0)
        continue;
    return stepper.reached == stepper.wanted;
}

bool cycle_run_to(Point point) {
    scrub_stack();
    cycle_release(point);
    return cycle_await();
}

void cycle_prepare(unsigned scope) {
    for (int i = 0; i < 4; i++) // NOLINTNEXTLINE(clang-analyzer-unix.Malloc)
        keep_visible(malloc(1));
    stepper.scope = scope;
}

void cycle_begin(unsigned scope) {
    cycle_prepare(scope);
    cycle_run_to(AT_START);
}

void cycle_finish(void) {
    if (stepper.reached != AT_END)
        cycle_run_to(AT_END);
}

void cycle_run(unsigned scope) {
    cycle_begin(scope);
    cycle_finish();
}

void cycle_overlap_with_global(void) {
    stepper.overlaps = stepper.holds_sweep = true;
    cycle_run_to(AFTER_ROUND);
    stepper.holds_sweep = false;
}

/* build.mk lists these for the linker. All their arguments go in integer registers. */
#define PARAMETERS long a, long b, long c, long d, long e, long f
#define WAITS_BEFORE(function, point)                                                              \
    long __real_##function(PARAMETERS);                                                            \
    long __wrap_##function(PARAMETERS) {                                                           \
        if (!world_is_stopped())                                                                   \
            stepper_reach(point);                                                                  \
        return __real_##function(a, b, c, d, e, f);                                                \
    }

WAITS_BEFORE(dirty_watch_step, BEFORE_WATCH_STEP)
WAITS_BEFORE(report_round, AFTER_ROUND)
WAITS_BEFORE(pause_run, BEFORE_PAUSE)
WAITS_BEFORE(delete_begin, BEFORE_SWEEP)

bool __real_delete_batch(void);
bool __wrap_delete_batch(void) {
    return !stepper.holds_sweep && __real_delete_batch();
}

/* So that every cycle has a round. */
bool __wrap_pause_expects_little(void) {
    return false;
}

size_t __wrap_assist_poll(void) {
    return MIB;
}

void __wrap_assist_before_waiting(void) {}
