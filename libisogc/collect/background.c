/* Our own thread. It stays parked for life, so pauses never wait for it. */
#include "libisogc/collect/background.h"

#include <errno.h>
#include <pthread.h>

#include "libisogc/collect/client.h"
#include "libisogc/collect/cycle.h"
#include "libisogc/collect/dirty.h"
#include "libisogc/collect/report.h"
#include "libisogc/collect/schedule.h"
#include "libisogc/collect/settings.h"
#include "libisogc/collect/worker.h"
#include "libisogc/collect/world.h"
#include "libisogc/heap/backing.h"
#include "libisogc/os/limits.h"
#include "libisogc/os/sandbox.h"
#include "libisogc/os/tasks.h"
#include "libisogc/telemetry/telemetry.h"

/* A thread that has polled this lately is taken to be using a processor. */
#define RECENT_NS (2 * MILLISECOND)
#define TICK_NS (SECOND / 2)

enum { ABSENT, PRESENT, UNAVAILABLE };

static struct {
    _Atomic unsigned presence, stoppers;
    _Atomic int tid;
    _Atomic uint64_t worked_ns; /* when it last took a slice */
    _Atomic bool giving_way;
    uint64_t next_backing_ns; /* its own */
} background;

/* Backing may be slow. A cycle has at least half of our time, and all of it if it is in trouble. */
static void back_heap(void) {
    uint64_t start = now_ns();
    bool cycle_comes_first =
        cycle_is_active() && (start < background.next_backing_ns || world_is_stopped() ||
                              cycle_pressure() || plan_lag(0) >= LAG_PRESSING);
    if (cycle_comes_first || !backing_is_wanted(schedule_backing_allowed()))
        return;
    /* Whichever thread did this later would have to wait for our fault. */
    dirty_track_growth();
    backing_step(schedule_backing_allowed());
    background.next_backing_ns = 2 * now_ns() - start;
}

static void take_slice(Marker *marker, void *worked) {
    back_heap();
    uint64_t now = now_ns();
    schedule_tick(now);
    cycle_start_if_due(0, false);
    *(bool *)worked = cycle_work(marker, now + settings.pause_ns / 2);
    report_gauges();
    COUNT(background_ns, *(bool *)worked ? now_ns() - now : 0);
}

/* With every processor busy, each slice of ours would cost some thread a scheduler's time slice,
 * several times a pause. Those threads are allocating, so they advance the cycle themselves. */
static bool processor_is_free(uint64_t now) {
    /* One that we have just displaced has not polled for a scheduler's time slice. */
    bool in_the_way;
    size_t allocating = world_count_allocating(now - 4 * RECENT_NS, &in_the_way);
    /* A pause holds the registry throughout, and needs our help meanwhile. */
    if (allocating == SIZE_MAX)
        return !peek(background.giving_way);
    bool free = allocating < world_cpus();
    if (free && in_the_way)
        os_leave_cpu();
    return free;
}

/* Returns how long to sleep. */
static uint64_t work(Thread *thread, uint64_t *last_work) {
    uint64_t now = now_ns();
    bool giving_way = !processor_is_free(now), worked = false;
    poke(background.giving_way, giving_way);
    if (giving_way) {
        schedule_tick(now);
        return cycle_is_active() ? 5 * RECENT_NS : TICK_NS / 10;
    }
    poke(background.worked_ns, now);
    worker_run(thread, take_slice, &worked);
    if (worked)
        *last_work = now_ns();
    else if (!cycle_is_active() || (peek(client.wants_pause) && now > *last_work + RECENT_NS))
        return TICK_NS;
    /* The only processor may be wanted by a thread that does not allocate. */
    if (world_cpus() == 1)
        return settings.pause_ns / 2;
    /* Another thread has the work, or a child has; it is seldom long before there is more. */
    return excess(now, *last_work) < MILLISECOND ? 0 : MILLISECOND / 2;
}

static void *run(void *unused) {
    (void)unused;
    Thread *thread = local.thread ? local.thread : thread_register();
    if (thread) {
        pthread_setname_np(pthread_self(), "isogc");
        os_become_background();
        thread_becomes_collector(thread);
        Context context = {0};
        context_capture(&context);
        uint64_t mask = signals_block_programs(), last_work = 0;
        poke(background.tid, os_thread_id());
        thread_park(thread, &context);
        while (threads_alive() && !atomic_load(&background.stoppers)) {
            uint32_t rung = atomic_load(&shared->control.doorbell);
            uint64_t sleep_ns = work(thread, &last_work);
            if (sleep_ns > MILLISECOND)
                poke(background.worked_ns, 0);
            if (!sleep_ns) /* Some other process may want this processor. */
                os_yield();
            else if (threads_alive() && !atomic_load(&background.stoppers))
                shared_word_wait(&shared->control.doorbell, rung, sleep_ns);
        }
        thread_unpark(thread);
        signals_restore(mask);
    }
    atomic_store(&background.presence, thread ? ABSENT : UNAVAILABLE);
    return NULL;
}

void background_start(void) {
    unsigned absent = ABSENT;
    if (peek(background.presence) != ABSENT || !worker_is_ours() || !sandbox_allows_threads() ||
        !atomic_compare_exchange_strong(&background.presence, &absent, PRESENT))
        return;
    if (atomic_load(&background.stoppers)) {
        atomic_store(&background.presence, ABSENT);
        return;
    }
    int saved_errno = errno;
    /* It inherits the mask, and so never takes a signal that is meant for the program. */
    uint64_t mask = signals_block_programs();
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, NULL) == 0)
        pthread_detach(thread);
    else
        atomic_store(&background.presence, UNAVAILABLE);
    signals_restore(mask);
    errno = saved_errno;
}

static void ring(void) {
    atomic_fetch_add(&shared->control.doorbell, 1);
    shared_word_wake(&shared->control.doorbell);
}

void background_wake(void) {
    if (background_exists() && (!peek(background.giving_way) || !threads_alive()))
        ring();
}

void background_stop(void) {
    atomic_fetch_add(&background.stoppers, 1);
    ring();
    while (atomic_load(&background.presence) == PRESENT ||
           (peek(background.tid) && task_exists(peek(background.tid))))
        os_sleep(100 * MICROSECOND);
    poke(background.tid, 0);
}

void background_allow(void) {
    atomic_fetch_sub(&background.stoppers, 1);
}

void background_forget(void) {
    poke(background.presence, ABSENT);
    poke(background.stoppers, 0);
    poke(background.tid, 0);
    poke(background.worked_ns, 0);
}

bool background_exists(void) {
    return peek(background.presence) == PRESENT;
}

bool background_gives_way(void) {
    return peek(background.giving_way);
}

bool background_has_cpu(void) {
    return background_exists() && !peek(background.giving_way);
}

bool background_is_working(uint64_t now) {
    return now < peek(background.worked_ns) + RECENT_NS;
}
