/* When cycles start, and whether the running one is keeping up. */
#include "libisogc/collect/schedule.h"

#include "libisogc/collect/background.h"
#include "libisogc/collect/lost.h"
#include "libisogc/collect/settings.h"
#include "libisogc/collect/world.h"
#include "libisogc/heap/blocks.h"
#include "libisogc/os/limits.h"
#include "libisogc/telemetry/telemetry.h"

#define STRESS_BYTES (4 * MIB)
/* Two verdicts are this far apart in allocation, or else in time, so that a pointer that was in
 * pieces for a moment is whole again. */
#define SECOND_VERDICT_BYTES (2 * MIB)
#define SECOND_VERDICT_NS (SECOND / 2)
#define BACKGROUND_BYTES (16 * MIB)
#define LEAST_IDLE_ALLOWED (16 * MIB)

enum { STRESS_CYCLES_PER_GLOBAL = 4 };

/* The driver writes these, but where it says otherwise. Any thread reads them, as hints. */
static struct {
    _Alignas(64) _Atomic size_t allocated; /* by all threads, freed or not */
    _Alignas(64) _Atomic size_t trigger, goal, headroom, live, nursery, ceiling;
    _Atomic size_t least_heap;
    _Atomic size_t net_at_end; /* lowered by any thread, as the program frees */
    _Atomic size_t allocated_at_end, allocated_at_global;
    _Atomic size_t promoted;     /* by private-scope cycles since the last global one */
    _Atomic size_t idle_allowed; /* our own thread lowers it when the program goes quiet */
    _Atomic uint64_t ended_ns, global_ended_ns, global_cost_ns, retry_ns;
    _Atomic unsigned idle_cycles, failures, since_global;
    _Atomic bool expects_garbage, wants_background, wants_follow_up, wants_trial, can_follow_up;
    _Atomic bool marking, marking_globally, deleting, deleting_globally;
    /* Of the running cycle. */
    _Atomic size_t net_at_start, marked_at_start, expected, most_expected, runway, over_at_start;
    _Atomic size_t sweep_ceiling; /* past this, allocation is outrunning the sweep */
    _Atomic size_t slack; /* how far past the goal it may go before threads lose more than half */
    /* Any thread asks. */
    _Atomic uint64_t asked, served, tools_served;
    _Atomic uint64_t asked_global; /* the last ticket that needs a global cycle */
    _Atomic unsigned asked_trigger;
    size_t held_at_verdict, allocated_at_tick;
    uint64_t trial_chances, next_trial; /* since private-scope cycles last paid */
    unsigned late_armings;              /* how many more global cycles arm late */
    uint64_t tick_ns, next_ceiling_ns;
    bool found_garbage; /* the last global cycle did */
    bool was_busy;      /* between the last two ticks */
} plan;

/* All that has been allocated and not freed by the program: it only falls when the program frees.
 */
static size_t net_bytes(void) {
    return heap_used_bytes() + delete_total_bytes();
}

static size_t young_bytes(void) {
    size_t net = net_bytes();
    if (net < peek(plan.net_at_end))
        poke(plan.net_at_end, net);
    return excess(net, peek(plan.net_at_end));
}

/* What only a global cycle could reclaim. */
static size_t old_bytes(size_t incoming) {
    size_t passing = delete_suspect_bytes() + least(young_bytes(), 2 * peek(plan.nursery));
    return excess(heap_used_bytes() + incoming, passing);
}

static void adopt_plan(Findings findings) {
    findings.ceiling = peek(plan.ceiling);
    findings.has_nursery = peek(plan.nursery);
    Plan next = pacer_plan(findings);
    size_t lift = excess(least(peek(plan.least_heap), findings.ceiling), next.goal);
    next = (Plan){next.trigger + lift - lift / 8, next.goal + lift};
    poke(plan.trigger, next.trigger);
    poke(plan.goal, next.goal);
    poke(plan.headroom, next.goal - findings.held);
}

void schedule_init(void) {
    poke(plan.ceiling, settings.max_heap - settings.max_heap / 8);
    poke(plan.nursery, LEAST_NURSERY);
    poke(plan.idle_allowed, SIZE_MAX);
    poke(plan.ended_ns, now_ns());
    poke(plan.global_ended_ns, now_ns());
    adopt_plan((Findings){0});
}

void schedule_set_bounds(size_t least_heap, size_t max_heap) {
    settings.max_heap = max_heap;
    blocks_set_limit(max_heap);
    poke(plan.ceiling, max_heap - max_heap / 8);
    poke(plan.least_heap, least_heap);
    size_t live = peek(plan.live);
    adopt_plan((Findings){.live = live, .held = live});
}

void schedule_after_fork(void) {
    poke(plan.tools_served, 0);
    poke(plan.served, peek(plan.asked));
    poke(plan.global_ended_ns, now_ns());
    poke(plan.can_follow_up, false);
    poke(plan.wants_follow_up, false);
    /* A child that soon execs or exits should not mark its parent's heap first. */
    poke(plan.wants_background, false);
    poke(plan.net_at_end, net_bytes());
    poke(plan.allocated_at_end, peek(plan.allocated));
    poke(plan.trigger, most(peek(plan.trigger), old_bytes(0) + peek(plan.headroom) / 4));
}

void schedule_count_allocation(size_t bytes) {
    tally(plan.allocated, bytes);
    COUNT(allocated_bytes, bytes);
}

void schedule_expect_garbage(void) {
    if (!peek(plan.expects_garbage))
        poke(plan.expects_garbage, true);
}

uint64_t schedule_ask(unsigned trigger, bool global) {
    poke(plan.asked_trigger, trigger);
    /* Before the ticket exists, so that no private-scope cycle can serve it. */
    uint64_t last = atomic_load(&plan.asked);
    do {
        uint64_t wanted = atomic_load(&plan.asked_global);
        while (global && wanted <= last &&
               !atomic_compare_exchange_weak(&plan.asked_global, &wanted, last + 1))
            continue;
    } while (!atomic_compare_exchange_weak(&plan.asked, &last, last + 1));
    return last + 1;
}

bool schedule_has_served(uint64_t ticket) {
    return atomic_load(&plan.served) >= ticket;
}

static bool global_is_asked(void) {
    return atomic_load(&plan.asked_global) > peek(plan.served);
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
    uint64_t period = pacer_timer_ns(peek(plan.global_cost_ns), watched, peek(plan.idle_cycles));
    return now > peek(plan.global_ended_ns) + period;
}

bool schedule_due(uint64_t now, size_t incoming, bool waiting, Start *start) {
    if (peek(plan.marking))
        return false;
    if (atomic_load(&plan.asked) > peek(plan.served) && !peek(plan.deleting_globally))
        return due(start, peek(plan.asked_trigger), global_is_asked(), false);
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
        if (peek(shared->control.collect_requests) != peek(plan.tools_served))
            return due(start, TRIGGER_OPERATOR, true, false);
        /* While all that malloc gave could fit in the allowance, there is nothing to reclaim. */
        size_t floor = peek(plan.expects_garbage) ? 0 : lost_allowance_left();
        if (heap_used_bytes() + incoming >= least(floor, peek(plan.ceiling) / 2) &&
            old_bytes(incoming) >= peek(plan.trigger))
            return due(start, TRIGGER_GROWTH, true, false);
        if (timer_is_due(now))
            return due(start, TRIGGER_TIMER, true, false);
    }
    if (suspects && peek(plan.wants_follow_up) &&
        (peek(plan.can_follow_up) || now >= peek(plan.ended_ns) + SECOND_VERDICT_NS))
        return due(start, since_end < SECOND_VERDICT_BYTES ? TRIGGER_TIMER : TRIGGER_GROWTH, false,
                   true);
    if (peek(plan.wants_trial) && peek(plan.can_follow_up) && young_bytes() >= SECOND_VERDICT_BYTES)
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
    if (nursery && young_bytes() >= (waiting ? nursery - nursery / 4 : nursery))
        return due(start, waiting ? TRIGGER_WAITING : TRIGGER_GROWTH, false, false);
    return false;
}

static bool marking_is_behind(size_t marked) {
    size_t expected = marked > peek(plan.expected) ? peek(plan.most_expected) : peek(plan.expected);
    size_t allocated = excess(net_bytes(), peek(plan.net_at_start));
    return settings.stress || pacer_behind(marked, expected, allocated, peek(plan.runway));
}

Lag schedule_lag(size_t incoming) {
    size_t used = heap_used_bytes() + incoming;
    bool alone = background_exists() ? background_gives_way() : threads_alive() > world_cpus();
    if (peek(plan.deleting)) {
        if (heap_used_bytes() > peek(plan.sweep_ceiling) || incoming > peek(plan.headroom) / 4)
            return LAG_RUNAWAY;
        return alone ? pacer_lag((Standing){true, true, excess(used, peek(plan.goal)),
                                            peek(plan.slack), peek(plan.over_at_start)})
               : background_has_cpu() && used < peek(plan.goal) ? LAG_NONE
                                                                : LAG_BEHIND;
    }
    if (used > peek(plan.ceiling))
        return LAG_RUNAWAY;
    if (!peek(plan.marking))
        return LAG_NONE;
    size_t marked = mark_totals().bytes - peek(plan.marked_at_start);
    /* A heap that has outgrown the plan with live data is no runaway. */
    size_t growth =
        excess(marked, peek(plan.marking_globally) ? peek(plan.live) : 0) / (alone ? 2 : 1);
    return pacer_lag((Standing){.behind = marking_is_behind(marked),
                                .alone = alone,
                                .over = excess(used, peek(plan.goal) + growth),
                                .over_at_start = peek(plan.over_at_start),
                                .slack = peek(plan.slack) + growth});
}

size_t schedule_idle_allowed(void) {
    size_t used = heap_used_bytes();
    size_t allowed = most(LEAST_IDLE_ALLOWED + peek(plan.nursery), used);
    return least(least(allowed, peek(plan.idle_allowed)), excess(peek(plan.ceiling), used));
}

void schedule_tick(uint64_t now) {
    if (now < plan.tick_ns + SECOND / 2)
        return;
    size_t allocated = peek(plan.allocated), lately = allocated - plan.allocated_at_tick;
    /* Keep only as much as the program has lately been getting through. */
    poke(plan.idle_allowed, plan.tick_ns ? MIB + 2 * lately : SIZE_MAX);
    /* A cycle that ended after the burst may have marked before the program let go. */
    if (lately > MIB)
        poke(plan.idle_cycles, 0);
    else if (!peek(plan.idle_cycles) && plan.tick_ns &&
             (plan.was_busy || allocated - peek(plan.allocated_at_global) > MIB))
        poke(plan.idle_cycles, 1);
    plan.was_busy = lately > MIB;
    plan.allocated_at_tick = allocated;
    plan.tick_ns = now;
}

bool schedule_wants_background(void) {
    if (!peek(plan.wants_background) && peek(plan.marking) &&
        mark_totals().bytes - peek(plan.marked_at_start) +
                (peek(plan.marking_globally) ? 0 : peek(plan.live) + peek(plan.promoted)) >=
            BACKGROUND_BYTES)
        poke(plan.wants_background, true);
    return peek(plan.wants_background);
}

size_t schedule_live_bytes(void) {
    return peek(plan.live);
}

size_t schedule_goal_bytes(void) {
    return peek(plan.goal);
}

/* A cgroup's limit covers the rest of the process too, and our tables take a sixteenth. */
static void find_ceiling(void) {
    size_t limit = os_memory_limit(), ceiling = settings.max_heap - settings.max_heap / 8;
    if (limit != SIZE_MAX) {
        size_t others = excess(os_anonymous_resident(), heap_used_bytes() * 3 / 2);
        ceiling = least(ceiling, excess(limit, others) / 10 * 7);
    }
    poke(plan.ceiling, ceiling);
}

/* A snapshot judges nothing that is allocated meanwhile, so room that went by the heap's size would
 * make each slow cycle leave a larger heap to the next. */
static size_t snapshot_room(void) {
    return most(peek(plan.headroom), 2 * LEAST_HEADROOM);
}

void schedule_started(Cycle *cycle) {
    bool global = cycle->scope == SCOPE_GLOBAL;
    uint64_t asked = atomic_load(&plan.asked);
    cycle->ticket = global || !global_is_asked() ? asked : peek(plan.served);
    cycle->tool_ticket = global ? peek(shared->control.collect_requests) : peek(plan.tools_served);
    poke(plan.tools_served, cycle->tool_ticket);
    cycle->young_bytes = young_bytes();
    cycle->arms_late = global && plan.late_armings;
    plan.late_armings -= cycle->arms_late;
    size_t used = heap_used_bytes(), live = peek(plan.live) + peek(plan.promoted);
    poke(plan.net_at_start, net_bytes());
    poke(plan.marked_at_start, cycle->at_start.bytes);
    poke(plan.expected, global ? least(used, live + live / 8) : cycle->young_bytes);
    poke(plan.most_expected, global ? used : 2 * cycle->young_bytes);
    poke(plan.runway, global                 ? most(excess(peek(plan.goal), old_bytes(0)),
                                                    most(peek(plan.headroom), used / 2) / 4)
                      : background_has_cpu() ? most(peek(plan.nursery) / 4, MIB / 4)
                                             : MIB / 4);
    size_t room = least(used / 4, cycle->route == ROUTE_SNAPSHOT ? snapshot_room() : SIZE_MAX);
    /* The first cycle starts well past the goal, and so may one that a huge allocation triggers. */
    poke(plan.slack,
         most(peek(plan.headroom) + peek(plan.nursery),
              excess(used, peek(plan.goal)) + (cycle->follow_up ? peek(plan.headroom) / 6 : room)));
    poke(plan.over_at_start, plan.found_garbage ? 0 : excess(used, peek(plan.goal)));
    poke(plan.wants_trial, false);
    poke(plan.marking_globally, global);
    poke(plan.marking, true);
    /* That opens files, which our own thread must not: see descriptors.h. */
    if (cycle->trigger != TRIGGER_EXIT && cycle->started_ns >= plan.next_ceiling_ns &&
        !local.thread->is_collector) {
        plan.next_ceiling_ns = cycle->started_ns + SECOND;
        find_ceiling();
    }
}

bool schedule_is_futile(const Cycle *cycle) {
    size_t marked = mark_totals().bytes - cycle->at_start.bytes;
    size_t allocated = cycle->young_bytes + excess(net_bytes(), peek(plan.net_at_start));
    /* One that gives suspects their second verdict must go on. */
    return cycle->scope == SCOPE_PRIVATE && !(cycle->follow_up && delete_suspect_bytes()) &&
           cycle->trigger == TRIGGER_GROWTH &&
           marked > 2 * most(peek(plan.nursery), SECOND_VERDICT_BYTES) &&
           marked > allocated / 4 * 3;
}

static void set_nursery(size_t nursery) {
    if (!nursery != !peek(plan.nursery))
        EMIT(notice, .notice = nursery ? NOTICE_PRIVATE_ON : NOTICE_PRIVATE_OFF);
    poke(plan.nursery, least(nursery, most(peek(plan.ceiling) / 16, MIB / 2)));
}

void schedule_abandoned(const Cycle *cycle, bool failed) {
    poke(plan.can_follow_up, false);
    poke(plan.wants_follow_up, false);
    if (failed) {
        unsigned failures = tally(plan.failures, 1);
        poke(plan.retry_ns, failures < 4 ? 0 : now_ns() + (MILLISECOND << least(failures + 2, 15)));
    } else if (cycle->scope == SCOPE_PRIVATE) {
        set_nursery(0);
    }
    /* Whoever waits for this cycle gets another try or two, but does not wait for ever. */
    if (peek(plan.failures) >= 8 || cycle->route == ROUTE_UNKNOWN || cycle->unanswered > 8)
        atomic_store(&plan.served, most(peek(plan.served), cycle->ticket));
    poke(plan.marking, false);
}

void schedule_marked(Cycle *cycle, bool has_verdict) {
    bool global = cycle->scope == SCOPE_GLOBAL;
    size_t marked = cycle->at_end.bytes - cycle->at_start.bytes;
    cycle->late_bytes = excess(net_bytes(), peek(plan.net_at_start));
    schedule_wants_background();
    plan.held_at_verdict = excess(
        heap_used_bytes(), has_verdict && cycle->route != ROUTE_SNAPSHOT ? 0 : cycle->late_bytes);
    poke(plan.promoted, global ? 0 : peek(plan.promoted) + marked);
    poke(plan.since_global, global ? 0 : peek(plan.since_global) + 1);
    poke(plan.net_at_end, net_bytes());
    poke(plan.allocated_at_end, peek(plan.allocated));
    poke(plan.ended_ns, now_ns());
    poke(plan.failures, 0);
    poke(plan.can_follow_up, cycle->route == ROUTE_TRACKING);
    /* Suspects that a follow-up finds are few, and can wait for the next cycle. */
    poke(plan.wants_follow_up, global && !cycle->follow_up);
    /* Poisoning or keeping objects one by one can be slower than allocating them. */
    bool slow = cycle->route != ROUTE_TRACKING || settings.mode != MODE_COLLECT || settings.stress;
    poke(plan.sweep_ceiling, slow ? heap_used_bytes() + snapshot_room() : SIZE_MAX);
    poke(plan.deleting, true);
    poke(plan.deleting_globally, global);
    poke(plan.marking, false);
}

static void plan_after_global(const Cycle *cycle, size_t marked, size_t garbage) {
    size_t held = clamp(excess(plan.held_at_verdict, garbage), marked, SIZE_MAX);
    poke(plan.live, marked);
    if (!cycle->arms_late)
        plan.late_armings = pacer_late_armings(cycle->watched_pages, cycle->most_faults);
    adopt_plan((Findings){
        .live = marked,
        .held = held,
        .garbage = garbage,
        .allocated = cycle->late_bytes,
        .floating = excess(cycle->late_bytes + cycle->candidates_left, garbage),
        .marker_is_free = background_has_cpu() && delete_suspect_bytes() <= garbage / 4,
        .garbage_lingers = cycle->route != ROUTE_TRACKING && delete_suspect_bytes() > garbage / 4});
    poke(plan.allocated_at_global, peek(plan.allocated));
    poke(plan.global_ended_ns, now_ns());
    poke(plan.global_cost_ns,
         cycle->route == ROUTE_SNAPSHOT ? now_ns() - cycle->started_ns : cycle->worked_ns);
    if (peek(plan.idle_cycles) && !cycle->follow_up)
        tally(plan.idle_cycles, 1);
    poke(shared->collect_served, cycle->tool_ticket);
    /* A program that loses next to nothing would pay for private-scope cycles in vain. */
    plan.found_garbage = garbage >= marked / 64;
    if (!plan.found_garbage && !settings.stress)
        set_nursery(0);
    /* With no suspects there is no follow-up to try private-scope cycles out. */
    bool may_try = !peek(plan.nursery) && !delete_suspect_bytes() && garbage > marked / 8 &&
                   cycle->convergence.pressure != PRESSURE_MOST;
    /* While they fail, at the first chance, the third, the ninth and so on. */
    bool tries = may_try && ++plan.trial_chances >= plan.next_trial;
    poke(plan.wants_trial, tries);
    if (tries)
        plan.next_trial = least(3 * plan.trial_chances, plan.trial_chances + 64);
}

bool schedule_deleted(const Cycle *cycle, const Deletion *deletion) {
    size_t marked = cycle->at_end.bytes - cycle->at_start.bytes;
    if (cycle->scope == SCOPE_GLOBAL) {
        plan_after_global(cycle, marked, deletion->bytes + deletion->suspect_bytes);
    } else if (cycle->trigger != TRIGGER_STRESS) {
        size_t rescanned = cycle->at_end.rescanned_bytes - cycle->at_start.rescanned_bytes;
        set_nursery(
            pacer_nursery(peek(plan.nursery),
                          (Yield){.young = cycle->young_bytes + cycle->late_bytes,
                                  .survived = marked,
                                  .work = marked + rescanned / 4 + cycle->armed_pages * PAGE_BYTES +
                                          peek(plan.live) / 128,
                                  .live = peek(plan.live),
                                  .lingers = deletion->suspect_bytes > 0,
                                  .follow_up = cycle->follow_up}));
        if (peek(plan.nursery) && !cycle->follow_up)
            plan.trial_chances = plan.next_trial = 0;
    }
    size_t nursery = cycle->route == ROUTE_TRACKING ? peek(plan.nursery) : 0;
    size_t roomy = least(peek(plan.goal) + nursery / 4, peek(plan.ceiling) / 2);
    spans_leave_gaps_until(nursery ? roomy : 0);
    poke(plan.deleting, false);
    poke(plan.deleting_globally, false);
    atomic_store(&plan.served, most(peek(plan.served), cycle->ticket));
    return peek(plan.nursery) || settings.stress || peek(plan.wants_trial) ||
           (peek(plan.wants_follow_up) && deletion->suspect_bytes);
}
