/* A history stores each process's totals as they ended, so the end costs nothing to show. For an
 * earlier moment the totals are rebuilt from events, in two ways:
 *
 * - What is counted (pauses, cycles) is summed over the ledger, a copy in memory of just those
 *   numbers. It is read on the first seek into a run; later seeks only add it up again.
 * - What is a level (the heap, the phase) comes from the last event before that moment.
 *
 * Events that the recorder dropped or pruned are therefore missing until the process's end. */
#include "ui/top/replay.h"

#include <stdlib.h>
#include <string.h>

#include "agent/history.h"
#include "ui/top/archive.h"

/* The most events of each type that the tables and the log reach back for. */
enum { DETAIL_RECORDS = 512 };

/* What the history says of the entry with the same index. */
typedef struct {
    StoredProcess stored;
    Totals *last;     /* its totals at the end while it runs; otherwise the entry has those */
    bool lacks_level; /* scratch for read_events */
} Life;

typedef struct {
    uint64_t id;
    size_t index;
} Key;

typedef struct {
    uint64_t time_ns;
    uint64_t amount; /* a pause's duration; a cycle's collections */
    uint64_t detail; /* a pause's budget; a cycle's scope */
    uint32_t index;  /* of the entry */
    bool abandoned;
} Line;

/* The pauses or the cycles of a range of time, oldest first. */
typedef struct {
    EventType type;
    const char *columns;
    Line *lines;
    size_t count, capacity;
    size_t summed; /* the lines that the running entries' totals include */
    Stretch range;
} Ledger;

struct Replay {
    Archive archive;
    Life *lives;
    Key *keys; /* by id */
    size_t count, capacity;
    Ledger pauses, cycles;
    Wanted loaded; /* what the focus holds, at this moment: */
    uint64_t loaded_at_ns;
    Worst worst; /* of this entry, up to this moment: */
    uint64_t worst_id, worst_at_ns;
};

static int compare_keys(const void *left, const void *right) {
    return u64_compare(((const Key *)left)->id, ((const Key *)right)->id);
}

static const Key *find_key(const Replay *replay, uint64_t id) {
    return bsearch(&(Key){.id = id}, replay->keys, replay->count, sizeof(Key), compare_keys);
}

/* Parents start first, so the lives so far are all the candidates. */
static bool is_shown(const Replay *replay, const PidSet *only, const StoredProcess *process) {
    if (only->count == 0 || pids_contain(only, process->pid) ||
        pids_contain(only, process->parent_pid))
        return true;
    for (size_t i = replay->count; i-- > 0;) {
        const StoredProcess *other = &replay->lives[i].stored;
        if (other->instance == process->parent_instance ||
            (other->pid == process->parent_pid && other->updated_ns >= process->started_ns))
            return true;
    }
    return false;
}

Replay *replay_open(const char *path, const PidSet *only, Model *model, Player *player,
                    Error *error) {
    sqlite3 *db = history_open(path, HISTORY_READ, error);
    if (!db)
        return NULL;
    Replay *replay = checked(malloc(sizeof *replay));
    *replay = (Replay){.archive = {.db = db},
                       .pauses = {EVENT_PAUSE, "duration_ns, budget_ns, outcome"},
                       .cycles = {EVENT_CYCLE, "collections, scope, 0"}};
    sqlite3_stmt *query = archive_processes(&replay->archive);
    while (archive_next(&replay->archive, query)) {
        StoredProcess process;
        Totals totals;
        archive_process(query, &process, &totals);
        if (process.id == 0 || !is_shown(replay, only, &process))
            continue;
        Entry *entry =
            model_add(model, process.id, process.pid, process.command, process.started_ns);
        entry->state = ENTRY_HIDDEN;
        entry->totals = totals;
        entry->recorded_ns = process.updated_ns;
        player_cover(player, process.started_ns, process.updated_ns);
        replay->lives = reserve(replay->lives, &replay->capacity, replay->count + 1, sizeof(Life));
        replay->lives[replay->count++] = (Life){.stored = process};
    }
    replay->keys = checked(calloc(replay->count + 1, sizeof(Key)));
    for (size_t i = 0; i < replay->count; i++)
        replay->keys[i] = (Key){replay->lives[i].stored.id, i};
    qsort(replay->keys, replay->count, sizeof(Key), compare_keys);
    if (replay->archive.failed) {
        *error = replay->archive.error;
        replay_close(replay);
        return NULL;
    }
    player->position_ns = player->length_ns;
    return replay;
}

void replay_close(Replay *replay) {
    sqlite3_close(replay->archive.db);
    for (size_t i = 0; i < replay->count; i++)
        free(replay->lives[i].last);
    free(replay->lives);
    free(replay->keys);
    free(replay->pauses.lines);
    free(replay->cycles.lines);
    free(replay);
}

const char *replay_trouble(const Replay *replay) {
    return replay->archive.failed ? replay->archive.error.text : NULL;
}

static bool covers(Stretch outer, Stretch inner) {
    return outer.from_ns <= inner.from_ns && inner.to_ns <= outer.to_ns;
}

/* Widens the range to whole lives, until no life crosses its edges: in effect, to whole runs. */
static Stretch whole_runs(const Replay *replay, Stretch range) {
    Stretch run = {0, 0};
    for (size_t i = 0; i < replay->count; i++) {
        const StoredProcess *life = &replay->lives[i].stored;
        if (life->started_ns > run.to_ns && life->started_ns > range.to_ns)
            break;
        if (life->started_ns > run.to_ns && life->started_ns <= range.from_ns)
            run.from_ns = life->started_ns;
        run.to_ns = u64_max(run.to_ns, life->updated_ns);
    }
    return run;
}

static void read_ledger(Replay *replay, Ledger *ledger, Stretch range) {
    if (covers(ledger->range, range))
        return;
    ledger->range = whole_runs(replay, range);
    ledger->count = ledger->summed = 0;
    sqlite3_stmt *query = archive_query(
        &replay->archive,
        "SELECT process, time_ns, %s FROM %s WHERE time_ns BETWEEN %llu AND %llu ORDER BY time_ns",
        ledger->columns, catalog_events[ledger->type].table, ledger->range.from_ns,
        ledger->range.to_ns);
    while (archive_next(&replay->archive, query)) {
        const Key *key = find_key(replay, history_number_at(query, 0));
        if (!key)
            continue;
        ledger->lines = reserve(ledger->lines, &ledger->capacity, ledger->count + 1, sizeof(Line));
        ledger->lines[ledger->count++] = (Line){
            history_number_at(query, 1), history_number_at(query, 2), history_number_at(query, 3),
            (uint32_t)key->index, history_number_at(query, 4) != OUTCOME_FINISHED};
    }
}

static void add_line(Totals *totals, EventType type, const Line *line) {
    if (type == EVENT_CYCLE) {
        totals->global_cycles += line->detail == SCOPE_GLOBAL;
        totals->private_cycles += line->detail == SCOPE_PRIVATE;
        totals->request_cycles += line->detail == SCOPE_REQUEST ? line->amount : 0;
        return;
    }
    totals->pauses++;
    totals->abandoned_pauses += line->abandoned;
    totals->overlong_pauses += line->amount > 2 * line->detail;
    totals->pause_ns += line->amount;
    totals->pause_histogram[histogram_bucket(line->amount)]++;
    totals->longest_pause_ns = u64_max(totals->longest_pause_ns, line->amount);
    totals->budget_ns = line->detail;
}

static void sum_ledger(Ledger *ledger, Model *model) {
    for (; ledger->summed < ledger->count; ledger->summed++) {
        const Line *line = &ledger->lines[ledger->summed];
        if (line->time_ns > model->now_ns)
            break;
        Entry *entry = &model->entries[line->index];
        if (entry->state == ENTRY_RUNNING)
            add_line(&entry->totals, ledger->type, line);
    }
}

static void apply(Totals *totals, const Totals *last, const Record *record) {
    if (record->type == EVENT_PHASE) {
        totals->phase = FIELDS(record, phase)->phase;
        totals->scope = FIELDS(record, phase)->scope;
    } else if (record->type == EVENT_ASSIST) {
        totals->assist_ns += FIELDS(record, assist)->busy_ns;
    } else if (record->type == EVENT_HEAP) {
        const struct heap_event *heap = FIELDS(record, heap);
        totals->used_bytes = heap->used_bytes;
        totals->live_bytes = heap->live_bytes;
        totals->committed_bytes = heap->committed_bytes;
        totals->goal_bytes = heap->goal_bytes;
        totals->allocated_bytes = heap->allocated_bytes;
        totals->lost_bytes = heap->lost_bytes;
        totals->reclaimed_bytes = heap->reclaimed_bytes;
        totals->kept_bytes = heap->kept_bytes;
    } else if (last->stood_down && FIELDS(record, notice)->notice == last->stood_down) {
        totals->stood_down = last->stood_down;
        totals->mode = last->mode;
    }
}

/* The start of the oldest process that still lacks its level, or UINT64_MAX. */
static uint64_t oldest_lacking(const Replay *replay, size_t *index) {
    while (*index < replay->count && !replay->lives[*index].lacks_level)
        ++*index;
    return *index < replay->count ? replay->lives[*index].stored.started_ns : UINT64_MAX;
}

/* Applies the events from from_ns on to the running entries: all, or just the last of each. One
 * pass serves every process, because the tables are ordered by time alone. */
static void read_events(Replay *replay, Model *model, EventType type, uint64_t from_ns) {
    bool is_level = type == EVENT_HEAP || type == EVENT_PHASE;
    for (size_t i = 0; i < replay->count; i++)
        replay->lives[i].lacks_level = model->entries[i].state == ENTRY_RUNNING;
    size_t oldest = 0;
    sqlite3_stmt *query = archive_events(&replay->archive, type, 0, from_ns, model->now_ns);
    while (archive_next(&replay->archive, query)) {
        if (archive_event_time(query) < oldest_lacking(replay, &oldest)) {
            sqlite3_finalize(query);
            break;
        }
        const Key *key = find_key(replay, archive_event_process(query));
        if (!key || !replay->lives[key->index].lacks_level)
            continue;
        Record record;
        archive_event(query, type, &record);
        apply(&model->entries[key->index].totals, replay->lives[key->index].last, &record);
        replay->lives[key->index].lacks_level = !is_level;
    }
}

static void rewind_entry(Entry *entry, Life *life) {
    if (!life->last)
        life->last = memcpy(checked(malloc(sizeof(Totals))), &entry->totals, sizeof(Totals));
    const Totals *last = life->last;
    entry->totals = (Totals){.mode = last->stood_down ? MODE_COLLECT : last->mode};
    entry->totals.collector = last->collector;
    entry->totals.route = last->route;
    entry->totals.budget_ns = last->budget_ns;
    entry->sample_count = 0;
}

/* Sets each entry's state. Returns the range of the running ones' lives, which may be empty. */
static Stretch settle_states(Replay *replay, Model *model, bool afresh) {
    Stretch running = {UINT64_MAX, 0};
    for (size_t i = 0; i < replay->count; i++) {
        Life *life = &replay->lives[i];
        const StoredProcess *stored = &life->stored;
        Entry *entry = &model->entries[i];
        EntryState before = entry->state, over = stored->ended ? ENTRY_ENDED : ENTRY_UNFINISHED;
        entry->state = model->now_ns >= stored->updated_ns  ? over
                       : model->now_ns < stored->started_ns ? ENTRY_HIDDEN
                                                            : ENTRY_RUNNING;
        if (entry->state == ENTRY_RUNNING) {
            if (afresh || !life->last)
                rewind_entry(entry, life);
            running.from_ns = u64_min(running.from_ns, stored->started_ns);
            running.to_ns = u64_max(running.to_ns, stored->updated_ns);
        } else if (life->last) {
            entry->totals = *life->last;
            free(life->last);
            life->last = NULL;
        }
        if (entry->state == over && before != over)
            entry_observe(entry, stored->updated_ns);
    }
    return running;
}

/* Moves forward to the time, or afresh to any time. */
static void move_to(Replay *replay, Model *model, uint64_t time_ns, bool afresh) {
    uint64_t from_ns = afresh ? 0 : model->now_ns + 1;
    model->now_ns = time_ns;
    Stretch running = settle_states(replay, model, afresh);
    if (afresh)
        replay->pauses.summed = replay->cycles.summed = 0;
    if (running.from_ns > running.to_ns)
        return;
    Ledger *ledgers[] = {&replay->pauses, &replay->cycles};
    for (size_t i = 0; i < 2; i++) {
        read_ledger(replay, ledgers[i], running);
        sum_ledger(ledgers[i], model);
    }
    read_events(replay, model, EVENT_HEAP, from_ns);
    read_events(replay, model, EVENT_PHASE, from_ns);
    read_events(replay, model, EVENT_NOTICE, from_ns);
    /* Assists are only shown as a rate, so those before a seek do not matter. */
    if (!afresh)
        read_events(replay, model, EVENT_ASSIST, from_ns);
    for (size_t i = 0; i < replay->count; i++)
        if (model->entries[i].state == ENTRY_RUNNING)
            entry_observe(&model->entries[i], time_ns);
}

static bool any_running(const Replay *replay, uint64_t time_ns) {
    for (size_t i = 0; i < replay->count; i++)
        if (replay->lives[i].stored.started_ns <= time_ns &&
            time_ns < replay->lives[i].stored.updated_ns)
            return true;
    return false;
}

void replay_update(Replay *replay, Model *model, uint64_t time_ns) {
    if (time_ns == model->now_ns)
        return;
    /* A seek lands a little early and plays up to the time, which gives the rates. */
    if (time_ns < model->now_ns || time_ns - model->now_ns > RATE_WINDOW_NS)
        move_to(replay, model,
                any_running(replay, time_ns) ? u64_less(time_ns, RATE_WINDOW_NS) : time_ns, true);
    move_to(replay, model, time_ns, false);
}

/* Adds the newest events, back to window_ns and then on until there are `least` of them. */
static void read_trace(Replay *replay, Focus *focus, EventType type, Stretch range,
                       uint64_t window_ns, size_t least) {
    Record *records = checked(malloc(TRACE_RECORDS * sizeof(Record)));
    size_t count = 0;
    sqlite3_stmt *query =
        archive_events(&replay->archive, type, focus->id, range.from_ns, range.to_ns);
    while (archive_next(&replay->archive, query)) {
        archive_event(query, type, &records[count++]);
        if (count == TRACE_RECORDS || (count >= least && records[count - 1].time_ns < window_ns)) {
            sqlite3_finalize(query);
            break;
        }
    }
    while (count-- > 0)
        focus_add(focus, &records[count]);
    free(records);
}

uint64_t replay_worst_time(Replay *replay, const Entry *entry) {
    Worst worst = {0};
    archive_worst(&replay->archive, entry->id, entry->started_ns, entry->recorded_ns, &worst);
    return worst.count ? worst.pauses[0].time_ns : 0;
}

/* Ranking a whole life means reading all its pauses, so the last ranking is extended if it can be.
 */
static void update_worst(Replay *replay, const Entry *entry) {
    bool stands = replay->worst_id == entry->id;
    for (size_t i = 0; i < replay->worst.count; i++)
        stands &= replay->worst.pauses[i].time_ns <= entry->seen_ns;
    if (!stands)
        replay->worst.count = 0;
    archive_worst(&replay->archive, entry->id, stands ? replay->worst_at_ns + 1 : entry->started_ns,
                  entry->seen_ns, &replay->worst);
    replay->worst_id = entry->id;
    replay->worst_at_ns = entry->seen_ns;
}

void replay_focus(Replay *replay, Model *model, Wanted wanted) {
    Focus *focus = &model->focus;
    const Key *key = find_key(replay, wanted.id);
    if (!key) {
        focus_reset(focus, 0);
        return;
    }
    const Entry *entry = &model->entries[key->index];
    uint64_t now = entry->seen_ns, window_ns = u64_less(now, wanted.span_ns);
    bool same = focus->id == wanted.id && replay->loaded.span_ns >= wanted.span_ns &&
                replay->loaded.details >= wanted.details;
    if (same && now == replay->loaded_at_ns)
        return;
    /* The timeline wants the event before its edge too, but not at the price of a long search. */
    Stretch range = {entry->started_ns, now};
    bool continues = same && now > replay->loaded_at_ns && window_ns <= replay->loaded_at_ns;
    if (continues)
        range.from_ns = replay->loaded_at_ns + 1;
    else if (!wanted.details)
        range.from_ns = u64_max(range.from_ns, u64_less(window_ns, wanted.span_ns));
    if (!continues) {
        focus_reset(focus, wanted.id);
        replay->loaded = wanted;
    }
    replay->loaded_at_ns = now;
    bool details = replay->loaded.details;

    for (EventType type = 0; type < EVENT_TYPES; type++) {
        bool charted = type == EVENT_PHASE || type == EVENT_PAUSE || type == EVENT_ASSIST ||
                       type == EVENT_HEAP;
        if (charted || details)
            read_trace(replay, focus, type, range, charted ? window_ns : UINT64_MAX,
                       details ? DETAIL_RECORDS : 1);
    }
    if (!details)
        return;
    focus_list_threads(focus);
    if (!continues) {
        focus_clear_sites(focus, entry);
        focus->owner.updated_ns = entry->recorded_ns;
        archive_sites(&replay->archive, focus);
    }
    update_worst(replay, entry);
    focus->worst = replay->worst;
}
