/* Keeps the entries and the focus, and derives what both sources share: rates and rankings. */
#include "ui/top/model.h"

#include <stdlib.h>
#include <string.h>

#include "agent/common/error.h"
#include "agent/common/text.h"

/* A thread that missed the reports of this long has exited. */
#define THREAD_STALE_NS (10 * SECOND)

Entry *model_add(Model *model, uint64_t id, pid_t pid, const char *command, uint64_t started_ns) {
    model->entries = reserve(model->entries, &model->capacity, model->count + 1, sizeof(Entry));
    Entry *entry = &model->entries[model->count++];
    *entry = (Entry){.id = id,
                     .pid = pid,
                     .command = text_make_safe(checked(strndup(command, SHM_COMMAND_BYTES))),
                     .started_ns = started_ns};
    return entry;
}

void model_remove(Model *model, size_t index) {
    free(model->entries[index].command);
    model->count--;
    memmove(&model->entries[index], &model->entries[index + 1],
            (model->count - index) * sizeof(Entry));
}

Entry *model_find(const Model *model, uint64_t id) {
    for (size_t i = 0; i < model->count; i++)
        if (model->entries[i].id == id)
            return &model->entries[i];
    return NULL;
}

void model_free(Model *model) {
    while (model->count)
        model_remove(model, model->count - 1);
    free(model->entries);
    focus_clear_sites(&model->focus, NULL);
    for (size_t type = 0; type < EVENT_TYPES; type++)
        free(model->focus.traces[type].records);
}

static uint64_t scaled_rate(uint64_t now, uint64_t before, uint64_t elapsed_ns, uint64_t scale) {
    if (elapsed_ns == 0)
        return 0;
    unsigned __int128 rate = (unsigned __int128)u64_less(now, before) * scale / elapsed_ns;
    return rate > INT64_MAX ? INT64_MAX : (uint64_t)rate;
}

/* Keeps samples a few to the window, and returns the one to measure from. */
static Sample remember(Entry *entry, Sample sample) {
    Sample *samples = entry->samples;
    if (entry->sample_count && sample.time_ns < samples[entry->sample_count - 1].time_ns)
        entry->sample_count = 0;
    /* A young process is measured from its start, when every counter was 0. */
    if (entry->sample_count == 0 && sample.time_ns - entry->started_ns <= RATE_WINDOW_NS)
        samples[entry->sample_count++] = (Sample){.time_ns = entry->started_ns};
    while (entry->sample_count > 1 && sample.time_ns - samples[1].time_ns >= RATE_WINDOW_NS)
        memmove(samples, samples + 1, --entry->sample_count * sizeof *samples);
    if (entry->sample_count == 0 || sample.time_ns - samples[entry->sample_count - 1].time_ns >=
                                        RATE_WINDOW_NS / (RATE_SAMPLES - 2))
        samples[entry->sample_count++] = sample;
    return samples[0];
}

void entry_observe(Entry *entry, uint64_t time_ns) {
    const Totals *totals = &entry->totals;
    entry->seen_ns = time_ns;
    entry->p50_ns = totals_pause_percentile(totals, 0.5);
    entry->p99_ns = totals_pause_percentile(totals, 0.99);
    entry->cycles = totals_cycles(totals);

    Sample now = {time_ns, totals->allocated_bytes, totals->pause_ns + totals->assist_ns,
                  totals->background_ns};
    Sample before = remember(entry, now);
    if (entry->state != ENTRY_RUNNING)
        before = (Sample){.time_ns = entry->started_ns};
    uint64_t elapsed = u64_less(time_ns, before.time_ns);
    entry->allocation_rate =
        scaled_rate(now.allocated_bytes, before.allocated_bytes, elapsed, SECOND);
    entry->taken_share = scaled_rate(now.taken_ns, before.taken_ns, elapsed, 1000000);
    entry->background_share =
        scaled_rate(now.background_ns, before.background_ns, elapsed, 1000000);
}

bool pids_contain(const PidSet *set, pid_t pid) {
    for (size_t i = 0; i < set->count; i++)
        if (set->pids[i] == pid)
            return true;
    return false;
}

void focus_reset(Focus *focus, uint64_t id) {
    focus->id = id;
    for (size_t type = 0; type < EVENT_TYPES; type++)
        focus->traces[type].added = 0;
    focus->known_from_ns = 0;
    focus->worst.count = 0;
    focus->thread_count = 0;
    focus_clear_sites(focus, NULL);
}

void focus_add(Focus *focus, const Record *record) {
    Trace *trace = &focus->traces[record->type];
    if (!trace->records)
        trace->records = checked(malloc(TRACE_RECORDS * sizeof(Record)));
    trace->records[trace->added++ % TRACE_RECORDS] = *record;
    bool on_timeline = record->type == EVENT_PHASE || record->type == EVENT_ASSIST;
    if (on_timeline && trace->added >= TRACE_RECORDS)
        focus->known_from_ns =
            u64_max(focus->known_from_ns, trace_at(trace, TRACE_RECORDS - 1)->time_ns);
}

void focus_list_threads(Focus *focus) {
    const Trace *trace = &focus->traces[EVENT_THREAD];
    focus->thread_count = 0;
    for (size_t age = 0; age < trace_count(trace) && focus->thread_count < THREAD_ROWS; age++) {
        const Record *record = trace_at(trace, age);
        if (record->time_ns + THREAD_STALE_NS < trace_at(trace, 0)->time_ns)
            break;
        const struct thread_event *blocks = FIELDS(record, thread);
        ThreadRow *row = focus->threads, *end = row + focus->thread_count;
        while (row < end && row->blocks.owner < blocks->owner)
            row++;
        if (row < end && row->blocks.owner == blocks->owner)
            continue;
        memmove(row + 1, row, (size_t)(end - row) * sizeof *row);
        *row = (ThreadRow){.blocks = *blocks};
        focus->thread_count++;
    }
}

void worst_offer(Worst *worst, const Record *pause) {
    uint64_t duration = FIELDS(pause, pause)->duration_ns;
    size_t at = worst->count;
    while (at > 0 && FIELDS(&worst->pauses[at - 1], pause)->duration_ns <= duration)
        if (worst->pauses[--at].sequence == pause->sequence)
            return;
    if (at == WORST_PAUSES)
        return;
    worst->count += worst->count < WORST_PAUSES;
    memmove(&worst->pauses[at + 1], &worst->pauses[at], (worst->count - 1 - at) * sizeof(Record));
    worst->pauses[at] = *pause;
}

void focus_clear_sites(Focus *focus, const Entry *entry) {
    ranking_free(&focus->leaks);
    ranking_free(&focus->publishers);
    focus->leaks.callers = focus->publishers.callers = STACK_FRAMES;
    if (entry)
        focus->owner = (Selected){.id = (int64_t)entry->id,
                                  .started_ns = entry->started_ns,
                                  .updated_ns = entry->seen_ns};
}
