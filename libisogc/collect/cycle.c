/* The collection cycle.
 *
 *   1. Watch.   Arm the heap's pages, so that the program's writes from here on are seen. A global
 *               cycle also makes all marks stale and all roots dirty. A private-scope cycle keeps
 *               the marks, and has been watching since the last cycle.
 *   2. Mark.    Trace from the dirty roots, beside the program. What is left white are the
 *               candidates. If there are none, the cycle ends here with no pause.
 *   3. Rescue.  In rounds, re-arm the dirty pages and rescan them, until a round finds no more than
 *               a pause can rescan. When rounds stop shrinking, the program's threads must help.
 *   4. Pause.   Stop the program and rescue once more. If that overruns the budget, resume and go
 *               back to 3. Otherwise the verdict is in: every white object is unreachable.
 *               A cycle that defragments first spends such pauses on moving objects.
 *   5. Delete.  Sweep in batches, while the program runs and the next cycle may begin.
 *
 * Endo and Taura's four collectors are settings of this: `stop` does 1 to 4 in one pause, `basic`
 * skips 3, and only `bdr` abandons a pause. Without dirty pages, a child does 2 in a snapshot.
 *
 * One thread at a time is the driver, which takes the next step. All of them mark and delete. */
#include "libisogc/collect/cycle.h"

#include "libisogc/collect/background.h"
#include "libisogc/collect/client.h"
#include "libisogc/collect/defragment.h"
#include "libisogc/collect/delete.h"
#include "libisogc/collect/pause.h"
#include "libisogc/collect/report.h"
#include "libisogc/collect/roots.h"
#include "libisogc/collect/route.h"
#include "libisogc/collect/schedule.h"
#include "libisogc/collect/settings.h"
#include "libisogc/collect/snapshot.h"
#include "libisogc/collect/world.h"

typedef enum {
    STEP_IDLE,
    STEP_WATCH_ROOTS,
    STEP_WATCH_HEAP,
    STEP_SIFT,
    STEP_HARVEST_HEAP,
    STEP_HARVEST_ROOTS,
    STEP_END_ROUND,
    STEP_COUNT_CANDIDATES,
    STEP_PAUSE,
    STEP_AWAIT_SNAPSHOT,
    STEP_DISARM,
} Step;

enum { FEW_PAGES = 8192 };

static struct {
    Lock driver; /* guards the rest; the atomic fields are also read as hints */
    _Atomic Step step;
    _Atomic bool ending, deleting, reprieving, in_snapshot;
    _Atomic Pressure pressure;
    _Atomic uint64_t started, worked_ns;
    Cycle cycle, deleted;
    Pass pass;
    size_t round_pages, round_root_pages;
    uint64_t next_nudge_ns;
} state;

Client client;

static Cycle *const cycle = &state.cycle;

static void go_to(Step step) {
    /* Following the stacks publishes what is in flight, but keeps a marker with a processor of its
     * own close behind the program. */
    state.pass = (Pass){.stacks_too = cycle->scope == SCOPE_GLOBAL || cycle->pauses ||
                                      !background_gives_way(),
                        .expects_few = cycle->rounds > 2 && cycle->last_round_pages < FEW_PAGES};
    poke(state.step, step);
}

static bool marking(void) {
    return peek(state.step) != STEP_IDLE && peek(state.step) != STEP_DISARM;
}

static void show_phase(unsigned phase) {
    report_phase(phase == PHASE_IDLE && peek(state.deleting) ? PHASE_DELETE : phase, cycle);
}

static void start_round(void) {
    state.round_pages = state.round_root_pages = 0;
    cycle->at_round = mark_totals();
    show_phase(cycle->has_candidates ? PHASE_RESCUE : PHASE_MARK);
    go_to(cycle->has_candidates && peek(client.tables) ? STEP_SIFT : STEP_HARVEST_HEAP);
}

static void leave_cycle(void) {
    poke(state.pressure, PRESSURE_NONE);
    poke(state.ending, false);
    poke(state.in_snapshot, false);
    go_to(STEP_IDLE);
    show_phase(PHASE_IDLE);
}

/* Safe at any time that no marker is at work: the marks stay, and the next cycle's watch queues
 * every black object again. */
static void abandon(bool failed) {
    snapshot_cancel();
    defragment_cancel();
    queue_reset();
    if (plan_abandoned(cycle, failed))
        schedule_serve(cycle, false);
    leave_cycle();
}

static void fail(int error) {
    route_failed(cycle->route, error);
    abandon(true);
}

static void start(Start due) {
    *cycle = (Cycle){.number = tally(state.started, 1) + 1,
                     .trigger = due.trigger,
                     .follow_up = due.follow_up,
                     .started_ns = now_ns(),
                     .worked_ns = peek(state.worked_ns),
                     .convergence = {.budget_ns = settings.pause_ns}};
    bool watching = false;
    cycle->route = route_prepare(&watching);
    cycle->collector = cycle->route == ROUTE_STOP ? COLLECTOR_STOP : settings.collector;
    cycle->scope = due.global || !watching ? SCOPE_GLOBAL : SCOPE_PRIVATE;
    cycle->at_start = cycle->at_round = mark_totals();
    schedule_take_tickets(cycle);
    plan_started(cycle);
    if (cycle->route == ROUTE_UNKNOWN) {
        abandon(true);
        return;
    }
    report_start(cycle);
    if (peek(client.tables))
        peek(client.tables)->cycle_starts(cycle->scope == SCOPE_GLOBAL);
    defragment_start(cycle);
    mark_set_purpose(cycle->scope == SCOPE_PRIVATE, false);
    poke(state.in_snapshot, cycle->route == ROUTE_SNAPSHOT);
    if (cycle->route == ROUTE_TRACKING)
        colours_start_cycle(cycle->scope == SCOPE_GLOBAL);
    if (cycle->route == ROUTE_SNAPSHOT)
        roots_find_uncaptured();
    show_phase(PHASE_MARK);
    poke(state.ending, cycle->scope == SCOPE_PRIVATE && !background_has_cpu());
    go_to(cycle->route == ROUTE_TRACKING ? STEP_WATCH_ROOTS : STEP_PAUSE);
}

static void end_marking(bool has_verdict) {
    cycle->at_end = mark_totals();
    route_succeeded();
    plan_marked(cycle, has_verdict);
    state.deleted = *cycle;
    poke(state.reprieving, has_verdict && peek(client.tables));
    if (!peek(state.reprieving))
        delete_begin(cycle, has_verdict);
    poke(state.deleting, true);
    leave_cycle();
}

/* It is part of deleting, so that it outlives a dropped cycle. No cycle starts meanwhile. */
static bool reprieve(Marker *marker) {
    bool done = false, worked = peek(client.tables)->reprieve_step(marker, &done);
    if (done) {
        delete_begin(&state.deleted, true);
        delete_expect_later(peek(client.tables)->revived_bytes());
        poke(state.reprieving, false);
    }
    return worked;
}

static void end_deleting(void) {
    Deletion deletion = delete_result();
    state.deleted.worked_ns = peek(state.worked_ns) - state.deleted.worked_ns;
    bool keep_watching = plan_deleted(&state.deleted, &deletion);
    schedule_serve(&state.deleted, true);
    report_end(&state.deleted, &deletion);
    poke(state.deleting, false);
    if (marking())
        return;
    show_phase(PHASE_IDLE);
    if (!keep_watching && state.deleted.route == ROUTE_TRACKING)
        go_to(STEP_DISARM);
}

static void setback(bool from_dirtying) {
    cycle->convergence = pacer_setback(cycle->convergence, from_dirtying);
    poke(state.pressure, cycle->convergence.pressure);
}

static void rescue_or_pause(bool shrank) {
    size_t limit = pause_dirty_limit(cycle);
    bool few_pages = cycle->last_round_pages <= limit;
    /* While the program is building something, a pause would find about as much as that round did.
     */
    bool little_new = cycle->last_round_objects <= pacer_object_limit(cycle->convergence.budget_ns);
    poke(state.ending, cycle->last_round_pages <= 2 * limit &&
                           cycle->last_round_objects <= 6 * pacer_object_limit(settings.pause_ns));
    if (cycle->collector == COLLECTOR_BASIC ||
        (few_pages && (little_new || cycle->collector == COLLECTOR_BD))) {
        go_to(STEP_PAUSE);
        return;
    }
    if (few_pages || !shrank)
        setback(!few_pages);
    start_round();
}

static void end_round(void) {
    bool shrank =
        cycle->rounds < 2 ||
        pacer_round_shrank(state.round_pages, cycle->last_round_pages, cycle->convergence.pressure);
    /* Where the program dirties a whole table in each round, gentle pressure only wastes rounds. */
    if (cycle->rounds >= 2 && state.round_pages > 4 * pause_dirty_limit(cycle) &&
        !pacer_round_shrank(state.round_pages, cycle->last_round_pages, PRESSURE_MOST))
        setback(true);
    while (cycle->hurries && cycle->has_candidates && cycle->convergence.pressure != PRESSURE_MOST)
        setback(true);
    cycle->rounds++;
    cycle->last_round_pages = state.round_pages;
    cycle->last_round_objects = mark_totals().objects - cycle->at_round.objects;
    cycle->armed_pages += state.round_pages;
    pause_learn_page_cost(cycle);
    report_round(cycle, STAGE_FIRST, state.round_pages, state.round_root_pages,
                 pause_dirty_limit(cycle));
    if (plan_is_futile(cycle))
        abandon(false);
    else if (!cycle->has_candidates)
        go_to(STEP_COUNT_CANDIDATES);
    else
        rescue_or_pause(shrank);
}

static void end_count(void) {
    cycle->has_candidates = true;
    cycle->candidates_left = cycle->candidate_bytes;
    cycle->rescued = mark_totals();
    mark_set_purpose(cycle->scope == SCOPE_PRIVATE, true);
    /* A host counts on its callbacks in every collection. */
    if (!cycle->candidate_bytes && !peek(client.host) && !defragment_is_active()) {
        colours_all_reached();
        end_marking(false);
    } else if (cycle->scope == SCOPE_PRIVATE || cycle->collector == COLLECTOR_BASIC) {
        rescue_or_pause(true);
    } else {
        start_round();
    }
}

static void try_pause(Marker *marker) {
    switch (pause_run(cycle, marker)) {
    case PAUSE_GAVE_VERDICT:
        end_marking(true);
        break;
    case PAUSE_TOOK_SNAPSHOT:
        show_phase(PHASE_MARK);
        go_to(STEP_AWAIT_SNAPSHOT);
        break;
    case PAUSE_MOVED: /* The rounds had converged, and start afresh. */
        cycle->convergence = (Convergence){.budget_ns = settings.pause_ns};
        cycle->last_round_pages = SIZE_MAX;
        cycle->unanswered = 0;
        poke(state.pressure, PRESSURE_NONE);
        start_round();
        break;
    case PAUSE_OVERRAN:
        if (cycle->pauses > 1)
            setback(false);
        start_round();
        break;
    case PAUSE_UNANSWERED:
        if (cycle->route == ROUTE_TRACKING)
            start_round();
        else
            show_phase(PHASE_MARK);
        break;
    case PAUSE_HOPELESS:
        abandon(true);
        break;
    case PAUSE_FAILED: /* The error waits in the queue. */
        break;
    }
}

static bool await_snapshot(void) {
    SnapshotProgress progress = snapshot_step();
    if (progress == SNAPSHOT_APPLIED) {
        colours_snapshot_verdict();
        end_marking(true);
    }
    return progress != SNAPSHOT_MARKING;
}

/* Takes one step as the driver, if one is ready. Harvests wait for an empty queue, so that a page
 * is armed as late as can be. */
static bool advance(Marker *marker) {
    if (peek(state.reprieving))
        return reprieve(marker);
    if (peek(state.deleting) && delete_is_done()) {
        end_deleting();
        return true;
    }
    Pass *pass = &state.pass;
    Step step = peek(state.step);
    if (marking() && queue_error()) {
        if (!peek(state.in_snapshot) && !queue_is_drained())
            return false;
        fail(queue_error());
        return true;
    }
    switch (step) {
    case STEP_IDLE:
        return false;
    case STEP_WATCH_ROOTS:
        if (defragment_choose_step() || roots_watch_step(pass, cycle->scope == SCOPE_GLOBAL))
            break;
        if (cycle->scope == SCOPE_GLOBAL)
            go_to(STEP_WATCH_HEAP);
        else if (pause_expects_little())
            go_to(STEP_PAUSE);
        else
            start_round();
        break;
    case STEP_WATCH_HEAP:
        if (!dirty_watch_step(pass, !cycle->arms_late)) {
            cycle->watched_pages = pass->pages;
            start_round();
        }
        break;
    case STEP_SIFT:
        if (!peek(client.tables)->sift_step(pass))
            go_to(STEP_HARVEST_HEAP);
        break;
    case STEP_HARVEST_HEAP:
        if (!dirty_harvest_step(pass)) {
            state.round_pages = pass->pages;
            cycle->most_faults = most(cycle->most_faults, pass->faulted_pages);
            go_to(STEP_HARVEST_ROOTS);
        }
        break;
    case STEP_HARVEST_ROOTS:
        if (!roots_harvest_step(pass)) {
            state.round_root_pages = pass->pages - pass->fixed_pages;
            state.round_pages += state.round_root_pages;
            go_to(STEP_END_ROUND);
        }
        break;
    case STEP_END_ROUND:
        if (!queue_is_drained())
            return false;
        if (!queue_error())
            end_round();
        break;
    case STEP_COUNT_CANDIDATES:
        /* A sweep hides a span from the count for a moment, and a suspect must not be missed. */
        if (peek(state.deleting))
            return false;
        if (!delete_count_step(pass, cycle->scope, &cycle->candidate_bytes))
            end_count();
        break;
    case STEP_PAUSE:
        if (defragment_prepare_step())
            break;
        /* A verdict renames the colours, which the last one's sweep still goes by. */
        if (peek(state.deleting) || !pause_may_start(cycle) || !client_may_pause())
            return false;
        try_pause(marker);
        break;
    case STEP_AWAIT_SNAPSHOT:
        return await_snapshot();
    case STEP_DISARM:
        if (!dirty_disarm_step(pass))
            go_to(STEP_IDLE);
        break;
    }
    return true;
}

static bool drive(Marker *marker, uint64_t now) {
    if (!lock_try(&state.driver))
        return false;
    /* Threads that dirty pages without allocating never ask whether they should help. */
    if (peek(state.pressure) && now >= state.next_nudge_ns) {
        world_nudge(now);
        state.next_nudge_ns = now + settings.pause_ns / 8;
    }
    bool advanced = marker && advance(marker);
    lock_drop(&state.driver);
    return advanced;
}

bool cycle_work(Marker *marker, uint64_t deadline_ns) {
    uint64_t start = now_ns(), now = start;
    if (peek(state.pressure))
        drive(NULL, now);
    while (now < deadline_ns && (delete_batch() || dirty_help_pause() ||
                                 (!peek(state.in_snapshot) &&
                                  mark_drain(marker, least(deadline_ns, pause_deadline()))) ||
                                 drive(marker, now)))
        now = now_ns();
    tally(state.worked_ns, now - start);
    return now != start;
}

void cycle_start_if_due(size_t incoming, bool waiting) {
    if (marking() || !lock_try(&state.driver))
        return;
    Start due;
    if (!marking() && !peek(state.reprieving) && queue_is_drained() &&
        schedule_due(now_ns(), incoming, waiting, &due))
        start(due);
    lock_drop(&state.driver);
}

bool cycle_is_active(void) {
    /* The plan knows first. Starting may take long, and threads must be held back meanwhile. */
    return peek(state.step) != STEP_IDLE || peek(state.deleting) || peek(plan.marking);
}

Pressure cycle_pressure(void) {
    return peek(state.pressure);
}

bool cycle_is_ending(void) {
    return peek(state.ending);
}

uint64_t cycle_number(void) {
    return peek(state.started);
}

void cycle_drop(bool in_fork_child) {
    if (in_fork_child)
        snapshot_forget();
    if (marking())
        abandon(false);
    go_to(STEP_IDLE);
    route_forget();
}
