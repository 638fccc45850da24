/* Pauses: the final rescue and its budget, and the pauses of the other two routes. */
#include "libisogc/collect/pause.h"

#include "libisogc/collect/background.h"
#include "libisogc/collect/client.h"
#include "libisogc/collect/defragment.h"
#include "libisogc/collect/report.h"
#include "libisogc/collect/roots.h"
#include "libisogc/collect/settings.h"
#include "libisogc/collect/snapshot.h"
#include "libisogc/collect/stacks.h"
#include "libisogc/collect/world.h"
#include "libisogc/telemetry/telemetry.h"

/* The wait for threads grows by half each time, to about a fifth of a second at the last. */
enum { MOST_UNANSWERED = 18, UNANSWERED_AT_BUDGET = 2 };

/* A helper that has found no work for this long goes to sleep. */
#define HELPER_PATIENCE_NS (200 * MICROSECOND)

/* The driver's, but for the deadline. */
static struct {
    _Atomic uint64_t deadline_ns; /* 0 outside a pause */
    _Atomic bool welcomes_help;
    uint64_t earliest_ns;
    uint64_t page_ns; /* a running average of what one dirty page costs */
    uint64_t announced_budget_ns;
    bool was_light;
} pauses = {.page_ns = MICROSECOND};

uint64_t pause_deadline(void) {
    uint64_t deadline = peek(pauses.deadline_ns);
    return deadline ? deadline : NEVER;
}

bool pause_may_start(const Cycle *cycle) {
    return (cycle->route != ROUTE_TRACKING || queue_is_drained()) && now_ns() >= pauses.earliest_ns;
}

bool pause_expects_little(void) {
    return pauses.was_light;
}

size_t pause_dirty_limit(const Cycle *cycle) {
    /* With our thread there are two markers at least: it and a thread of the program's. */
    unsigned markers = background_exists() && world_cpus() > 1 ? 2 : 1;
    return pacer_dirty_limit(cycle->convergence.budget_ns * markers, pauses.page_ns);
}

void pause_learn_page_cost(const Cycle *cycle) {
    MarkTotals now = mark_totals();
    uint64_t pages = now.pages - cycle->at_round.pages;
    if (pages < 16)
        return;
    /* A marker that lost its processor would otherwise look like very slow pages. */
    uint64_t measured = least((now.page_ns - cycle->at_round.page_ns) / pages, 4 * pauses.page_ns);
    pauses.page_ns = (pauses.page_ns + measured + 1) / 2;
}

void pause_help(Marker *marker) {
    uint64_t patience = now_ns() + HELPER_PATIENCE_NS;
    for (uint64_t now; world_is_stopped() && (now = now_ns()) < patience;) {
        /* In stretches, since the deadline moves once the fixed costs are known. */
        uint64_t deadline = least(peek(pauses.deadline_ns), now + settings.pause_ns / 4);
        if (dirty_help_pause() ||
            (peek(pauses.welcomes_help) && now < deadline && mark_drain(marker, deadline)))
            patience = now_ns() + HELPER_PATIENCE_NS;
        else
            cpu_relax();
    }
}

/* Returns whether all the work got done. */
static bool mark_until(Marker *marker, uint64_t deadline_ns) {
    poke(pauses.deadline_ns, deadline_ns);
    uint64_t last_work = now_ns();
    for (uint64_t now = last_work; !queue_is_drained() || client_mark_more(marker);
         now = now_ns()) {
        if (now >= deadline_ns)
            return false;
        if (mark_drain(marker, deadline_ns))
            last_work = now_ns();
        else if (now - last_work > HELPER_PATIENCE_NS) /* A helper may be waiting for our CPU. */
            os_sleep(20 * MICROSECOND);
    }
    return true;
}

static uint64_t lap(uint64_t *since) {
    uint64_t start = *since;
    return (*since = now_ns()) - start;
}

/* Stopping and scanning cannot be cut short. Where they leave less than half the budget for
 * marking, the budget rises: the more they take, the less a retry is worth. Returns the time for
 * marking. */
static uint64_t fit_budget(const Cycle *cycle, struct pause_event *event, size_t fixed_pages) {
    uint64_t budget = cycle->convergence.budget_ns;
    uint64_t roots_ns = event->roots_ns + fixed_pages * pauses.page_ns;
    uint64_t fixed_ns = event->stop_ns + event->scan_ns + roots_ns;
    event->budget_ns = most(budget, fixed_ns + clamp(fixed_ns / 3, budget / 2, budget));
    GAUGE(budget_ns, event->budget_ns);
    if (event->budget_ns > most(pauses.announced_budget_ns, settings.pause_ns) * 3 / 2) {
        unsigned why = budget > fixed_ns                                 ? NOTICE_BUDGET_RETRIES
                       : event->stop_ns > most(event->scan_ns, roots_ns) ? NOTICE_BUDGET_THREADS
                       : event->scan_ns > roots_ns                       ? NOTICE_BUDGET_SCAN
                                                                         : NOTICE_BUDGET_ROOTS;
        EMIT(notice, .notice = why, .value = event->budget_ns);
        pauses.announced_budget_ns = event->budget_ns;
    }
    return event->budget_ns - event->stop_ns - event->scan_ns - event->roots_ns;
}

static PauseResult final_rescue(Cycle *cycle, Marker *marker, struct pause_event *event,
                                uint64_t *clock) {
    bool bounded = cycle->collector == COLLECTOR_BDR;
    size_t too_many = bounded ? 8 * pause_dirty_limit(cycle) : SIZE_MAX;
    cycle->at_round = mark_totals();
    stacks_inspect(marker);
    client_mark_stopped(marker);
    event->roots_ns = lap(clock);

    Pass roots = {.in_pause = true};
    while (roots_harvest_step(&roots))
        continue;
    size_t heap_pages = dirty_harvest_in_pause(too_many);
    event->scan_ns = lap(clock);
    event->dirty_pages = roots.pages + heap_pages;

    /* Each stack has a page or two that are never armed. */
    uint64_t marking_ns = fit_budget(cycle, event, roots.fixed_pages + 2 * registry.count);
    bool done = heap_pages <= too_many && mark_until(marker, bounded ? *clock + marking_ns : NEVER);
    event->mark_ns = lap(clock);
    pauses.was_light =
        done && event->mark_ns < marking_ns / 2 && cycle->armed_pages <= pause_dirty_limit(cycle);
    if (done)
        report_round(cycle, STAGE_FINAL, event->dirty_pages, roots.pages, pause_dirty_limit(cycle));
    return done ? PAUSE_GAVE_VERDICT : PAUSE_OVERRAN;
}

static PauseResult mark_everything(Marker *marker, struct pause_event *event, uint64_t *clock) {
    colours_start_cycle(true);
    poke(pauses.deadline_ns, NEVER);
    for (Pass pass = {0}; dirty_watch_step(&pass, false);)
        continue;
    stacks_inspect(marker);
    client_mark_stopped(marker);
    roots_queue_all();
    event->roots_ns = lap(clock);
    mark_until(marker, NEVER);
    event->mark_ns = lap(clock);
    return PAUSE_GAVE_VERDICT;
}

static PauseResult take_snapshot(Marker *marker, struct pause_event *event, uint64_t *clock) {
    colours_start_cycle(true);
    stacks_inspect(marker);
    roots_mark_uncaptured(marker);
    event->roots_ns = lap(clock);
    snapshot_take(marker);
    event->scan_ns = lap(clock);
    return PAUSE_TOOK_SNAPSHOT;
}

static PauseResult work_while_stopped(Cycle *cycle, Marker *marker, struct pause_event *event,
                                      uint64_t *clock) {
    PauseResult result = cycle->route == ROUTE_TRACKING ? final_rescue(cycle, marker, event, clock)
                         : cycle->route == ROUTE_STOP   ? mark_everything(marker, event, clock)
                                                        : take_snapshot(marker, event, clock);
    if (queue_error())
        return PAUSE_FAILED;
    /* The end of the budget is for the last batch, and for resuming. */
    uint64_t start = *clock - event->stop_ns - event->roots_ns - event->scan_ns - event->mark_ns;
    uint64_t deadline = start + event->budget_ns - settings.pause_ns / 8;
    if (result == PAUSE_GAVE_VERDICT && defragment_move(deadline)) {
        event->kind = PAUSE_KIND_MOVE;
        return PAUSE_MOVED;
    }
    if (result == PAUSE_GAVE_VERDICT)
        colours_verdict();
    if (result == PAUSE_GAVE_VERDICT && peek(client.tables))
        peek(client.tables)->verdict_is_in();
    if (result != PAUSE_OVERRAN)
        world_note_verdict();
    return result;
}

static uint64_t patience_ns(const Cycle *cycle) {
    uint64_t patience = settings.pause_ns;
    for (unsigned i = UNANSWERED_AT_BUDGET; i <= cycle->unanswered; i++)
        patience += patience / 2;
    /* Where the pause is long anyway, giving up early would save nothing. */
    return cycle->collector == COLLECTOR_BDR && cycle->route == ROUTE_TRACKING
               ? patience
               : most(patience, 10 * MILLISECOND);
}

PauseResult pause_run(Cycle *cycle, Marker *marker) {
    static const uint8_t kinds[] = {[ROUTE_TRACKING] = PAUSE_KIND_FINAL,
                                    [ROUTE_SNAPSHOT] = PAUSE_KIND_SNAPSHOT,
                                    [ROUTE_STOP] = PAUSE_KIND_FULL};
    struct pause_event event = {.cycle = cycle->number,
                                .scope = cycle->scope,
                                .kind = kinds[cycle->route],
                                .budget_ns = cycle->convergence.budget_ns};
    report_phase(PHASE_PAUSE, cycle);
    uint64_t start = now_ns(), clock = start;
    poke(pauses.welcomes_help, cycle->route != ROUTE_SNAPSHOT);
    poke(pauses.deadline_ns, start + cycle->convergence.budget_ns);
    Stop stop = world_stop(patience_ns(cycle));
    event.stop_ns = lap(&clock);
    PauseResult result = PAUSE_UNANSWERED;
    if (stop.error) {
        queue_fail(stop.error);
        result = PAUSE_FAILED;
    } else if (stop.complete && world_has_moved()) {
        result = work_while_stopped(cycle, marker, &event, &clock);
    } else if (++cycle->unanswered == MOST_UNANSWERED) {
        EMIT(notice, .notice = NOTICE_THREAD_SILENT, .value = (uint64_t)stop.last_tid);
        result = PAUSE_HOPELESS;
    }
    poke(pauses.deadline_ns, 0);
    /* Before the others wake, since one of them may take this processor. */
    event.duration_ns = now_ns() - start;
    world_resume();

    event.threads = stop.signalled;
    event.last_thread = (uint64_t)stop.last_tid;
    event.outcome = result <= PAUSE_TOOK_SNAPSHOT                       ? OUTCOME_FINISHED
                    : result == PAUSE_OVERRAN || result == PAUSE_FAILED ? OUTCOME_OVER_BUDGET
                                                                        : OUTCOME_NO_ANSWER;
    telemetry_pause(&event);
    cycle->pauses++;
    /* A thread that has not moved answers at once, and needs as long as one that does not. */
    uint64_t waited_ns = stop.complete ? patience_ns(cycle) / 4 : event.duration_ns;
    /* The threads assist between pauses too, so an overrun past the budget earns extra rest. */
    uint64_t taken_ns = event.duration_ns + 2 * excess(event.duration_ns, settings.pause_ns);
    bool rests_long = result == PAUSE_OVERRAN && cycle->route == ROUTE_TRACKING;
    pauses.earliest_ns =
        start + event.duration_ns +
        (result == PAUSE_UNANSWERED ? 2 * waited_ns
                                    : pacer_rest_ns(rests_long ? taken_ns : event.duration_ns,
                                                    cycle->convergence.pressure));
    return result;
}
