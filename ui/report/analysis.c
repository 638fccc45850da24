/* Reads a history once for each kind of event that the report needs. */
#include "ui/report/analysis.h"

#include <stdlib.h>
#include <string.h>

#include "ui/report/stalls.h"

enum { CALLERS = 8 };

typedef struct {
    Report *report;
    uint64_t *first_allocated;       /* for each process, one more than its first heap sample's */
    Event phases[PLOTTED_PROCESSES]; /* the phase in progress in each series */
} Reading;

static Series *series_of(Report *report, const Selected *process) {
    for (size_t i = 0; i < PLOTTED_PROCESSES; i++)
        if (report->series[i].process == process)
            return &report->series[i];
    return NULL;
}

static void add_cycles(CycleSums *sums, const struct cycle_event *cycle, uint64_t count) {
    sums->cycles += count;
    sums->duration_ns += cycle->duration_ns;
    sums->reclaimed_bytes += cycle->reclaimed_bytes;
    sums->lost_bytes += cycle->lost_bytes;
}

static bool take_cycle(void *context, const Event *event) {
    Report *report = ((Reading *)context)->report;
    const struct cycle_event *cycle = &event->cycle;
    uint64_t scope = u64_min(cycle->scope, SCOPES - 1);
    uint64_t count = u64_max(cycle->collections, 1);
    add_cycles(&report->cycles[scope][u64_min(cycle->cause, TRIGGERS - 1)], cycle, count);
    add_cycles(&report->cycles_by_scope[scope], cycle, count);
    if (cycle->collector < COLLECTOR_WORDS && scope != SCOPE_REQUEST)
        report->cycles_by_collector[cycle->collector]++;
    Account *account = &report->accounts[event->index];
    if (cycle->cause == TRIGGER_EXIT && !account->exiting_ns)
        account->exiting_ns = event_start_ns(event, cycle->duration_ns);
    account->cycles += count;
    account->lost_bytes += cycle->lost_bytes;
    account->reclaimed_bytes += cycle->reclaimed_bytes;
    return true;
}

static bool take_heap(void *context, const Event *event) {
    Reading *reading = context;
    const struct heap_event *heap = &event->heap;
    const Selected *process = event->process;
    Account *account = &reading->report->accounts[event->index];
    u64_raise(&account->peak_used_bytes, heap->used_bytes);
    u64_raise(&account->peak_committed_bytes, heap->committed_bytes);
    account->last_live_bytes = heap->live_bytes;
    if (event->time_ns <= process->from_ns / 2 + process->to_ns / 2)
        u64_raise(&account->early_live_bytes, heap->live_bytes);
    uint64_t *first = &reading->first_allocated[event->index];
    if (!*first)
        *first = 1 + (process->from_ns > process->started_ns ? heap->allocated_bytes : 0);
    if (heap->allocated_bytes >= *first)
        account->allocated_bytes = heap->allocated_bytes + 1 - *first;
    Series *series = series_of(reading->report, process);
    if (series) {
        size_t column = plot_column(process->from_ns, process->to_ns, event->time_ns);
        if (!series->sampled[column] || heap->used_bytes < series->least_used_bytes[column])
            series->least_used_bytes[column] = heap->used_bytes;
        series->sampled[column] = true;
        u64_raise(&series->used_bytes[column], heap->used_bytes);
        u64_raise(&series->live_bytes[column], heap->live_bytes);
        u64_raise(&series->committed_bytes[column], heap->committed_bytes);
    }
    return true;
}

static void spread_phase(Series *series, const Event *phase, uint64_t end_ns) {
    uint64_t from = series->process->from_ns, to = series->process->to_ns;
    uint64_t width = (to - from) / PLOT_COLUMNS + 1, at = u64_max(phase->time_ns, from);
    if (phase->phase.phase == PHASE_IDLE || phase->phase.phase >= PHASE_WORDS)
        return;
    for (end_ns = u64_min(end_ns, to); at < end_ns;) {
        size_t column = plot_column(from, to, at);
        uint64_t next = u64_min(from + (column + 1) * width, end_ns);
        series->phase_share[column][phase->phase.phase] += (double)(next - at) / (double)width;
        at = next;
    }
}

static bool take_phase(void *context, const Event *event) {
    Reading *reading = context;
    Series *series = series_of(reading->report, event->process);
    if (series) {
        Event *phase = &reading->phases[series - reading->report->series];
        spread_phase(series, phase, event->time_ns);
        *phase = *event;
    }
    return true;
}

static bool take_publish(void *context, const Event *event) {
    Report *report = ((Reading *)context)->report;
    report->accounts[event->index].published_bytes += event->publish.bytes;
    if (event->publish.reason < PUBLISH_WORDS)
        report->published_by_reason[event->publish.reason] += event->publish.bytes;
    return true;
}

static bool take_notice(void *context, const Event *event) {
    Report *report = ((Reading *)context)->report;
    if (event->notice.notice < NOTICE_WORDS) {
        NoticeSum *sum = &report->notices[event->notice.notice];
        *sum = (NoticeSum){sum->count + 1, event->notice.value, event->process};
    }
    return true;
}

static void choose_series(Report *report) {
    const Selection *selection = &report->selection;
    for (size_t place = 0; place < PLOTTED_PROCESSES; place++) {
        const Selected *best = NULL, *first = report->series[0].process;
        for (size_t i = 0; i < selection->count; i++) {
            const Selected *process = &selection->processes[i];
            if (!series_of(report, process) &&
                (!best || process->allocated_bytes > best->allocated_bytes))
                best = process;
        }
        /* The shells and helpers around a program would only be flat lines. */
        if (!best || (first && best->allocated_bytes <= first->allocated_bytes / 20))
            return;
        report->series[place].process = best;
    }
}

static bool read_events(Report *report, bool plots, Error *error) {
    const struct {
        EventType type;
        EventVisitor *visit;
        Columns columns;
    } passes[] = {
        {EVENT_CYCLE, take_cycle,
         COLUMN(cycle, scope) | COLUMN(cycle, duration_ns) | COLUMN(cycle, reclaimed_bytes) |
             COLUMN(cycle, lost_bytes) | COLUMN(cycle, cause) | COLUMN(cycle, collector) |
             COLUMN(cycle, collections)},
        {EVENT_HEAP, take_heap,
         COLUMN(heap, used_bytes) | COLUMN(heap, live_bytes) | COLUMN(heap, committed_bytes) |
             COLUMN(heap, allocated_bytes)},
        {EVENT_PUBLISH, take_publish, COLUMN(publish, bytes) | COLUMN(publish, reason)},
        {EVENT_NOTICE, take_notice, ALL_COLUMNS},
        {EVENT_PHASE, take_phase, plots ? COLUMN(phase, phase) : 0},
    };
    Reading reading = {report, .first_allocated =
                                   checked(calloc(report->selection.count + 1, sizeof(uint64_t)))};
    bool read = true;
    for (size_t i = 0; read && i < sizeof passes / sizeof *passes; i++) {
        Columns wanted[EVENT_TYPES] = {0};
        wanted[passes[i].type] = passes[i].columns;
        read = events_read(&report->selection, wanted, passes[i].visit, &reading, error);
    }
    for (size_t i = 0; i < PLOTTED_PROCESSES && report->series[i].process; i++)
        spread_phase(&report->series[i], &reading.phases[i], UINT64_MAX);
    free(reading.first_allocated);
    return read;
}

/* A process's totals are exact even where events were dropped or pruned, but they are of its
 * whole life. */
static void add_account(Report *report, Account *account, const Selected *process) {
    if (process->from_ns == process->started_ns && process->to_ns == process->updated_ns) {
        report->missing_pauses += u64_less(process->pauses, account->pauses);
        u64_raise(&account->pause_ns, process->pause_ns);
        u64_raise(&account->assist_ns, process->assist_ns);
        u64_raise(&account->allocated_bytes, process->allocated_bytes);
        u64_raise(&account->published_bytes, process->published_bytes);
        u64_raise(&account->lost_bytes, process->lost_bytes);
        u64_raise(&account->reclaimed_bytes, process->reclaimed_bytes);
    }
    report->dropped_events += process->dropped_events;
    Account *sum = &report->sum;
    sum->cycles += account->cycles;
    sum->pauses += account->pauses;
    sum->pause_ns += account->pause_ns;
    sum->assist_ns += account->assist_ns;
    sum->allocated_bytes += account->allocated_bytes;
    sum->published_bytes += account->published_bytes;
    sum->lost_bytes += account->lost_bytes;
    sum->reclaimed_bytes += account->reclaimed_bytes;
    u64_raise(&sum->longest_slice_ns, account->longest_slice_ns);
    u64_raise(&sum->peak_used_bytes, account->peak_used_bytes);
    u64_raise(&sum->peak_committed_bytes, account->peak_committed_bytes);
}

static bool read_sites(Report *report, Error *error) {
    const Selection *selection = &report->selection;
    report->leaks.callers = report->publishers.callers = CALLERS;
    report->holders.callers = report->allocators.callers = 1;
    return ranking_load(&report->leaks, selection, BY_LOST, error) &&
           ranking_load(&report->publishers, selection, BY_PUBLISHED, error) &&
           ranking_load(&report->holders, selection, BY_LIVE, error) &&
           ranking_load(&report->allocators, selection, BY_ALLOCATED, error);
}

Report *report_analyse(const Filter *filter, bool plots, Error *error) {
    Report *report = checked(calloc(1, sizeof *report));
    bool read = selection_open(&report->selection, filter, error);
    if (read) {
        report->name = filter->path ? filter->path : "history.db";
        report->accounts = checked(calloc(report->selection.count + 1, sizeof(Account)));
        if (plots)
            choose_series(report);
        read = read_events(report, plots, error) && stalls_analyse(report, error) &&
               read_sites(report, error);
    }
    if (!read) {
        report_free(report);
        return NULL;
    }
    for (size_t i = 0; i < report->selection.count; i++)
        add_account(report, &report->accounts[i], &report->selection.processes[i]);
    return report;
}

void report_free(Report *report) {
    if (!report)
        return;
    ranking_free(&report->leaks);
    ranking_free(&report->publishers);
    ranking_free(&report->holders);
    ranking_free(&report->allocators);
    selection_close(&report->selection);
    free(report->accounts);
    free(report);
}

static double ratio(uint64_t part, uint64_t whole) {
    return whole ? (double)part / (double)whole : 0;
}

double report_collector_share(const Report *report) {
    uint64_t taken_ns = 0, recorded_ns = 0;
    for (size_t i = 0; i < report->selection.count; i++) {
        const Account *account = &report->accounts[i];
        const Selected *process = &report->selection.processes[i];
        taken_ns += account->pause_ns + account->busiest_thread_assist_ns;
        if (account->cycles || account->pause_ns) /* a waiting shell would dilute the share */
            recorded_ns += process->to_ns - process->from_ns;
    }
    return ratio(taken_ns, recorded_ns);
}

double report_private_share(const Report *report) {
    const CycleSums *by = report->cycles_by_scope;
    uint64_t local = by[SCOPE_PRIVATE].reclaimed_bytes + by[SCOPE_REQUEST].reclaimed_bytes;
    return ratio(local, local + by[SCOPE_GLOBAL].reclaimed_bytes);
}

double report_leak_rate(const Report *report) {
    return SECOND *
           ratio(report->sum.lost_bytes, report->selection.to_ns - report->selection.from_ns);
}
