/* OpenJDK's unified log, as from -Xlog:gc::time,uptime,level,tags. The names are those of its
 * concurrent collectors' nearest equivalents, because log viewers know no others. */
#include "ui/export/formats.h"

typedef struct {
    Export *job;
    uint64_t used_bytes, committed_bytes;
    Event phase;
} Log;

static void begin_line(Log *log, const Selected *process, uint64_t time_ns) {
    put(log->job, "[");
    put_time(log->job, time_ns, 3);
    put(log->job, "+0000][");
    put_decimal(log->job, u64_less(time_ns, process->started_ns) / 1000000, 3);
    put(log->job, "s][info][gc] ");
}

static void begin_event(Log *log, const Event *event, uint64_t cycle, const char *name) {
    begin_line(log, event->process, event->time_ns);
    put(log->job, "GC(");
    put_number(log->job, cycle);
    put(log->job, ") ");
    put(log->job, name);
}

static void put_heap(Log *log, uint64_t before, uint64_t after) {
    put(log->job, " ");
    put_number(log->job, before >> 10);
    put(log->job, "K->");
    put_number(log->job, after >> 10);
    put(log->job, "K(");
    put_number(log->job, u64_max(log->committed_bytes, before) >> 10);
    put(log->job, "K)");
}

static void end_with_duration(Log *log, uint64_t ns) {
    put(log->job, " ");
    put_decimal(log->job, (ns + 500) / 1000, 3);
    put(log->job, "ms\n");
}

static const char *pause_name(const struct pause_event *pause) {
    if (pause->kind == PAUSE_KIND_SNAPSHOT)
        return "Pause Initial Mark";
    if (pause->kind == PAUSE_KIND_MOVE)
        return "Pause Cleanup";
    if (pause->scope == SCOPE_PRIVATE)
        return "Pause Young";
    return pause->kind == PAUSE_KIND_FULL ? "Pause Full" : "Pause Remark";
}

static const char *phase_name(uint64_t phase) {
    return phase == PHASE_MARK     ? "Concurrent Mark"
           : phase == PHASE_RESCUE ? "Concurrent Preclean"
           : phase == PHASE_DELETE ? "Concurrent Sweep"
                                   : NULL;
}

/* A phase has a line at its start and another, with its length, at its end. */
static void put_phase(Log *log, const Event *event) {
    if (phase_name(log->phase.phase.phase)) {
        begin_event(log, event, log->phase.phase.cycle, phase_name(log->phase.phase.phase));
        end_with_duration(log, event->time_ns - log->phase.time_ns);
    }
    log->phase = *event;
    if (phase_name(event->phase.phase)) {
        begin_event(log, event, event->phase.cycle, phase_name(event->phase.phase));
        put(log->job, "\n");
    }
}

static void put_event(void *context, const Event *event) {
    Log *log = context;
    if (event->type == EVENT_HEAP) {
        log->used_bytes = event->heap.used_bytes;
        log->committed_bytes = event->heap.committed_bytes;
    } else if (event->type == EVENT_PHASE) {
        put_phase(log, event);
    } else if (event->type == EVENT_PAUSE) { /* no pause frees anything */
        begin_event(log, event, event->pause.cycle, pause_name(&event->pause));
        put_heap(log, log->used_bytes, log->used_bytes);
        end_with_duration(log, event->pause.duration_ns);
    } else if (event->cycle.scope != SCOPE_REQUEST) {
        uint64_t freed = event->cycle.reclaimed_bytes;
        uint64_t before = u64_max(log->used_bytes, freed);
        log->used_bytes = before - freed;
        begin_event(log, event, event->cycle.cycle, "Concurrent cleanup");
        put_heap(log, before, log->used_bytes);
        end_with_duration(log, event->cycle.duration_ns);
    }
}

/* The format has one heap and one clock. */
static void choose_process(Selection *selection) {
    if (selection->count < 2)
        return;
    const Selected *busiest = selection->processes;
    for (const Selected *other = busiest; other < selection->processes + selection->count; other++)
        if (other->pauses + other->global_cycles > busiest->pauses + busiest->global_cycles)
            busiest = other;
    complain("a gclog describes one process, so this is the busiest of %zu: pid %d, %.60s;"
             " --pid chooses another",
             selection->count, (int)busiest->pid, busiest->command);
    selection_narrow(selection, (size_t)(busiest - selection->processes));
}

bool export_gclog(Export *job, Error *error) {
    choose_process(&job->selection);
    for (size_t type = 0; type < EVENT_TYPES; type++)
        job->types[type] &= type == EVENT_PAUSE || type == EVENT_PHASE || type == EVENT_CYCLE;
    job->types[EVENT_HEAP] = true;
    Log log = {.job = job};
    if (job->selection.count) {
        begin_line(&log, job->selection.processes, job->selection.from_ns);
        put(job, "Using Concurrent Mark Sweep\n");
    }
    return export_events(job, put_event, &log, error);
}
