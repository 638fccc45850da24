/* The collector's policy, as pure functions of numbers. */
#include "libisogc/collect/pacer.h"

/* Headroom, in percent of the live data, trades memory for marking: at 55, each byte reclaimed
 * costs 1.8 bytes marked. A program that loses nothing is only growing, and gets more. So does one
 * that allocates fast beside a marker with its own processor, which then seldom needs help, or
 * on the only processor, where the fewest cycles are the only way to save time. */
enum { HEADROOM_PERCENT = 55, GROWING_HEADROOM_PERCENT = 68, RACING_HEADROOM_PERCENT = 100 };

bool pacer_found_garbage(size_t garbage, size_t live) {
    return garbage >= live / 64;
}

static size_t choose_headroom(Findings findings) {
    if (!pacer_found_garbage(findings.garbage, findings.live))
        return most(findings.live / 100 * GROWING_HEADROOM_PERCENT, LEAST_HEADROOM);
    /* Much of what was allocated and marked within the cycle is dead already. */
    size_t live = findings.live - least(findings.floating, findings.live / 2);
    size_t headroom = live / 100 * HEADROOM_PERCENT;
    /* What holds no pointers is cheap to mark, so earns no more. */
    size_t scanned = excess(live, findings.unscanned);
    if (findings.marker_is_free || findings.one_cpu)
        headroom = clamp(4 * findings.allocated, headroom,
                         headroom + scanned / 100 * (RACING_HEADROOM_PERCENT - HEADROOM_PERCENT));
    if (findings.garbage_lingers)
        headroom = headroom / 3 * 2;
    /* Where each cycle is taken out of the program's time, a small heap buys fewer of them. */
    size_t lowest = findings.has_nursery ? LEAST_HEADROOM : LEAST_SOLE_HEADROOM;
    return most(headroom, findings.alone ? 2 * lowest : lowest);
}

Plan pacer_plan(Findings findings) {
    size_t headroom = choose_headroom(findings);
    /* Near the ceiling, cycles come closer together. Half of what is left allows for the garbage
     * that waits for its second verdict. */
    headroom = least(headroom, most(excess(findings.ceiling, findings.held) / 2, MIB / 2));
    size_t runway =
        clamp(findings.allocated + findings.allocated / 4, headroom / 8, headroom / 5 * 3);
    return (Plan){findings.held + headroom - runway, findings.held + headroom};
}

bool pacer_behind(size_t marked, size_t expected, size_t allocated, size_t runway) {
    /* The first eighth of the runway is free, for the work that comes before marking. */
    double due = (double)excess(allocated, runway / 8) / (double)most(runway - runway / 8, 1);
    return due >= 1 || (double)marked < due * (double)expected;
}

Lag pacer_lag(Standing standing) {
    size_t over = standing.over, slack = standing.slack;
    if (standing.alone)
        return over > standing.over_at_start + slack / 3 ? LAG_RUNAWAY
               : over                                    ? LAG_FAR
               : standing.behind                         ? LAG_PRESSING
                                                         : LAG_NONE;
    return over > slack + slack / 8 ? LAG_RUNAWAY
           : standing.chasing       ? LAG_FAR
           : over > slack           ? LAG_PRESSING
           : standing.behind        ? LAG_BEHIND
                                    : LAG_NONE;
}

size_t pacer_dirty_limit(uint64_t budget_ns, uint64_t ns_per_page) {
    return most(budget_ns / most(ns_per_page, 50), 16);
}

unsigned pacer_late_armings(size_t pages, size_t faults) {
    /* A fault costs the program about what three rescans cost the collector. */
    return faults > pages / 3 ? 7 : 0;
}

size_t pacer_object_limit(uint64_t budget_ns) {
    enum { NS_PER_OBJECT = 10 };
    return budget_ns / NS_PER_OBJECT;
}

/* Pressure rises early, since a round that does not shrink is wasted. The budget rises late, since
 * it is the promise. */
enum { SETBACKS_FOR_MOST = 18, SETBACKS_FOR_BUDGET = 96, DIRTYING_SETBACKS = 6 };

Convergence pacer_setback(Convergence convergence, bool from_dirtying) {
    /* Chasing new objects usually ends by itself, when the program finishes what it is building. */
    convergence.setbacks += from_dirtying ? DIRTYING_SETBACKS : 1;
    convergence.pressure = convergence.setbacks < SETBACKS_FOR_MOST ? PRESSURE_HALF : PRESSURE_MOST;
    if (convergence.setbacks >= SETBACKS_FOR_BUDGET)
        convergence.budget_ns += convergence.budget_ns / 4;
    return convergence;
}

bool pacer_round_shrank(size_t pages, size_t previous_pages, Pressure pressure) {
    /* The more pressure there is to add, the less patience with slow progress. */
    return pages < previous_pages - (previous_pages >> (1 + pressure));
}

uint64_t pacer_rest_ns(uint64_t lost_ns, Pressure pressure) {
    /* Time lost to the scheduler is not the collector's to repay. Under half pressure some of the
     * half is saved for bursts. */
    lost_ns = least(lost_ns, 2 * MILLISECOND);
    return pressure == PRESSURE_MOST ? lost_ns / 2 : lost_ns + lost_ns / 8 * (1 + 2 * pressure);
}

static void note_loss(Losses *losses, uint64_t now, uint64_t lost_ns) {
    uint64_t ms = now / MILLISECOND;
    for (uint64_t old = most(losses->newest_ms, excess(ms, LOSS_BINS)); old < ms;)
        losses->lost_ns[++old % LOSS_BINS] = 0;
    losses->newest_ms = ms;
    losses->lost_ns[ms % LOSS_BINS] += (uint32_t)least(lost_ns, MILLISECOND);
}

/* How long until the thread has again had half of the last ten milliseconds to itself. */
static uint64_t overdrawn_ns(const Losses *losses) {
    uint64_t recent = 0, wait_ms = 0;
    for (size_t i = 0; i < LOSS_BINS; i++)
        recent += losses->lost_ns[i];
    while (recent > 4600 * MICROSECOND)
        recent -= losses->lost_ns[(losses->newest_ms + ++wait_ms) % LOSS_BINS];
    return wait_ms * MILLISECOND;
}

uint64_t pacer_rest_until(Losses *losses, uint64_t now, Loss loss) {
    /* Writing to armed pages is a loss too, as far as it counts. */
    note_loss(losses, now,
              loss.lost_ns +
                  least(loss.faults * MICROSECOND, least(loss.ran_ns, 2 * MILLISECOND) / 4));
    uint64_t overdrawn = overdrawn_ns(losses);
    Pressure pressure = loss.lag >= LAG_PRESSING ? PRESSURE_MOST : loss.pressure;
    /* Markers that only keep level with a program chase its new objects for ever. So near a verdict
     * the thread is held back hard, for as long as it has time to its credit. */
    uint64_t until =
        loss.lag >= LAG_FAR || (loss.ending && !overdrawn)
            ? now + least(loss.lost_ns, MILLISECOND) / 6
            : now + least(loss.rest_left_ns, MILLISECOND) + pacer_rest_ns(loss.lost_ns, pressure);
    return pressure == PRESSURE_MOST ? until : most(until, now - now % MILLISECOND + overdrawn);
}

/* In bytes of marking that would take as long. A page is armed, and then faults or is disarmed. The
 * last term is the scan of the page tables. */
static size_t work_of(Yield yield) {
    return yield.survived + yield.rescanned / 4 + yield.armed_pages * 4 * KIB + yield.live / 128;
}

/* What global cycles would take for the same garbage, less what its survivors will cost them
 * anyway.
 */
static size_t work_without_nursery(Yield yield) {
    size_t headroom = most(yield.live / 100 * HEADROOM_PERCENT, LEAST_SOLE_HEADROOM);
    size_t percent = most(yield.live * 130 / headroom, 50),
           died = excess(yield.young, yield.survived);
    return died / 100 * percent * (died * 100 / most(yield.young, 1)) / 100;
}

size_t pacer_nursery(size_t nursery, Yield yield) {
    /* The page-table scan grows with the heap, so the nursery must too. At its largest it takes the
     * room that the next global cycle will need anyway. */
    size_t smallest = most(LEAST_NURSERY, yield.live / 32);
    size_t largest = most(2 * smallest, yield.live / 3) / (yield.lingers ? 2 : 1);
    size_t died = excess(yield.young, yield.survived);
    if (yield.follow_up && !nursery)
        return died > yield.survived * 2 ? largest : 0;
    if (yield.follow_up)
        return nursery;
    size_t work = work_of(yield);
    /* A larger nursery may give objects the time to die, unless few do even in this one. */
    bool hopeless = nursery >= largest || (nursery > smallest && yield.survived > 2 * died);
    if (work > work_without_nursery(yield))
        return hopeless ? 0 : least(nursery * 2, largest);
    if (work > died / 32)
        return clamp(nursery + nursery / 2, smallest, largest);
    return clamp(nursery - nursery / 16, smallest, largest);
}

uint64_t pacer_timer_ns(uint64_t cycle_cost_ns, bool watched, unsigned idle_cycles) {
    /* Timed cycles take at most a hundredth of a core, or a little more while someone looks. The
     * first ones after the program goes idle come sooner, to give back what it dropped. */
    if (idle_cycles)
        return most(SECOND, cycle_cost_ns * 4) << least(idle_cycles - 1, 10);
    return watched ? most(2 * SECOND, cycle_cost_ns * 50) : most(30 * SECOND, cycle_cost_ns * 100);
}
