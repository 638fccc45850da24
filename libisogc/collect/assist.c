/* Collector work on the program's own threads, in bounded slices.
 *
 * A slice is half the pause budget, and may end with a pause. After each, the thread rests for a
 * time in proportion, which is what keeps its share of any few milliseconds. */
#include "libisogc/collect/assist.h"

#include "libisogc/collect/background.h"
#include "libisogc/collect/client.h"
#include "libisogc/collect/pause.h"
#include "libisogc/collect/report.h"
#include "libisogc/collect/schedule.h"
#include "libisogc/collect/settings.h"
#include "libisogc/collect/worker.h"
#include "libisogc/collect/world.h"
#include "libisogc/heap/backing.h"
#include "libisogc/os/limits.h"
#include "libisogc/os/tasks.h"
#include "libisogc/telemetry/telemetry.h"

#define POLL_BYTES (64 * KIB)
#define PRESSED_POLL_BYTES (8 * KIB)
#define CRUSHED_POLL_BYTES KIB /* a few dozen objects, each of which may cost a fault */
#define REPORT_BYTES (256 * KIB)
/* A cycle older than this is being advanced only at rare waits, so each does more. */
#define LINGERING_NS (100 * MILLISECOND)

typedef struct {
    uint64_t length_ns;
    size_t incoming;
    bool waiting;
    bool
        holds_back; /* stay for the whole slice even with nothing to do, so as not to dirty pages */
    bool throttles; /* with nothing to do, sleep if the heap is running away */
    bool worked;
} Slice;

/* The threads that are being throttled. */
static _Atomic unsigned throttled;

/* Among more threads than processors, waiting would keep one from the thread that has the work. */
static bool is_worth_waiting(void) {
    bool urgent = cycle_is_ending() || plan_lag(0) >= LAG_PRESSING;
    return threads_alive() <= world_cpus() + 1 &&
           (cycle_pressure() || (urgent && !background_gives_way()));
}

static void run_slice(Marker *marker, void *argument) {
    Slice *slice = argument;
    uint64_t deadline = now_ns() + slice->length_ns;
    cycle_start_if_due(slice->incoming, slice->waiting);
    do
        slice->worked |= cycle_work(marker, deadline);
    while (slice->holds_back && is_worth_waiting() && now_ns() < deadline);
    /* It could not leave yet anyway. */
    if (world_is_stopped() && world_has_spare_cpus())
        pause_help(marker);
}

void assist_report(Thread *thread) {
    AssistSum *sum = &thread->assists;
    if (sum->slices) {
        EMIT(assist, .cycle = cycle_number(), .busy_ns = sum->busy_ns,
             .span_ns = now_ns() - sum->first_ns, .longest_ns = sum->longest_ns,
             .slices = sum->slices, .reason = sum->reason);
        COUNT(assist_ns, sum->busy_ns);
    }
    *sum = (AssistSum){0};
    schedule_count_allocation(thread->unreported_bytes);
    thread->unreported_bytes = 0;
}

/* Pauses have events of their own, so their time is left out. */
static void count_slice(Thread *thread, uint64_t start, uint64_t paused_ns, unsigned reason) {
    AssistSum *sum = &thread->assists;
    uint64_t now = now_ns(),
             busy = excess(now - start, peek(shared->counters.pause_ns) - paused_ns);
    if (sum->slices++ == 0)
        sum->first_ns = start;
    sum->busy_ns += busy;
    sum->longest_ns = most(sum->longest_ns, busy);
    sum->reason = reason;
    if (now - sum->first_ns > EVENT_SPAN_NS || !cycle_is_active())
        assist_report(thread);
}

void assist_rest(Thread *thread, uint64_t since_ns) {
    uint64_t now = now_ns(), faults = thread_page_faults();
    Loss loss = {.lost_ns = now - since_ns,
                 .ran_ns = since_ns - thread->rested_ns,
                 .faults = faults - thread->page_faults,
                 .rest_left_ns = excess(peek(thread->rest_until_ns), since_ns),
                 .lag = plan_lag(0),
                 .pressure = cycle_pressure(),
                 .ending = cycle_is_ending()};
    thread->page_faults = faults;
    thread->rested_ns = now;
    poke(thread->rest_until_ns, pacer_rest_until(&thread->losses, now, loss));
}

void assist_after_fork(void) {
    poke(throttled, 0);
}

/* The more threads wait, the longer each does, so that together they allocate as little as one.
 * That also leaves the processors to whichever of them the cycle is waiting for. */
static void throttle(void) {
    unsigned others = tally(throttled, 1);
    os_sleep(least(settings.pause_ns, MILLISECOND) / 4 * (1 + least(others, 64)));
    tally(throttled, -1U);
}

/* Returns false if this thread cannot work for the collector just now. */
static NOINLINE bool take_slice(Thread *thread, Slice *slice) {
    if (thread_is_borrowed())
        return false;
    Context context = {0};
    context_capture(&context);
    uint64_t mask = signals_block_all(), start = now_ns();
    uint64_t paused_ns = peek(shared->counters.pause_ns);
    thread_park(thread, &context);
    bool ran = worker_run(thread, run_slice, slice);
    if (slice->throttles && !slice->worked && worker_is_ours() &&
        plan_lag(slice->incoming) == LAG_RUNAWAY)
        throttle();
    thread_unpark(thread);
    if (ran)
        count_slice(thread, start, paused_ns,
                    cycle_pressure() ? ASSIST_DIRTYING : ASSIST_ALLOCATION);
    assist_rest(thread, start);
    signals_restore(mask);
    return ran;
}

static bool can_assist(const Thread *thread) {
    return !local.in_allocator && !thread_is_parked(thread) && !peek(thread->in_heap);
}

static bool should_assist(Thread *thread, uint64_t now, size_t incoming) {
    Start start;
    if (client_is_disabled())
        return false;
    if (!cycle_is_active())
        return now >= peek(thread->rest_until_ns) && schedule_due(now, incoming, false, &start);
    Lag lag = plan_lag(incoming);
    return lag == LAG_RUNAWAY || (now >= peek(thread->rest_until_ns) &&
                                  (lag != LAG_NONE || cycle_pressure() || cycle_is_ending() ||
                                   !background_is_working(now)));
}

static void help_allocation(Thread *thread, uint64_t now, size_t incoming) {
    /* A big allocation may wait about as long as touching it will take. */
    uint64_t patience = now + incoming;
    do {
        Slice slice = {.length_ns = settings.pause_ns / 2,
                       .incoming = incoming,
                       .holds_back = true,
                       .throttles = true};
        if (!take_slice(thread, &slice) && !worker_is_ours())
            return;
        client_offer_pause(thread);
    } while (cycle_is_active() && plan_lag(incoming) == LAG_RUNAWAY && now_ns() < patience);
}

static void count_allocation(Thread *thread, size_t bytes, uint64_t now) {
    uint64_t interval = now - peek(thread->polled_ns);
    poke(thread->polled_ns, now);
    poke(thread->polled_cpu, os_current_cpu());
    /* A thread that allocates slowly polls more often for its bytes, so that timers still work. */
    thread->poll_bytes = interval > 20 * MILLISECOND
                             ? thread->poll_bytes / 4
                             : least(2 * thread->poll_bytes + 64, POLL_BYTES);
    thread->counted_bytes += bytes;
    thread->unreported_bytes += bytes;
    if (thread->unreported_bytes >= REPORT_BYTES || interval > MILLISECOND ||
        !peek(shared->gauges.used_bytes)) {
        schedule_count_allocation(thread->unreported_bytes);
        thread->unreported_bytes = 0;
        cache_report(&thread->cache, 0);
        report_gauges();
    }
}

size_t assist_poll(Thread *thread, size_t allocated, size_t incoming, bool may_start_thread) {
    /* The slow path is also taken for samples, at first for every allocation. */
    if (allocated < thread->until_poll) {
        thread->counted_bytes += allocated;
        thread->unreported_bytes += allocated;
        return thread->until_poll -= allocated;
    }
    uint64_t now = now_ns();
    count_allocation(thread, allocated, now);
    if (can_assist(thread))
        client_offer_pause(thread);
    if (can_assist(thread) && should_assist(thread, now, incoming)) {
        /* Early, so that it is up in time to help with a pause. */
        if (!background_is_working(now))
            background_wake();
        help_allocation(thread, now, incoming);
        if (may_start_thread && plan_wants_background())
            background_start();
        if (cycle_is_active() && !background_is_working(now))
            background_wake();
    }
    if (world_cpus() > 1 && !background_is_working(now) &&
        backing_is_wanted(schedule_backing_allowed()))
        background_wake();
    /* A short rest must not last until the next ordinary poll. */
    bool pressed = cycle_is_active() &&
                   (peek(thread->rest_until_ns) - now < MILLISECOND || plan_lag(0) == LAG_RUNAWAY);
    thread->until_poll =
        least(thread->poll_bytes, cycle_pressure() == PRESSURE_MOST ? CRUSHED_POLL_BYTES
                                  : pressed                         ? PRESSED_POLL_BYTES
                                                                    : POLL_BYTES);
    return thread->until_poll;
}

void assist_before_waiting(Thread *thread) {
    if (!can_assist(thread))
        return;
    uint64_t now = now_ns();
    /* It may not allocate again for a long time, so this stands in for its next poll. */
    bool stale =
        now - peek(thread->polled_ns) > 20 * MILLISECOND || !peek(shared->gauges.used_bytes);
    if (stale && (local.countdown < thread->granted || thread->unreported_bytes)) {
        int64_t allocated = thread->granted - local.countdown;
        thread->until_sample -= allocated;
        thread->granted = local.countdown;
        count_allocation(thread, (size_t)allocated, now);
    }
    Start start;
    if (cycle_is_active() ? background_is_working(now) || now < peek(thread->rest_until_ns)
                          : !schedule_due(now, 0, true, &start))
        return;
    bool lingering = now - peek(thread->rest_until_ns) > LINGERING_NS && !background_exists();
    Slice slice = {.length_ns = settings.pause_ns * (lingering ? 4 : 1) / 2, .waiting = true};
    take_slice(thread, &slice);
    if (cycle_is_active())
        background_wake();
}

void assist_collect(Thread *thread, unsigned trigger, bool global) {
    if (!can_assist(thread) || !worker_is_ours())
        return;
    uint64_t ticket = schedule_ask(trigger, global);
    background_wake();
    while (!schedule_has_served(ticket) && !client_is_disabled()) {
        Slice slice = {.length_ns = 2 * MILLISECOND};
        take_slice(thread, &slice);
        client_offer_pause(thread);
        if (!slice.worked)
            os_sleep(20 * MICROSECOND);
    }
    assist_report(thread);
}

bool assist_once(Thread *thread, uint64_t length_ns) {
    Slice slice = {.length_ns = length_ns};
    return take_slice(thread, &slice) && slice.worked;
}

static void help_pause(Marker *marker, void *unused) {
    (void)unused;
    pause_help(marker);
}

void assist_when_interrupted(Thread *thread) {
    if (world_is_stopped()) {
        if (world_has_spare_cpus())
            worker_run(thread, help_pause, NULL);
        return;
    }
    /* A nudge. Each write to an armed page is a fault, so the count says whether it is to blame. */
    uint64_t start = now_ns(), paused_ns = peek(shared->counters.pause_ns);
    if (local.in_registry || !cycle_pressure() || thread_page_faults() - thread->page_faults < 4) {
        poke(thread->rest_until_ns, start + MILLISECOND);
        return;
    }
    Slice slice = {.length_ns = settings.pause_ns / 2, .holds_back = true};
    if (worker_run(thread, run_slice, &slice))
        count_slice(thread, start, paused_ns, ASSIST_DIRTYING);
}
