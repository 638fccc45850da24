/* Turns pauses and assists into percentiles and minimum mutator utilisation. */
#include "ui/report/stalls.h"

#include <search.h>
#include <stdlib.h>

typedef struct {
    Timeline pauses, *threads;
    size_t thread_count, thread_capacity;
    void *thread_index; /* a tsearch tree of ThreadKey */
    uint64_t longest_slice_end_ns;
} Stalled;

typedef struct {
    uint64_t tid;
    size_t index;
} ThreadKey;

typedef struct {
    Report *report;
    Stalled *processes;
    Durations durations[KINDS];
} Reading;

static bool take_pause(void *context, const Event *event) {
    Reading *reading = context;
    Report *report = reading->report;
    const struct pause_event *pause = &event->pause;
    uint64_t ns = pause->duration_ns;
    durations_add(&reading->durations[pause->kind < KINDS ? pause->kind : KINDS - 1], ns);
    timeline_add(&reading->processes[event->index].pauses, (int64_t)event_start_ns(event, ns),
                 (int64_t)event->time_ns, INT64_MAX);
    Account *account = &report->accounts[event->index];
    account->pauses++;
    account->pause_ns += ns;
    u64_raise(&account->longest_pause_ns, ns);
    report->abandoned += pause->outcome != OUTCOME_FINISHED;
    report->unanswered += pause->outcome == OUTCOME_NO_ANSWER;
    if (pause->budget_ns && ns > 2 * pause->budget_ns) {
        report->overlong++;
        if (ns > report->worst_overrun.pause.duration_ns)
            report->worst_overrun = *event;
    }
    size_t column = plot_column(report->selection.from_ns, report->selection.to_ns, event->time_ns);
    u64_raise(&report->budget_ns[column], pause->budget_ns);
    report->pause_dots[column][histogram_bucket(ns)] |=
        pause->outcome == OUTCOME_FINISHED ? DOT_FINISHED : DOT_ABANDONED;
    return true;
}

static int compare_threads(const void *left, const void *right) {
    const ThreadKey *a = left, *b = right;
    return u64_compare(a->tid, b->tid);
}

static Timeline *thread_timeline(Stalled *process, uint64_t tid) {
    ThreadKey **known = tfind(&(ThreadKey){.tid = tid}, &process->thread_index, compare_threads);
    if (known)
        return &process->threads[(*known)->index];
    ThreadKey *key = checked(malloc(sizeof *key));
    *key = (ThreadKey){tid, process->thread_count};
    checked(tsearch(key, &process->thread_index, compare_threads));
    process->threads = reserve(process->threads, &process->thread_capacity, key->index + 1,
                               sizeof *process->threads);
    process->threads[process->thread_count] = (Timeline){0};
    return &process->threads[process->thread_count++];
}

static bool take_assist(void *context, const Event *event) {
    Reading *reading = context;
    const struct assist_event *assist = &event->assist;
    Stalled *process = &reading->processes[event->index];
    Account *account = &reading->report->accounts[event->index];
    /* The program is over by then, and the work is done only because it is being recorded. */
    if (account->exiting_ns && event->time_ns > account->exiting_ns)
        return true;
    Timeline *thread = thread_timeline(process, event->tid);
    timeline_add(thread, (int64_t)event_start_ns(event, assist->span_ns), (int64_t)event->time_ns,
                 (int64_t)(assist->busy_ns & INT64_MAX));
    uint64_t own_ns = thread->count ? (uint64_t)thread->stalls[thread->count - 1].total_ns : 0;
    u64_raise(&account->busiest_thread_assist_ns, own_ns);
    account->assist_ns += assist->busy_ns;
    if (assist->longest_ns > account->longest_slice_ns) {
        account->longest_slice_ns = assist->longest_ns;
        process->longest_slice_end_ns = event->time_ns;
    }
    if (assist->reason < ASSIST_WORDS)
        reading->report->assist_ns_by_reason[assist->reason] += assist->busy_ns;
    return true;
}

static void offer_window(Utilisation *least, Window worst, const Selected *process,
                         const Stalled *stalled, uint64_t longest_slice_ns) {
    int64_t length = (int64_t)least->length_ns;
    int64_t first = (int64_t)process->from_ns, last = (int64_t)process->to_ns - length;
    if (last < first)
        return;
    /* Spreading assists over their span hides that the longest slice was in one piece. */
    int64_t slice = longest_slice_ns < least->length_ns ? (int64_t)longest_slice_ns : length;
    if (slice > worst.lost_ns)
        worst = (Window){(int64_t)stalled->longest_slice_end_ns - length, slice};
    double utilisation = 1 - (double)worst.lost_ns / (double)length;
    if (least->process && utilisation >= least->utilisation)
        return;
    int64_t start = worst.start_ns < first ? first : worst.start_ns > last ? last : worst.start_ns;
    *least = (Utilisation){least->length_ns, (uint64_t)start, utilisation, process};
}

static void summarize_pauses(Report *report, const Durations *durations) {
    report->pauses = durations_spread(durations, KINDS);
    for (size_t kind = 0; kind < KINDS; kind++) {
        report->pauses_by_kind[kind] = durations[kind].count == report->pauses.count
                                           ? report->pauses
                                           : durations_spread(&durations[kind], 1);
        for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
            report->pause_histogram[i] += durations[kind].histogram[i];
    }
}

static bool keep_if_same(void *context, const Event *event) {
    Event *wanted = context;
    if (event->index == wanted->index && event->pause.duration_ns == wanted->pause.duration_ns)
        *wanted = *event;
    return true;
}

/* Only this one pause is wanted whole. */
static bool read_worst_overrun(Report *report, Error *error) {
    Selection moment = report->selection;
    moment.from_ns = moment.since_ns = moment.to_ns = moment.until_ns =
        report->worst_overrun.time_ns;
    return events_read(&moment, (Columns[EVENT_TYPES]){[EVENT_PAUSE] = ALL_COLUMNS}, keep_if_same,
                       &report->worst_overrun, error);
}

static void free_stalled(Stalled *process) {
    for (size_t i = 0; i < process->thread_count; i++)
        free(process->threads[i].stalls);
    free(process->threads);
    free(process->pauses.stalls);
    tdestroy(process->thread_index, free);
}

bool stalls_analyse(Report *report, Error *error) {
    const Selection *selection = &report->selection;
    const Columns pauses[EVENT_TYPES] = {[EVENT_PAUSE] =
                                             COLUMN(pause, duration_ns) | COLUMN(pause, kind) |
                                             COLUMN(pause, outcome) | COLUMN(pause, budget_ns)};
    const Columns assists[EVENT_TYPES] = {
        [EVENT_ASSIST] = COLUMN_TID | COLUMN(assist, busy_ns) | COLUMN(assist, span_ns) |
                         COLUMN(assist, longest_ns) | COLUMN(assist, reason)};
    Reading reading = {report, .processes = checked(calloc(selection->count + 1, sizeof(Stalled)))};
    bool read = events_read(selection, pauses, take_pause, &reading, error) &&
                events_read(selection, assists, take_assist, &reading, error) &&
                read_worst_overrun(report, error);
    summarize_pauses(report, reading.durations);
    for (size_t window = 0; window < WINDOWS; window++)
        report->mmu[window].length_ns = (uint64_t)mmu_window_ns(window);
    for (size_t i = 0; i < selection->count; i++) {
        Stalled *stalled = &reading.processes[i];
        Window worst[WINDOWS];
        mmu_worst_windows(&stalled->pauses, stalled->threads, stalled->thread_count, worst);
        for (size_t window = 0; window < WINDOWS; window++)
            offer_window(&report->mmu[window], worst[window], &selection->processes[i], stalled,
                         report->accounts[i].longest_slice_ns);
        free_stalled(stalled);
    }
    for (size_t kind = 0; kind < KINDS; kind++)
        free(reading.durations[kind].values);
    free(reading.processes);
    return read;
}
