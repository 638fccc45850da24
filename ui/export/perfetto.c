/* Trace-event JSON, for ui.perfetto.dev and chrome://tracing.
 *
 * Those viewers drop slices that overlap on one track without nesting. Events arrive in order of
 * their end, so a slice is safe on a track whose last slice ended before it began. Cycles really
 * overlap (deletion runs into the next), so they get several tracks. */
#include <stdlib.h>

#include "ui/export/formats.h"

enum { PAUSES, PHASES, CYCLES, DELETES = CYCLES + 3, MOMENTS = DELETES + 2, TRACKS };
static const char *const TRACK_NAMES[TRACKS] = {
    "pauses",   "phases",   "cycles",     "cycles 2",
    "cycles 3", "deletion", "deletion 2", "rescues, publications, notices"};

/* Made-up ids start above any that Linux gives. */
enum { MADE_UP_IDS = 1 << 22, REMEMBERED_THREADS = 4096 };

typedef struct {
    uint64_t pid; /* in the trace */
    bool named[TRACKS];
    uint64_t free_ns[TRACKS]; /* when each track's last slice ended */
    Event phase;              /* the phase in progress; its time is 0 if there is none */
} Tracks;

typedef struct {
    Export *job;
    Tracks *processes;
    uint64_t origin_ns; /* viewers hold times in doubles, too coarse for Unix time */
    struct {
        size_t process;
        uint64_t tid, free_ns;
    } threads[REMEMBERED_THREADS];
} Trace;

static void begin_record(Trace *trace, const char *kind, const char *name, size_t process,
                         uint64_t tid) {
    Export *job = trace->job;
    put(job, ",\n{\"ph\":\"");
    put(job, kind);
    put(job, "\",\"name\":\"");
    put(job, name);
    put(job, "\",\"pid\":");
    put_number(job, trace->processes[process].pid);
    put(job, ",\"tid\":");
    put_number(job, tid);
}

static void put_timestamp(Trace *trace, uint64_t time_ns) {
    put(trace->job, ",\"ts\":");
    put_decimal(trace->job, u64_less(time_ns, trace->origin_ns), 3);
}

static void end_record(Trace *trace, const Event *event) {
    put(trace->job, ",\"cat\":\"");
    put(trace->job, catalog_events[event->type].name);
    put(trace->job, "\",\"args\":{");
    put_json_fields(trace->job, event);
    put(trace->job, "}}");
}

/* A track is named when it is first used, so that no empty one is shown. */
static uint64_t track_id(Trace *trace, size_t process, size_t track) {
    uint64_t tid = 2 * MADE_UP_IDS + process * TRACKS + track;
    if (!trace->processes[process].named[track]) {
        trace->processes[process].named[track] = true;
        begin_record(trace, "M", "thread_name", process, tid);
        put(trace->job, ",\"args\":{\"name\":\"");
        put(trace->job, TRACK_NAMES[track]);
        put(trace->job, "\"}}");
    }
    return tid;
}

static void begin_slice(Trace *trace, const char *name, size_t process, uint64_t tid,
                        uint64_t start_ns, uint64_t end_ns) {
    start_ns = u64_max(start_ns, trace->origin_ns);
    begin_record(trace, "X", name, process, tid);
    put_timestamp(trace, start_ns);
    put(trace->job, ",\"dur\":");
    put_decimal(trace->job, u64_less(end_ns, start_ns), 3);
}

/* Cuts the slice's start if it must, and returns that start. */
static uint64_t put_slice(Trace *trace, const Event *event, const char *name, uint64_t length_ns,
                          uint64_t tid, uint64_t *free_ns) {
    uint64_t start_ns = u64_max(event_start_ns(event, length_ns), *free_ns);
    *free_ns = event->time_ns;
    begin_slice(trace, name, event->index, tid, start_ns, event->time_ns);
    end_record(trace, event);
    return start_ns;
}

static uint64_t put_on_tracks(Trace *trace, const Event *event, const char *name,
                              uint64_t length_ns, size_t track, size_t end) {
    uint64_t *free_ns = trace->processes[event->index].free_ns;
    while (track + 1 < end && free_ns[track] > event_start_ns(event, length_ns))
        track++;
    return put_slice(trace, event, name, length_ns, track_id(trace, event->index, track),
                     &free_ns[track]);
}

static void put_on_thread(Trace *trace, const Event *event, const char *name, uint64_t length_ns) {
    typeof(*trace->threads) *thread =
        &trace->threads[(event->tid + 61 * event->index) % REMEMBERED_THREADS];
    if (thread->process != event->index || thread->tid != event->tid)
        *thread = (typeof(*thread)){event->index, event->tid, 0};
    put_slice(trace, event, name, length_ns, event->tid, &thread->free_ns);
}

static void put_pause(Trace *trace, const Event *event) {
    char name[64];
    stpcpy(stpcpy(stpcpy(name, catalog_word(UNIT_PAUSE_KIND, event->pause.kind)->text), " pause"),
           event->pause.outcome == OUTCOME_FINISHED ? "" : ", abandoned");
    uint64_t start_ns =
        put_on_tracks(trace, event, name, event->pause.duration_ns, PAUSES, PAUSES + 1);
    /* The other parts of a pause are sums, with no place in time. */
    if (event->pause.stop_ns > 0 && event->pause.stop_ns < event->time_ns - start_ns) {
        begin_slice(trace, "stop threads", event->index, track_id(trace, event->index, PAUSES),
                    start_ns, start_ns + event->pause.stop_ns);
        put(trace->job, "}");
    }
}

static void end_phase(Trace *trace, size_t process, uint64_t end_ns) {
    const Event *phase = &trace->processes[process].phase;
    if (!phase->time_ns || phase->phase.phase == PHASE_IDLE)
        return;
    begin_slice(trace, catalog_word(UNIT_PHASE, phase->phase.phase)->text, process,
                track_id(trace, process, PHASES), phase->time_ns, end_ns);
    end_record(trace, phase);
}

static void put_moment(Trace *trace, const Event *event, const char *name, uint64_t tid) {
    begin_record(trace, "i", name, event->index, tid);
    put_timestamp(trace, event->time_ns);
    put(trace->job, ",\"s\":\"t\"");
    end_record(trace, event);
}

static void put_counters(Trace *trace, const Event *event, const char *name, Columns columns) {
    begin_record(trace, "C", name, event->index, trace->processes[event->index].pid);
    put_timestamp(trace, event->time_ns);
    const char *before = ",\"args\":{\"";
    for (size_t i = 0; i < catalog_events[event->type].field_count; i++)
        if (columns >> i & 1) {
            put(trace->job, before);
            put(trace->job, catalog_events[event->type].fields[i].name);
            put(trace->job, "\":");
            put_number(trace->job, event->fields[i]);
            before = ",\"";
        }
    put(trace->job, "}}");
}

static void put_event(void *context, const Event *event) {
    Trace *trace = context;
    switch (event->type) {
    case EVENT_PAUSE:
        put_pause(trace, event);
        break;
    case EVENT_PHASE:
        end_phase(trace, event->index, event->time_ns);
        trace->processes[event->index].phase = *event;
        break;
    case EVENT_CYCLE:
        if (event->cycle.scope == SCOPE_REQUEST) /* a sum of collections, with no single start */
            put_moment(trace, event, "request collections", event->tid);
        else
            put_on_tracks(trace, event,
                          event->cycle.scope == SCOPE_GLOBAL ? "global cycle" : "private cycle",
                          event->cycle.duration_ns, CYCLES, DELETES);
        break;
    case EVENT_DELETE:
        put_on_tracks(trace, event, "delete", event->delete.span_ns, DELETES, MOMENTS);
        break;
    case EVENT_ASSIST:
        put_on_thread(trace, event, "assists", event->assist.span_ns);
        break;
    case EVENT_DIRTY:
        put_counters(trace, event, "dirty", COLUMN(dirty, pages) | COLUMN(dirty, limit_pages));
        break;
    case EVENT_HEAP:
        put_counters(trace, event, "heap",
                     COLUMN(heap, used_bytes) | COLUMN(heap, live_bytes) |
                         COLUMN(heap, committed_bytes) | COLUMN(heap, goal_bytes) |
                         COLUMN(heap, lost_bytes) | COLUMN(heap, private_blocks) |
                         COLUMN(heap, mixed_blocks) | COLUMN(heap, public_blocks));
        break;
    case EVENT_THREAD:
        put_moment(trace, event, "blocks", event->thread.owner);
        break;
    default:
        put_moment(trace, event,
                   event->type == EVENT_NOTICE
                       ? catalog_word(UNIT_NOTICE, event->notice.notice)->text
                       : catalog_events[event->type].name,
                   track_id(trace, event->index, MOMENTS));
    }
}

/* A pid comes again after exec, or by reuse, and only one holder can keep it. That is the first to
 * have collected, if any has, rather than the shell that started it. The others get made-up ones.
 */
static void choose_pids(Trace *trace) {
    const Selection *selection = &trace->job->selection;
    uint8_t *taken = checked(calloc(MADE_UP_IDS / 8, 1));
    for (int collected = 1; collected >= 0; collected--) {
        for (size_t i = 0; i < selection->count; i++) {
            if ((selection->processes[i].global_cycles > 0) != collected)
                continue;
            uint32_t pid = (uint32_t)selection->processes[i].pid, bit = 1U << pid % 8;
            bool unique = pid < MADE_UP_IDS && !(taken[pid / 8] & bit);
            if (unique)
                taken[pid / 8] |= (uint8_t)bit;
            trace->processes[i].pid = unique ? pid : MADE_UP_IDS + i;
        }
    }
    free(taken);
}

static void name_processes(Trace *trace) {
    const Selection *selection = &trace->job->selection;
    for (size_t i = 0; i < selection->count; i++) {
        char *command = json_string(selection->processes[i].command);
        begin_record(trace, "M", "process_name", i, 0);
        put(trace->job, ",\"args\":{\"name\":");
        put(trace->job, command);
        put(trace->job, ",\"pid\":");
        put_number(trace->job, (uint32_t)selection->processes[i].pid);
        put(trace->job, "}}");
        free(command);
    }
}

bool export_perfetto(Export *job, Error *error) {
    const Selection *selection = &job->selection;
    Trace *trace = checked(calloc(1, sizeof *trace));
    trace->job = job;
    trace->origin_ns = selection->from_ns;
    trace->processes = checked(calloc(selection->count + 1, sizeof *trace->processes));
    put(job, "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n"
             "{\"ph\":\"M\",\"name\":\"time_zero\",\"pid\":0,\"tid\":0,\"args\":{\"time\":\"");
    put_time(job, trace->origin_ns, 9);
    put(job, "Z\"}}");
    choose_pids(trace);
    name_processes(trace);
    bool read = export_events(job, put_event, trace, error);
    for (size_t i = 0; i < selection->count; i++)
        end_phase(trace, i, selection->processes[i].to_ns);
    put(job, "\n]}\n");
    free(trace->processes);
    free(trace);
    return read;
}
