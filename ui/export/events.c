/* Merges the event tables, each of which is already in order of time.
 *
 * Stepping SQLite and fetching each column through its API costs several times the scan itself. So
 * the query's WHERE clause hands each row to a function of ours, which fills a batch and lets a
 * row through only when the batch is full. */
#include "ui/export/events.h"

#include <stdlib.h>

#include "agent/history.h"

enum { BATCH = 256, KEY_ARGUMENTS = 2 };

typedef struct {
    const Selection *selection;
    EventType type;
    sqlite3_stmt *query;                  /* NULL once it has no more rows */
    size_t offsets[EVENT_MAX_FIELDS + 2]; /* where in an Event each further argument goes */
    Event batch[BATCH];
    size_t next, count;
} Cursor;

static void take_row(sqlite3_context *call, int count, sqlite3_value **values) {
    Cursor *cursor = sqlite3_user_data(call);
    Event *event = &cursor->batch[cursor->count];
    event->process = selection_find(cursor->selection, sqlite3_value_int64(values[1]));
    if (!event->process)
        return;
    event->index = (size_t)(event->process - cursor->selection->processes);
    event->type = cursor->type;
    event->time_ns = (uint64_t)sqlite3_value_int64(values[0]);
    for (int i = KEY_ARGUMENTS; i < count; i++)
        *(uint64_t *)((char *)event + cursor->offsets[i - KEY_ARGUMENTS]) =
            (uint64_t)sqlite3_value_int64(values[i]);
    if (++cursor->count == BATCH)
        sqlite3_result_int(call, 1);
}

static bool open_cursor(Cursor *cursor, Columns columns) {
    const Selection *selection = cursor->selection;
    const EventInfo *info = &catalog_events[cursor->type];
    /* With every process selected, no event is left out for lying beyond its process's life. */
    uint64_t from = selection->left_out ? selection->from_ns : selection->since_ns;
    uint64_t to = selection->left_out ? selection->to_ns : selection->until_ns;
    sqlite3_str *sql = sqlite3_str_new(selection->db);
    sqlite3_str_appendf(sql, "SELECT 1 FROM %s WHERE time_ns BETWEEN %lld AND %lld", info->table,
                        (long long)from, (long long)to);
    if (selection->left_out)
        sqlite3_str_appendf(sql, " AND +process BETWEEN %lld AND %lld",
                            (long long)selection->processes[0].id,
                            (long long)selection->processes[selection->count - 1].id);
    sqlite3_str_appendf(sql, " AND %s(time_ns, process", info->table);
    size_t *offset = cursor->offsets;
    if (columns & COLUMN_SEQUENCE) {
        sqlite3_str_appendall(sql, ", sequence");
        *offset++ = offsetof(Event, sequence);
    }
    if (columns & COLUMN_TID) {
        sqlite3_str_appendall(sql, ", tid");
        *offset++ = offsetof(Event, tid);
    }
    for (size_t i = 0; i < info->field_count; i++)
        if (columns >> i & 1) {
            sqlite3_str_appendf(sql, ", \"%w\"", info->fields[i].name);
            *offset++ = offsetof(Event, fields) + i * sizeof(uint64_t);
        }
    sqlite3_str_appendall(sql, ") ORDER BY time_ns, process, sequence");
    char *text = checked(sqlite3_str_finish(sql));
    bool opened =
        sqlite3_create_function(selection->db, info->table, -1, SQLITE_UTF8 | SQLITE_DIRECTONLY,
                                cursor, take_row, NULL, NULL) == SQLITE_OK &&
        sqlite3_prepare_v2(selection->db, text, -1, &cursor->query, NULL) == SQLITE_OK;
    sqlite3_free(text);
    return opened;
}

static bool refill(Cursor *cursor) {
    cursor->next = cursor->count = 0;
    int result = cursor->query ? sqlite3_step(cursor->query) : SQLITE_DONE;
    if (result == SQLITE_DONE) {
        sqlite3_finalize(cursor->query);
        cursor->query = NULL;
    }
    return result == SQLITE_DONE || result == SQLITE_ROW;
}

static bool comes_before(const Cursor *left, const Cursor *right) {
    const Event *a = &left->batch[left->next], *b = &right->batch[right->next];
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns;
    return a->index != b->index ? a->index < b->index : a->sequence < b->sequence;
}

static bool merge(Cursor **cursors, size_t count, EventVisitor *visit, void *context) {
    while (count > 0) {
        size_t first = 0;
        for (size_t i = 1; i < count; i++)
            if (comes_before(cursors[i], cursors[first]))
                first = i;
        Cursor *cursor = cursors[first];
        if (!visit(context, &cursor->batch[cursor->next]))
            return true;
        if (++cursor->next < cursor->count)
            continue;
        if (!refill(cursor))
            return false;
        if (cursor->count == 0)
            cursors[first] = cursors[--count];
    }
    return true;
}

bool events_read(const Selection *selection, const Columns wanted[EVENT_TYPES], EventVisitor *visit,
                 void *context, Error *error) {
    Cursor *cursors = checked(calloc(EVENT_TYPES, sizeof *cursors)), *active[EVENT_TYPES];
    size_t count = 0;
    bool read = true;
    for (EventType type = 0; type < EVENT_TYPES && read && selection->count; type++) {
        Cursor *cursor = &cursors[type];
        cursor->selection = selection;
        cursor->type = type;
        read = !wanted[type] || (open_cursor(cursor, wanted[type]) && refill(cursor));
        if (cursor->count)
            active[count++] = cursor;
    }
    read = (read && merge(active, count, visit, context)) || history_explain(selection->db, error);
    for (size_t type = 0; type < EVENT_TYPES; type++)
        sqlite3_finalize(cursors[type].query);
    free(cursors);
    return read;
}
