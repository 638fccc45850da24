/* Keeping the plan up to date. */
#include "libisogc/collect/plan.h"

#include "libisogc/collect/background.h"
#include "libisogc/collect/settings.h"
#include "libisogc/collect/world.h"
#include "libisogc/heap/blocks.h"
#include "libisogc/os/limits.h"
#include "libisogc/telemetry/telemetry.h"

#define BACKGROUND_BYTES (16 * MIB)

Outlook plan;

/* The running cycle, which the driver writes and any thread reads. */
static struct {
    _Atomic bool global;
    _Atomic size_t net_at_start, marked_at_start, over_at_start;
    _Atomic size_t expected, most_expected; /* to be marked */
    _Atomic size_t runway;                  /* to be allocated meanwhile */
    _Atomic size_t slack;                   /* see Standing */
    _Atomic size_t most_credible;           /* to be marked, or else it is chasing */
    _Atomic size_t chase_ceiling;           /* past this, it is taken to be chasing again */
    _Atomic size_t sweep_ceiling;           /* past this, allocation is outrunning the sweep */
} running;

/* The driver's memory of earlier cycles. */
static struct {
    size_t held_at_verdict;
    uint64_t trial_chances, next_trial; /* since private-scope cycles last paid */
    unsigned late_armings;              /* how many more global cycles arm late */
    unsigned failures;                  /* in a row */
    uint64_t next_ceiling_ns;
    /* Of the last global cycle. */
    bool found_garbage, pressed_hardest;
    bool chased; /* much of what it marked was made while it ran */
} past;

/* All that has been allocated and not freed by the program. Collecting does not lower it. */
static size_t net_bytes(void) {
    return heap_used_bytes() + delete_total_bytes();
}

size_t plan_young_bytes(void) {
    size_t net = net_bytes();
    if (net < peek(plan.net_at_end))
        poke(plan.net_at_end, net);
    return excess(net, peek(plan.net_at_end));
}

size_t plan_old_bytes(size_t incoming) {
    size_t passing = delete_suspect_bytes() + least(plan_young_bytes(), 2 * peek(plan.nursery));
    return excess(heap_used_bytes() + incoming, passing);
}

static bool no_cpu_is_spare(void) {
    return background_exists() ? background_gives_way() : threads_alive() > world_cpus();
}

static void adopt(Findings findings) {
    findings.ceiling = peek(plan.ceiling);
    findings.has_nursery = peek(plan.nursery);
    Plan next = pacer_plan(findings);
    size_t lift = excess(least(peek(plan.least_heap), findings.ceiling), next.goal);
    next = (Plan){next.trigger + lift - lift / 8, next.goal + lift};
    poke(plan.trigger, next.trigger);
    poke(plan.goal, next.goal);
    poke(plan.headroom, next.goal - findings.held);
}

void plan_init(void) {
    poke(plan.ceiling, settings.max_heap - settings.max_heap / 8);
    poke(plan.nursery, LEAST_NURSERY);
    poke(plan.ended_ns, now_ns());
    poke(plan.global_ended_ns, now_ns());
    adopt((Findings){0});
}

void plan_set_bounds(size_t least_heap, size_t max_heap) {
    settings.max_heap = max_heap;
    blocks_set_limit(max_heap);
    poke(plan.ceiling, max_heap - max_heap / 8);
    poke(plan.least_heap, least_heap);
    size_t live = peek(plan.live);
    adopt((Findings){.live = live, .held = live});
}

void plan_after_fork(void) {
    poke(plan.global_ended_ns, now_ns());
    poke(plan.can_follow_up, false);
    poke(plan.wants_follow_up, false);
    /* A child that soon execs or exits should not mark its parent's heap first. */
    poke(plan.wants_background, false);
    poke(plan.net_at_end, net_bytes());
    poke(plan.allocated_at_end, peek(plan.allocated));
    poke(plan.trigger, most(peek(plan.trigger), plan_old_bytes(0) + peek(plan.headroom) / 4));
}

static bool marking_is_behind(size_t marked) {
    size_t expected =
        marked > peek(running.expected) ? peek(running.most_expected) : peek(running.expected);
    size_t allocated = excess(net_bytes(), peek(running.net_at_start));
    return settings.stress || pacer_behind(marked, expected, allocated, peek(running.runway));
}

/* `growth` is live data that the plan did not know of, which is no runaway. */
static Standing standing(size_t used, size_t growth, bool behind) {
    bool alone = no_cpu_is_spare();
    growth /= alone ? 2 : 1;
    return (Standing){.behind = behind,
                      .alone = alone,
                      .over = excess(used, peek(plan.goal) + growth),
                      .over_at_start = peek(running.over_at_start),
                      .slack = peek(running.slack) + growth};
}

static Lag lag_of_sweep(size_t incoming) {
    if (heap_used_bytes() > peek(running.sweep_ceiling) || incoming > peek(plan.headroom) / 4)
        return LAG_RUNAWAY;
    Standing now = standing(heap_used_bytes() + incoming, 0, true);
    if (now.alone)
        return pacer_lag(now);
    return background_has_cpu() && !now.over ? LAG_NONE : LAG_BEHIND;
}

Lag plan_lag(size_t incoming) {
    if (peek(plan.deleting))
        return lag_of_sweep(incoming);
    size_t used = heap_used_bytes() + incoming;
    if (used > peek(plan.ceiling))
        return LAG_RUNAWAY;
    if (!peek(plan.marking))
        return LAG_NONE;
    size_t marked = mark_totals().bytes - peek(running.marked_at_start);
    size_t growth = excess(marked, peek(running.global) ? peek(plan.live) : 0);
    Standing now = standing(used, growth, marking_is_behind(marked));
    now.chasing = marked > peek(running.most_credible) || used > peek(running.chase_ceiling);
    return pacer_lag(now);
}

bool plan_wants_background(void) {
    if (!peek(plan.wants_background) && peek(plan.marking) &&
        mark_totals().bytes - peek(running.marked_at_start) +
                (peek(running.global) ? 0 : peek(plan.live) + peek(plan.promoted)) >=
            BACKGROUND_BYTES)
        poke(plan.wants_background, true);
    return peek(plan.wants_background);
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

static size_t choose_runway(bool global) {
    if (!global)
        return most(background_has_cpu() ? peek(plan.nursery) : 0, MIB) / 4;
    size_t shortest = most(peek(plan.headroom), heap_used_bytes() / 2) / 4;
    return most(excess(peek(plan.goal), plan_old_bytes(0)), shortest);
}

/* How much a cycle can mark and still be believed to be finding live data. */
static size_t most_credible(const Cycle *cycle) {
    size_t used = heap_used_bytes(), live = peek(plan.live);
    if (!past.found_garbage)
        return 2 * used + 4 * LEAST_HEADROOM;
    return live + (cycle->scope == SCOPE_GLOBAL ? live : cycle->young_bytes);
}

void plan_started(Cycle *cycle) {
    bool global = cycle->scope == SCOPE_GLOBAL;
    cycle->young_bytes = plan_young_bytes();
    cycle->arms_late = global && past.late_armings;
    cycle->hurries = past.pressed_hardest && past.late_armings;
    past.late_armings -= cycle->arms_late;
    size_t used = heap_used_bytes(), live = peek(plan.live) + peek(plan.promoted);
    poke(running.net_at_start, net_bytes());
    poke(running.marked_at_start, cycle->at_start.bytes);
    poke(running.expected, global ? least(used, live + live / 8) : cycle->young_bytes);
    poke(running.most_expected, global ? used : 2 * cycle->young_bytes);
    poke(running.runway, choose_runway(global));
    size_t room = least(used / 3, cycle->route == ROUTE_SNAPSHOT ? snapshot_room() : SIZE_MAX);
    /* The first cycle starts well past the goal, and so may one that a huge allocation triggers. */
    poke(running.slack,
         most(peek(plan.headroom) + peek(plan.nursery),
              excess(used, peek(plan.goal)) + (cycle->follow_up ? peek(plan.headroom) / 6 : room)));
    poke(running.over_at_start, past.found_garbage ? 0 : excess(used, peek(plan.goal)));
    poke(running.most_credible, most_credible(cycle));
    poke(running.chase_ceiling, past.chased ? peek(plan.goal) + peek(plan.headroom) / 4 : SIZE_MAX);
    poke(plan.wants_trial, false);
    poke(running.global, global);
    poke(plan.marking, true);
    /* That opens files, which our own thread must not: see descriptors.h. */
    if (cycle->trigger != TRIGGER_EXIT && cycle->started_ns >= past.next_ceiling_ns &&
        !local.thread->is_collector) {
        past.next_ceiling_ns = cycle->started_ns + SECOND;
        find_ceiling();
    }
}

bool plan_is_futile(const Cycle *cycle) {
    size_t marked = mark_totals().bytes - cycle->at_start.bytes;
    size_t allocated = cycle->young_bytes + excess(net_bytes(), peek(running.net_at_start));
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

bool plan_abandoned(const Cycle *cycle, bool failed) {
    poke(plan.can_follow_up, false);
    poke(plan.wants_follow_up, false);
    if (failed) {
        unsigned failures = past.failures++;
        poke(plan.retry_ns, failures < 4 ? 0 : now_ns() + (MILLISECOND << least(failures + 2, 15)));
    } else if (cycle->scope == SCOPE_PRIVATE) {
        set_nursery(0);
    }
    poke(plan.marking, false);
    return past.failures >= 8 || cycle->route == ROUTE_UNKNOWN || cycle->unanswered > 8;
}

void plan_marked(Cycle *cycle, bool has_verdict) {
    bool global = cycle->scope == SCOPE_GLOBAL;
    size_t marked = cycle->at_end.bytes - cycle->at_start.bytes;
    cycle->late_bytes = excess(net_bytes(), peek(running.net_at_start));
    plan_wants_background();
    past.held_at_verdict = excess(
        heap_used_bytes(), has_verdict && cycle->route != ROUTE_SNAPSHOT ? 0 : cycle->late_bytes);
    poke(plan.promoted, global ? 0 : peek(plan.promoted) + marked);
    poke(plan.since_global, global ? 0 : peek(plan.since_global) + 1);
    poke(plan.net_at_end, net_bytes());
    poke(plan.allocated_at_end, peek(plan.allocated));
    poke(plan.ended_ns, now_ns());
    past.failures = 0;
    poke(plan.can_follow_up, cycle->route == ROUTE_TRACKING);
    /* Suspects that a follow-up finds are few, and can wait for the next cycle. */
    poke(plan.wants_follow_up, global && !cycle->follow_up);
    /* Poisoning or keeping objects one by one can be slower than allocating them. */
    bool slow = cycle->route != ROUTE_TRACKING || settings.mode != MODE_COLLECT || settings.stress;
    poke(running.sweep_ceiling, slow ? heap_used_bytes() + snapshot_room() : SIZE_MAX);
    poke(plan.deleting, true);
    poke(plan.deleting_globally, global);
    poke(plan.marking, false);
}

static void learn_from_global(const Cycle *cycle, size_t marked, size_t garbage) {
    size_t held = clamp(excess(past.held_at_verdict, garbage), marked, SIZE_MAX);
    size_t floating = excess(cycle->late_bytes + cycle->candidates_left, garbage);
    poke(plan.live, marked);
    past.pressed_hardest = cycle->convergence.pressure == PRESSURE_MOST;
    poke(plan.grew, cycle->trigger == TRIGGER_GROWTH);
    if (!cycle->arms_late)
        past.late_armings = pacer_late_armings(cycle->watched_pages, cycle->most_faults);
    adopt((Findings){
        .live = marked,
        .unscanned = cycle->at_end.unscanned_bytes - cycle->at_start.unscanned_bytes,
        .held = held,
        .garbage = garbage,
        .allocated = cycle->late_bytes,
        .floating = floating,
        .alone = no_cpu_is_spare(),
        .one_cpu = world_cpus() == 1,
        .marker_is_free = background_has_cpu() && delete_suspect_bytes() <= garbage / 4,
        .garbage_lingers = cycle->route != ROUTE_TRACKING && delete_suspect_bytes() > garbage / 4});
    poke(plan.allocated_at_global, peek(plan.allocated));
    poke(plan.global_ended_ns, now_ns());
    poke(plan.global_cost_ns,
         cycle->route == ROUTE_SNAPSHOT ? now_ns() - cycle->started_ns : cycle->worked_ns);
    if (peek(plan.idle_cycles) && !cycle->follow_up)
        tally(plan.idle_cycles, 1);
    /* A program that loses next to nothing would pay for private-scope cycles in vain. */
    past.found_garbage = pacer_found_garbage(garbage, marked);
    /* If few old objects had died, the program was growing. */
    past.chased = floating > marked / 3 && pacer_found_garbage(cycle->candidates_left, marked);
    if (!past.found_garbage && !settings.stress)
        set_nursery(0);
    /* With no suspects there is no follow-up to try private-scope cycles out. */
    bool may_try = !peek(plan.nursery) && !delete_suspect_bytes() && garbage > marked / 8 &&
                   !past.chased && cycle->convergence.pressure != PRESSURE_MOST;
    /* While they fail, at the first chance, the third, the ninth and so on. */
    bool tries = may_try && ++past.trial_chances >= past.next_trial;
    poke(plan.wants_trial, tries);
    if (tries)
        past.next_trial = least(3 * past.trial_chances, past.trial_chances + 64);
}

static void learn_from_private(const Cycle *cycle, size_t marked, size_t suspect_bytes) {
    Yield yield = {.young = cycle->young_bytes + cycle->late_bytes,
                   .survived = marked,
                   .rescanned = cycle->at_end.rescanned_bytes - cycle->at_start.rescanned_bytes,
                   .armed_pages = cycle->armed_pages,
                   .live = peek(plan.live),
                   .lingers = suspect_bytes > 0,
                   .follow_up = cycle->follow_up};
    set_nursery(pacer_nursery(peek(plan.nursery), yield));
    if (peek(plan.nursery) && !cycle->follow_up)
        past.trial_chances = past.next_trial = 0;
}

bool plan_deleted(const Cycle *cycle, const Deletion *deletion) {
    size_t marked = cycle->at_end.bytes - cycle->at_start.bytes;
    if (cycle->scope == SCOPE_GLOBAL) {
        learn_from_global(cycle, marked, deletion->bytes + deletion->suspect_bytes);
    } else if (cycle->trigger != TRIGGER_STRESS) {
        learn_from_private(cycle, marked, deletion->suspect_bytes);
    }
    size_t nursery = cycle->route == ROUTE_TRACKING ? peek(plan.nursery) : 0;
    size_t roomy = least(peek(plan.goal) + nursery / 4, peek(plan.ceiling) / 2);
    spans_leave_gaps_until(nursery ? roomy : 0);
    poke(plan.deleting, false);
    poke(plan.deleting_globally, false);
    return peek(plan.nursery) || settings.stress || peek(plan.wants_trial) ||
           (peek(plan.wants_follow_up) && deletion->suspect_bytes);
}
