/* When a host's pauses happen, and what it hears of them.
 *
 * Under libgc a collection runs inside an allocation, with the allocation lock held, and is over
 * when that returns. Hosts count on all three. So a thread that allocates takes the pause, holds
 * the client lock meanwhile, and stays until the links to dead objects have been cleared. */
#include "libisogc/collect/assist.h"
#include "libisogc/collect/background.h"
#include "libisogc/collect/cycle.h"
#include "libisogc/collect/described.h"
#include "libisogc/collect/host_roots.h"
#include "libisogc/collect/reprieve.h"
#include "libisogc/collect/settings.h"
#include "libisogc/collect/worker.h"
#include "libisogc/collect/world.h"
#include "libisogc/heap/blocks.h"
#include "libisogc/libgc/layer.h"

/* As libgc numbers them. */
typedef enum {
    HEARS_START,
    HEARS_MARK_START,
    HEARS_MARK_END,
    HEARS_RECLAIM_START,
    HEARS_RECLAIM_END,
    HEARS_END,
    HEARS_BEFORE_STOP,
    HEARS_AFTER_STOP,
    HEARS_BEFORE_RESUME,
    HEARS_AFTER_RESUME,
} Hearing;

/* Long enough to reach the driver's step, and too short for much else. */
#define PAUSE_SLICE_NS (10 * MICROSECOND)
/* Not a yield, which on a busy machine gives away milliseconds with the host locked out. */
#define RETRY_NS (20 * MICROSECOND)
/* In malloc, the lock's holder could be waiting for us. */
#define LOCK_PATIENCE_NS (100 * MICROSECOND)

static Lock client_lock;

static THREAD_LOCAL struct {
    unsigned lock_depth;
    bool offers_pause; /* for one pause */
    bool asked;        /* it is in GC_gcollect */
    bool pushed;       /* the root callback has been called since the start callback */
} self;

/* Under the client lock: the host has heard a collection start, and not yet end. */
static bool announced;

void gc_alloc_lock(void) {
    if (!self.lock_depth)
        lock_take(&client_lock);
    self.lock_depth++;
}

void gc_alloc_unlock(void) {
    if (!--self.lock_depth)
        lock_drop(&client_lock);
}

bool holds_client_lock(void) {
    return self.lock_depth;
}

void *gc_call_with_alloc_lock(void *(*function)(void *), void *argument) {
    gc_alloc_lock();
    reprieve_expect_bare_reads(false);
    void *result = function(argument);
    gc_alloc_unlock();
    return result;
}

static void tell(Hearing first, Hearing last) {
    for (Hearing hearing = first; hearing <= last && GC(on_collection_event); hearing++)
        ((void (*)(Hearing))GC(on_collection_event))(hearing);
}

static bool is_disabled(void) {
    return GC(dont_gc) || self.lock_depth || (GC(disable_automatic_collection) && !self.asked);
}

static bool may_pause(void) {
    bool offered = self.offers_pause;
    self.offers_pause = false;
    poke(client.wants_pause, !offered);
    return offered;
}

static void cycle_starts(bool global) {
    poke(client.wants_pause, false);
    if (global)
        host_roots_forget_marks();
}

static void mark_stopped(Marker *marker) {
    gather_begin(marker, NULL);
    /* First, since it may say where the stacks end. */
    if (GC(push_other_roots))
        GC(push_other_roots)();
    self.pushed = true;
    roots_gather();
    procedures_call_marked();
    gather_end();
}

static bool mark_more(Marker *marker) {
    gather_begin(marker, NULL);
    bool called = procedures_call_new();
    gather_end();
    return called;
}

/* Returns whether there was work. */
static bool work_and_offer(Thread *thread, uint64_t length_ns) {
    self.offers_pause = true;
    bool worked = assist_once(thread, length_ns);
    self.offers_pause = false;
    return worked;
}

/* Another thread may have the driver's lock for a moment. */
static void take_pause(void *thread) {
    for (int tries = 0; tries < 16 && peek(client.wants_pause); tries++)
        work_and_offer(thread, PAUSE_SLICE_NS);
}

/* A host may take a lock in its start callback and drop it in its root callback, so once it has had
 * the one it must have the other before it runs again. */
static void take_pause_until_pushed(void *thread) {
    uint64_t number = cycle_number();
    while (!self.pushed && cycle_is_active() && cycle_number() == number)
        if (!work_and_offer(thread, PAUSE_SLICE_NS))
            os_sleep(RETRY_NS);
}

static void discard(Address pointer) {
    (void)pointer;
}

static void collect_with_callbacks(Thread *thread) {
    bool paired = GC(start_callback) && GC(push_other_roots) &&
                  GC(push_other_roots) != (Callback *)gc_nothing;
    if (GC(start_callback))
        GC(start_callback)();
    if (!announced)
        tell(HEARS_START, HEARS_MARK_START);
    announced = true;
    tell(HEARS_BEFORE_STOP, HEARS_AFTER_STOP);
    self.pushed = false;
    with_static_roots(paired ? take_pause_until_pushed : take_pause, thread);
    tell(HEARS_BEFORE_RESUME, HEARS_AFTER_RESUME);
    if (paired && !self.pushed) { /* The cycle has failed. */
        gather_begin(NULL, discard);
        GC(push_other_roots)();
        gather_end();
    }
}

static bool try_client_lock(void) {
    for (uint64_t start = now_ns(); !lock_try(&client_lock); cpu_relax())
        if (now_ns() - start > LOCK_PATIENCE_NS)
            return false;
    self.lock_depth = 1;
    return true;
}

static void offer_pause(Thread *thread) {
    if (is_disabled() || !worker_is_ours() || !try_client_lock())
        return;
    bool global;
    uint64_t verdicts = reprieve_verdicts(&global);
    if (!GC(dont_gc) && peek(client.wants_pause)) {
        if (reprieve_is_under_way())
            take_pause(thread);
        else
            collect_with_callbacks(thread);
        poke(client.wants_pause, false); /* The driver asks again if it must. */
        background_wake();
    }
    while (reprieve_has_links_to_clear())
        if (!work_and_offer(thread, settings.pause_ns / 16))
            os_sleep(RETRY_NS);
    if (reprieve_verdicts(&global) != verdicts) {
        statistics_count_collection(global);
        tell(HEARS_MARK_END, HEARS_END);
        announced = false;
    }
    gc_alloc_unlock();
}

void collecting_start(void) {
    static ClientHost host = {.offer_pause = offer_pause,
                              .may_pause = may_pause,
                              .is_disabled = is_disabled,
                              .cycle_starts = cycle_starts,
                              .mark_stopped = mark_stopped,
                              .mark_more = mark_more,
                              .copy_described = described_copy};
    host.harvest_step = layer.alone ? host_roots_harvest_step : NULL;
    reprieve_enable();
    reprieve_expect_bare_reads(true);
    atomic_store(&client.host, &host);
}

int gc_try_to_collect(void) {
    Thread *thread = enlisted_thread();
    self.asked = true;
    bool allowed = !is_disabled();
    if (allowed)
        assist_collect(thread, TRIGGER_EXPLICIT, true);
    self.asked = false;
    if (allowed)
        finalization_poll(SIZE_MAX);
    return allowed;
}

void gc_gcollect(void) {
    gc_try_to_collect();
}

void gc_gcollect_and_unmap(void) {
    gc_gcollect();
    for (size_t released = 1; released;) {
        heap_enter(local.thread);
        released = blocks_trim(0);
        heap_leave(local.thread);
    }
}

int gc_collect_a_little(void) {
    Thread *thread = enlisted_thread();
    if (is_disabled())
        return false;
    assist_once(thread, settings.pause_ns / 2);
    client_offer_pause(thread);
    finalization_poll(SIZE_MAX);
    return cycle_is_active();
}

/* With the lock, so that no pause is under way when it returns. */
static void count_disabling(int change) {
    gc_alloc_lock();
    GC(dont_gc) += change;
    gc_alloc_unlock();
}

void gc_disable(void) {
    count_disabling(1);
}

void gc_enable(void) {
    count_disabling(-1);
}

int gc_is_disabled(void) {
    return GC(dont_gc) != 0;
}
