/* Turns a filter into a list of processes and a range of time. */
#include "ui/export/selection.h"

#include <stdlib.h>
#include <string.h>

#include "agent/common/text.h"
#include "agent/history.h"

static void cover_processes(Selection *selection) {
    selection->from_ns = selection->count ? UINT64_MAX : 0;
    selection->to_ns = 0;
    for (size_t i = 0; i < selection->count; i++) {
        const Selected *process = &selection->processes[i];
        selection->from_ns = u64_min(selection->from_ns, process->from_ns);
        u64_raise(&selection->to_ns, process->to_ns);
    }
}

static Selected read_process(sqlite3_stmt *row) {
    Selected process = {.id = sqlite3_column_int64(row, 0),
                        .pid = sqlite3_column_int(row, 1),
                        .command = text_make_safe(checked(strdup(history_text_at(row, 2)))),
                        .mode = (uint64_t)catalog_find_word(UNIT_MODE, history_text_at(row, 3))};
    uint64_t *numbers[] = {
        &process.started_ns,    &process.updated_ns,      &process.dropped_events,
        &process.global_cycles, &process.pauses,          &process.pause_ns,
        &process.assist_ns,     &process.allocated_bytes, &process.published_bytes,
        &process.lost_bytes,    &process.reclaimed_bytes, &process.kept_bytes};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        *numbers[i] = history_number_at(row, 4 + (int)i);
    process.from_ns = process.started_ns;
    process.to_ns = process.updated_ns;
    return process;
}

bool selection_load(Selection *selection, sqlite3 *db, const char *condition, Error *error) {
    *selection = (Selection){.db = db, .until_ns = INT64_MAX};
    char *sql = checked(sqlite3_mprintf(
        "SELECT process, pid, command, mode, started_ns, max(updated_ns, started_ns),"
        " dropped_events, global_cycles, pauses, pause_ns, assist_ns, allocated_bytes,"
        " published_bytes, lost_bytes, reclaimed_bytes, kept_bytes"
        " FROM processes WHERE %s ORDER BY process",
        condition));
    sqlite3_stmt *query = NULL;
    int result = sqlite3_prepare_v2(db, sql, -1, &query, NULL);
    sqlite3_free(sql);
    for (size_t capacity = 0; query && (result = sqlite3_step(query)) == SQLITE_ROW;) {
        selection->processes =
            reserve(selection->processes, &capacity, selection->count + 1, sizeof(Selected));
        selection->processes[selection->count++] = read_process(query);
    }
    bool loaded = result == SQLITE_DONE || history_explain(db, error);
    sqlite3_finalize(query);
    cover_processes(selection);
    return loaded;
}

static char *condition_for(const Filter *filter, int64_t run) {
    sqlite3_str *sql = sqlite3_str_new(NULL);
    /* The + keeps SQLite off the index, which would cost it a sort. */
    sqlite3_str_appendf(sql, "+updated_ns >= %lld", (long long)filter->since_ns);
    if (filter->until_ns)
        sqlite3_str_appendf(sql, " AND started_ns <= %lld", (long long)filter->until_ns);
    if (filter->command)
        sqlite3_str_appendf(sql, " AND instr(lower(command), lower(%Q))", filter->command);
    for (size_t i = 0; i < filter->only.count; i++)
        sqlite3_str_appendf(sql, "%s%d%s", i ? "," : " AND pid IN (", (int)filter->only.pids[i],
                            i + 1 < filter->only.count ? "" : ")");
    if (run >= 0)
        sqlite3_str_appendf(sql, " AND run = %lld", (long long)run);
    return checked(sqlite3_str_finish(sql));
}

static void limit_time(Selection *selection, const Filter *filter) {
    selection->since_ns = filter->since_ns;
    selection->until_ns = filter->until_ns ? filter->until_ns : INT64_MAX;
    for (size_t i = 0; i < selection->count; i++) {
        Selected *process = &selection->processes[i];
        process->from_ns = u64_max(process->from_ns, selection->since_ns);
        process->to_ns = u64_min(process->to_ns, selection->until_ns);
    }
    cover_processes(selection);
}

bool selection_open(Selection *selection, const Filter *filter, Error *error) {
    *selection = (Selection){0};
    sqlite3 *db = history_open(filter->path, HISTORY_READ, error);
    if (!db)
        return false;
    sqlite3_exec(db, "BEGIN", NULL, NULL, NULL);
    /* A history that only the agent wrote has no runs, and is taken whole. */
    int64_t run = !filter->last_run ? -1
                                    : history_number(db,
                                                     "SELECT run FROM processes WHERE run NOT NULL"
                                                     " ORDER BY started_ns DESC LIMIT 1",
                                                     -1);
    char *condition = condition_for(filter, run);
    bool opened = selection_load(selection, db, condition, error);
    sqlite3_free(condition);
    selection->left_out =
        (size_t)history_number(db, "SELECT count(*) FROM processes", 0) - selection->count;
    selection->last_run = run >= 0;
    limit_time(selection, filter);
    if (opened && selection->count == 0 && (filter->only.count || filter->command))
        opened = error_set(error, "no process in %s matches", sqlite3_db_filename(db, "main"));
    if (!opened)
        selection_close(selection);
    return opened;
}

void selection_free(Selection *selection) {
    for (size_t i = 0; i < selection->count; i++)
        free(selection->processes[i].command);
    free(selection->processes);
    *selection = (Selection){0};
}

void selection_close(Selection *selection) {
    sqlite3_close(selection->db);
    selection_free(selection);
}

void selection_narrow(Selection *selection, size_t index) {
    for (size_t i = 0; i < selection->count; i++)
        if (i != index)
            free(selection->processes[i].command);
    selection->processes[0] = selection->processes[index];
    selection->left_out += selection->count - 1;
    selection->count = 1;
    cover_processes(selection);
}

const Selected *selection_find(const Selection *selection, int64_t id) {
    if (selection->count == 0)
        return NULL;
    /* This runs for every event, and ids are mostly consecutive. */
    uint64_t guess = (uint64_t)id - (uint64_t)selection->processes[0].id;
    if (guess < selection->count && selection->processes[guess].id == id)
        return &selection->processes[guess];
    for (size_t low = 0, high = selection->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (selection->processes[middle].id == id)
            return &selection->processes[middle];
        if (selection->processes[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}
