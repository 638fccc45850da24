/* When cycles start: by the plan, by the clock, or because somebody asked. */
#include "libisogc/collect/schedule.h"

#include "libisogc/collect/background.h"
#include "libisogc/collect/lost.h"
#include "libisogc/collect/plan.h"
#include "libisogc/collect/settings.h"
#include "libisogc/heap/blocks.h"
#include "libisogc/telemetry/telemetry.h"

#define STRESS_BYTES (4 * MIB)
#define LEAST_IDLE_ALLOWED (16 * MIB)

enum { STRESS_CYCLES_PER_GLOBAL = 4 };

/* Any thread asks, and the driver serves. */
static struct {
    _Atomic uint64_t asked, served, tools_served;
    _Atomic uint64_t asked_global; /* the last ticket that needs a global cycle */
    _Atomic unsigned asked_trigger;
} tickets;

/* Our own thread's view of how busy the program is. */
static struct {
    _Atomic size_t idle_allowed;    /* any thread reads it */
    _Atomic size_t peak, last_peak; /* of the heap in use since the last tick, and before it */
    size_t allocated;
    uint64_t tick_ns;
    bool was_busy; /* between the last two ticks */
} activity = {.idle_allowed = SIZE_MAX};

static _Atomic bool expects_garbage;

void schedule_after_fork(void) {
    poke(tickets.tools_served, 0);
    poke(tickets.served, peek(tickets.asked));
}

void schedule_count_allocation(size_t bytes) {
    tally(plan.allocated, bytes);
    COUNT(allocated_bytes, bytes);
    if (heap_used_bytes() > peek(activity.peak) + MIB)
        poke(activity.peak, heap_used_bytes());
}

void schedule_expect_garbage(void) {
    if (!peek(expects_garbage))
        poke(expects_garbage, true);
}

uint64_t schedule_ask(unsigned trigger, bool global) {
    poke(tickets.asked_trigger, trigger);
    /* Before the ticket exists, so that no private-scope cycle can serve it. */
    uint64_t last = atomic_load(&tickets.asked);
    do {
        uint64_t wanted = atomic_load(&tickets.asked_global);
        while (global && wanted <= last &&
               !atomic_compare_exchange_weak(&tickets.asked_global, &wanted, last + 1))
            continue;
    } while (!atomic_compare_exchange_weak(&tickets.asked, &last, last + 1));
    return last + 1;
}

bool schedule_has_served(uint64_t ticket) {
    return atomic_load(&tickets.served) >= ticket;
}

static bool global_is_asked(void) {
    return atomic_load(&tickets.asked_global) > peek(tickets.served);
}

static bool due(Start *start, unsigned trigger, bool global, bool follow_up) {
    *start = (Start){trigger, global, follow_up};
    return true;
}

static bool timer_is_due(uint64_t now) {
    bool watched = peek(shared->control.watched_until_ns) > now;
    bool idle = peek(plan.allocated) == peek(plan.allocated_at_global);
    /* Only a heap that is big enough to have our thread is worth looking at unasked. */
    if (!peek(plan.wants_background) && (idle || !watched))
        return false;
    /* Growth may have been a spike, which private-scope cycles would never give back. */
    bool soon = watched || peek(plan.grew);
    uint64_t period = pacer_timer_ns(peek(plan.global_cost_ns), soon, peek(plan.idle_cycles));
    return now > peek(plan.global_ended_ns) + period;
}

bool schedule_due(uint64_t now, size_t incoming, bool waiting, Start *start) {
    if (peek(plan.marking))
        return false;
    if (atomic_load(&tickets.asked) > peek(tickets.served) && !peek(plan.deleting_globally))
        return due(start, peek(tickets.asked_trigger), global_is_asked(), false);
    if (now < peek(plan.retry_ns))
        return false;
    size_t since_end = peek(plan.allocated) - peek(plan.allocated_at_end);
    bool suspects = delete_suspect_bytes();
    if (suspects && since_end < SECOND_VERDICT_BYTES &&
        now < peek(plan.ended_ns) + SECOND_VERDICT_NS)
        return false;
    if (settings.stress && since_end >= STRESS_BYTES)
        return due(start, TRIGGER_STRESS, peek(plan.since_global) >= STRESS_CYCLES_PER_GLOBAL - 1,
                   false);
    /* Until a sweep ends, the heap's size says nothing. */
    if (!peek(plan.deleting)) {
        if (peek(shared->control.collect_requests) != peek(tickets.tools_served))
            return due(start, TRIGGER_OPERATOR, true, false);
        /* While all that malloc gave could fit in the allowance, there is nothing to reclaim. */
        size_t floor = peek(expects_garbage) ? 0 : lost_allowance_left();
        if (heap_used_bytes() + incoming >= least(floor, peek(plan.ceiling) / 2) &&
            plan_old_bytes(incoming) >= peek(plan.trigger))
            return due(start, TRIGGER_GROWTH, true, false);
        if (timer_is_due(now))
            return due(start, TRIGGER_TIMER, true, false);
    }
    if (suspects && peek(plan.wants_follow_up) &&
        (peek(plan.can_follow_up) || now >= peek(plan.ended_ns) + SECOND_VERDICT_NS))
        return due(start, since_end < SECOND_VERDICT_BYTES ? TRIGGER_TIMER : TRIGGER_GROWTH, false,
                   true);
    if (peek(plan.wants_trial) && peek(plan.can_follow_up) &&
        plan_young_bytes() >= SECOND_VERDICT_BYTES)
        return due(start, TRIGGER_GROWTH, false, true);
    /* Otherwise overlapping private-scope cycles could put a global one off for ever. */
    if (peek(plan.deleting) && peek(plan.live) + peek(plan.promoted) >= peek(plan.trigger))
        return false;
    /* Between requests almost nothing is live, so that is worth coming early for. */
    size_t nursery = peek(plan.can_follow_up) ? peek(plan.nursery) : 0;
    /* A host that asked for a big heap has paid for the memory, and fewer cycles cost less. */
    if (nursery)
        nursery =
            most(nursery, excess(peek(plan.least_heap), peek(plan.live) + peek(plan.promoted)) / 2);
    if (nursery && plan_young_bytes() >= (waiting ? nursery - nursery / 4 : nursery))
        return due(start, waiting ? TRIGGER_WAITING : TRIGGER_GROWTH, false, false);
    return false;
}

size_t schedule_idle_allowed(void) {
    size_t used = heap_used_bytes();
    size_t allowed = most(LEAST_IDLE_ALLOWED + peek(plan.nursery), used);
    /* A program that has just dropped much may soon want it again, and our thread can wait to see.
     */
    if (background_exists())
        allowed = most(allowed, excess(most(peek(activity.peak), peek(activity.last_peak)), used));
    return least(least(allowed, peek(activity.idle_allowed)), excess(peek(plan.ceiling), used));
}

size_t schedule_backing_allowed(void) {
    /* A heap that is near its goal is about to stop growing. One far past it is still at it. */
    size_t goal = peek(plan.goal) + peek(plan.nursery), taken = blocks_taken_bytes();
    return least(schedule_idle_allowed(),
                 taken > goal + goal / 16 ? SIZE_MAX : excess(goal, taken));
}

void schedule_tick(uint64_t now) {
    if (now < activity.tick_ns + SECOND / 2)
        return;
    size_t allocated = peek(plan.allocated), lately = allocated - activity.allocated;
    /* Keep only as much as the program has lately been getting through. */
    poke(activity.idle_allowed, activity.tick_ns ? MIB + 2 * lately : SIZE_MAX);
    /* A cycle that ended after the burst may have marked before the program let go. */
    if (lately > MIB)
        poke(plan.idle_cycles, 0);
    else if (!peek(plan.idle_cycles) && activity.tick_ns &&
             (activity.was_busy || allocated - peek(plan.allocated_at_global) > MIB))
        poke(plan.idle_cycles, 1);
    activity.was_busy = lately > MIB;
    activity.allocated = allocated;
    activity.tick_ns = now;
    poke(activity.last_peak, atomic_exchange(&activity.peak, 0));
}

void schedule_take_tickets(Cycle *cycle) {
    bool global = cycle->scope == SCOPE_GLOBAL;
    uint64_t asked = atomic_load(&tickets.asked);
    cycle->ticket = global || !global_is_asked() ? asked : peek(tickets.served);
    cycle->tool_ticket =
        global ? peek(shared->control.collect_requests) : peek(tickets.tools_served);
    poke(tickets.tools_served, cycle->tool_ticket);
}

void schedule_serve(const Cycle *cycle, bool completed) {
    if (completed && cycle->scope == SCOPE_GLOBAL)
        poke(shared->collect_served, cycle->tool_ticket);
    atomic_store(&tickets.served, most(peek(tickets.served), cycle->ticket));
}
