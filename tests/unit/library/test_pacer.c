/* The pacer's properties, whatever its constants, and a simulated program under it. */
#include "libisogc/collect/pacer.h"

#include "tests/unit/library/support.h"

/* As likely in one doubling as in another. */
static size_t any_size(void) {
    return below((size_t)2 << below(38));
}

static void a_plan_starts_before_its_goal_and_respects_the_ceiling(void **unused) {
    for (int round = 0; round < 20000; round++) {
        size_t live = any_size(), held = live + any_size(), room = any_size();
        Findings findings = {.live = live,
                             .unscanned = below(live + 1),
                             .held = held,
                             .garbage = any_size(),
                             .allocated = any_size(),
                             .ceiling = below(2) ? SIZE_MAX : held + room,
                             .floating = any_size(),
                             .garbage_lingers = below(2),
                             .has_nursery = below(2),
                             .alone = below(2),
                             .marker_is_free = below(2)};
        Plan plan = pacer_plan(findings);
        assert_in_range(plan.trigger, held + 1, plan.goal - 1);
        assert_true(plan.goal <= most(findings.ceiling, held + MIB));
        assert_true(plan.goal - held <= most(live, 2 * LEAST_SOLE_HEADROOM));
        findings.marker_is_free = false;
        plan = pacer_plan(findings);
        findings.allocated *= 2;
        assert_true(pacer_plan(findings).trigger <= plan.trigger);
    }
}

static void more_marking_or_less_allocation_never_puts_a_cycle_behind(void **unused) {
    for (int round = 0; round < 20000; round++) {
        size_t marked = any_size(), expected = any_size(), allocated = any_size();
        size_t runway = any_size() + 1;
        assert_false(pacer_behind(marked, expected, 0, runway));
        assert_true(pacer_behind(marked, expected, runway, runway));
        if (!pacer_behind(marked, expected, allocated, runway)) {
            assert_false(pacer_behind(marked + any_size(), expected, allocated, runway));
            assert_false(pacer_behind(marked, expected, allocated / 2, runway));
        }
    }
}

typedef struct {
    size_t peak, allocated, marked;
} Outcome;

/* The program allocates garbage, and a spare processor marks `share` bytes for each of them. When
 * the pacer says so, the program stops allocating and marks. */
static Outcome simulate(size_t live, double share, size_t ceiling) {
    const size_t step = live / 1000;
    Outcome outcome = {0};
    Plan plan = pacer_plan((Findings){.live = live, .held = live, .ceiling = ceiling});
    for (int cycle = 0; cycle < 20; cycle++) {
        size_t marked = 0, allocated = 0, runway = plan.goal - plan.trigger;
        while (marked < live) {
            bool assists = pacer_behind(marked, live, allocated, runway);
            marked += assists ? step : (size_t)(share * (double)step);
            allocated += assists ? 0 : step;
        }
        size_t used = plan.trigger + allocated;
        assert_true(used <= plan.goal + step);
        outcome.peak = most(outcome.peak, used);
        outcome.allocated += used - live;
        outcome.marked += live;
        plan = pacer_plan((Findings){.live = live,
                                     .held = live,
                                     .garbage = used - live,
                                     .allocated = allocated,
                                     .ceiling = ceiling});
    }
    return outcome;
}

static void the_heap_stays_bounded_and_marking_amortised_however_slow_the_marker(void **unused) {
    static const double shares[] = {0, 0.1, 1, 20};
    for (size_t live = 32 * MIB; live <= 32 * GIB; live *= 4) {
        for (size_t i = 0; i < COUNT_OF(shares); i++) {
            Outcome outcome = simulate(live, shares[i], SIZE_MAX);
            assert_true(outcome.peak <= 3 * live);
            assert_true(outcome.marked <= 5 * outcome.allocated);
            assert_true(simulate(live, shares[i], live + live / 8).peak <= live + live / 8);
        }
    }
}

static void setbacks_press_harder_first_and_raise_the_budget_without_limit_last(void **unused) {
    Convergence now = {.budget_ns = 50 * MICROSECOND};
    for (int setback = 0; setback < 500 && now.budget_ns < SECOND; setback++) {
        Convergence next = pacer_setback(now, true);
        assert_true(next.pressure >= most(now.pressure, PRESSURE_HALF));
        assert_true(next.budget_ns == now.budget_ns ||
                    (next.budget_ns > now.budget_ns && now.pressure == PRESSURE_MOST));
        assert_true(pacer_dirty_limit(next.budget_ns, 500) >=
                    pacer_dirty_limit(now.budget_ns, 500));
        now = next;
    }
    assert_true(now.budget_ns >= SECOND);
    assert_true(pacer_dirty_limit(now.budget_ns, 500) * 500 <= 2 * now.budget_ns);
    assert_true(pacer_dirty_limit(0, SECOND) > 0 && pacer_dirty_limit(SECOND, 0) > 0);
}

static void a_round_that_does_not_shrink_is_never_progress_and_threads_always_rest(void **unused) {
    for (Pressure pressure = PRESSURE_NONE; pressure <= PRESSURE_MOST; pressure++) {
        size_t pages = 100 + any_size();
        assert_false(pacer_round_shrank(pages, pages, pressure));
        assert_true(pacer_round_shrank(pages / 10, pages, pressure));
        assert_in_range(pacer_rest_ns(MILLISECOND / 4, PRESSURE_MOST), 1,
                        pacer_rest_ns(MILLISECOND / 4, pressure));
        assert_true(pacer_rest_ns(60 * SECOND, pressure) < SECOND);
    }
}

static uint64_t percent_lost(Loss loss) {
    Losses losses = {0};
    uint64_t lost = 0;
    for (uint64_t now = SECOND; now < 2 * SECOND; lost += loss.lost_ns) {
        loss.lost_ns = 1 + below(MILLISECOND / 2);
        now = pacer_rest_until(&losses, now + loss.lost_ns, loss);
    }
    return lost / (SECOND / 100);
}

static void a_thread_that_waits_while_overdrawn_keeps_about_half_its_time(void **unused) {
    assert_in_range(percent_lost((Loss){.ending = true}), 20, 55);
    assert_in_range(percent_lost((Loss){.lag = LAG_BEHIND}), 20, 50);
    assert_in_range(percent_lost((Loss){.lag = LAG_PRESSING}), 60, 70);
    assert_in_range(percent_lost((Loss){.lag = LAG_FAR}), 80, 90);
}

static void a_larger_heap_never_lags_less_and_at_last_runs_away(void **unused) {
    for (int round = 0; round < 20000; round++) {
        Standing standing = {.behind = below(2),
                             .chasing = below(2),
                             .alone = below(2),
                             .over = any_size(),
                             .slack = any_size()};
        Lag lag = pacer_lag(standing);
        assert_true(lag >= LAG_FAR || !standing.chasing || standing.alone);
        standing.over += any_size();
        assert_true(pacer_lag(standing) >= lag);
        standing.over = 2 * standing.slack + 1;
        assert_int_equal(pacer_lag(standing), LAG_RUNAWAY);
    }
}

static size_t nursery_after_cycles(size_t live, size_t survive_percent) {
    size_t nursery = LEAST_NURSERY;
    for (int cycle = 0; cycle < 100 && nursery; cycle++) {
        size_t survived = nursery / 100 * survive_percent;
        nursery =
            pacer_nursery(nursery, (Yield){.young = nursery, .survived = survived, .live = live});
    }
    return nursery;
}

static void private_cycles_go_on_only_where_objects_die_young(void **unused) {
    for (size_t live = MIB; live <= 64 * GIB; live *= 8) {
        assert_in_range(nursery_after_cycles(live, 2), LEAST_NURSERY, 4 * LEAST_NURSERY + live / 2);
        assert_int_equal(nursery_after_cycles(live, 98), 0);
        assert_true(pacer_nursery(0, (Yield){.young = 8 * MIB, .live = live, .follow_up = true}));
    }
}

static void timed_cycles_are_cheap_and_grow_rarer_in_an_idle_program(void **unused) {
    for (uint64_t cost = MILLISECOND; cost <= 10 * SECOND; cost *= 10) {
        assert_in_range(pacer_timer_ns(cost, true, 0), 10 * cost, pacer_timer_ns(cost, false, 0));
        for (unsigned idle = 1; idle < 100; idle++)
            assert_in_range(pacer_timer_ns(cost, false, idle), cost,
                            pacer_timer_ns(cost, false, idle + 1));
    }
    assert_true(pacer_timer_ns(MILLISECOND, true, 0) <= 5 * SECOND);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_plan_starts_before_its_goal_and_respects_the_ceiling),
        TEST(more_marking_or_less_allocation_never_puts_a_cycle_behind),
        TEST(the_heap_stays_bounded_and_marking_amortised_however_slow_the_marker),
        TEST(setbacks_press_harder_first_and_raise_the_budget_without_limit_last),
        TEST(a_round_that_does_not_shrink_is_never_progress_and_threads_always_rest),
        TEST(a_thread_that_waits_while_overdrawn_keeps_about_half_its_time),
        TEST(a_larger_heap_never_lags_less_and_at_last_runs_away),
        TEST(private_cycles_go_on_only_where_objects_die_young),
        TEST(timed_cycles_are_cheap_and_grow_rarer_in_an_idle_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
