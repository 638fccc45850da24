/* A history changes in two ways. What is appended to events.h or shm.h becomes a new table, column
 * or word by itself. Any other change is a new entry in `migrations`. Views hold no data, so they
 * are made afresh after either. */
#include "schema/history.h"

#include "schema/catalog.h"

/* Entry N takes a history from version N to N + 1. A released entry never changes. */
static const char *const migrations[] = {
    "CREATE TABLE setting(name TEXT PRIMARY KEY, value) WITHOUT ROWID;"

    /* The owner is part of the key because any user can claim any instance. Ids are never reused,
     * since a recorder may still hold one that another has pruned. */
    "CREATE TABLE process(id INTEGER PRIMARY KEY AUTOINCREMENT, instance INTEGER NOT NULL,"
    " uid INTEGER NOT NULL, pid INTEGER NOT NULL, namespace_pid INTEGER, parent_pid INTEGER,"
    " parent_instance INTEGER, command TEXT NOT NULL, started_ns INTEGER NOT NULL,"
    " updated_ns INTEGER NOT NULL, ended_ns INTEGER, exit_code INTEGER, exit_signal INTEGER,"
    " run INTEGER, written_events INTEGER NOT NULL DEFAULT 0,"
    " stored_events INTEGER NOT NULL DEFAULT 0, pause_histogram TEXT NOT NULL DEFAULT '[]',"
    " UNIQUE(instance, uid));"
    "CREATE INDEX process_by_age ON process(updated_ns);"

    "CREATE TABLE site(process INTEGER, site INTEGER, collected INTEGER, allocated_bytes INTEGER,"
    " live_bytes INTEGER, lost_bytes INTEGER, lost_objects INTEGER, reclaimed_bytes INTEGER,"
    " published_bytes INTEGER, first_seen_ns INTEGER, updated_ns INTEGER, first_lost_ns INTEGER,"
    " first_lost_bytes INTEGER, last_lost_ns INTEGER, PRIMARY KEY(process, site)) WITHOUT ROWID;"

    "CREATE TABLE frame(process INTEGER, site INTEGER, depth INTEGER, function TEXT, file TEXT,"
    " line INTEGER, module TEXT, address INTEGER, inlined INTEGER,"
    " PRIMARY KEY(process, site, depth)) WITHOUT ROWID;"

    "CREATE TABLE pause_cause(time_ns INTEGER, process INTEGER, sequence INTEGER,"
    " cpu_wait_ns INTEGER, last_thread_wait_ns INTEGER, rival_pid INTEGER, rival_command TEXT,"
    " page_faults INTEGER, PRIMARY KEY(time_ns, process, sequence)) WITHOUT ROWID;"

    "CREATE TABLE minute(time_ns INTEGER, process INTEGER, cycles INTEGER DEFAULT 0,"
    " reclaimed_bytes INTEGER DEFAULT 0, lost_bytes INTEGER DEFAULT 0, pauses INTEGER DEFAULT 0,"
    " pause_ns INTEGER DEFAULT 0, longest_pause_ns INTEGER DEFAULT 0, assist_ns INTEGER DEFAULT 0,"
    " dirty_pages INTEGER DEFAULT 0, rescued_bytes INTEGER DEFAULT 0,"
    " published_bytes INTEGER DEFAULT 0, peak_used_bytes INTEGER DEFAULT 0,"
    " peak_live_bytes INTEGER DEFAULT 0, peak_committed_bytes INTEGER DEFAULT 0,"
    " PRIMARY KEY(time_ns, process)) WITHOUT ROWID;",
};

/* A subquery, unlike a join, costs nothing when the column is not asked for. */
#define PROCESS_AND_PID "process, (SELECT pid FROM process WHERE id = e.process) AS pid"

static const struct {
    const char *name, *select;
} fixed_views[] = {
    {"sites", "SELECT " PROCESS_AND_PID ", site, collected, allocated_bytes, live_bytes,"
              " lost_bytes, lost_objects, reclaimed_bytes, published_bytes, first_seen_ns,"
              " updated_ns, first_lost_ns, first_lost_bytes, last_lost_ns FROM site e"},
    {"frames", "SELECT " PROCESS_AND_PID ", site, depth, function, file, line, module,"
               " address, inlined FROM frame e"},
    {"pause_causes",
     "SELECT " PROCESS_AND_PID ", time_ns, sequence, cycle, duration_ns, cpu_wait_ns, last_thread,"
     " last_thread_wait_ns, rival_pid, rival_command, page_faults"
     " FROM pause_cause e CROSS JOIN event_pause USING (time_ns, process, sequence)"},
    {"pause_histograms", "SELECT p.id AS process, pid, json_extract(value, '$[0]') AS limit_ns,"
                         " json_extract(value, '$[1]') AS pauses"
                         " FROM process p, json_each(pause_histogram)"},
    {"minutes", "SELECT " PROCESS_AND_PID ", time_ns, cycles, reclaimed_bytes, lost_bytes, pauses,"
                " pause_ns, longest_pause_ns, assist_ns, dirty_pages, rescued_bytes,"
                " published_bytes, peak_used_bytes, peak_live_bytes, peak_committed_bytes"
                " FROM minute e"},
};

int schema_version(void) {
    return sizeof migrations / sizeof migrations[0];
}

/* The lists only grow, so their combined length tells which of two expansions is the later. */
static int catalog_entries(void) {
    size_t entries = TOTAL_COUNT;
    for (size_t type = 0; type < EVENT_TYPES; type++)
        entries += catalog_events[type].field_count;
    for (size_t unit = 0; unit < UNITS; unit++)
        entries += catalog_words[unit].count;
    return (int)entries;
}

bool schema_is_complete(sqlite3 *db) {
    sqlite3_stmt *query = NULL;
    sqlite3_prepare_v2(db, "SELECT value FROM setting WHERE name = 'catalog_entries'", -1, &query,
                       NULL);
    bool complete =
        sqlite3_step(query) == SQLITE_ROW && sqlite3_column_int(query, 0) >= catalog_entries();
    sqlite3_finalize(query);
    return complete;
}

static bool has_column(sqlite3 *db, const char *table, const char *column) {
    return sqlite3_table_column_metadata(db, "main", table, column, NULL, NULL, NULL, NULL, NULL) ==
           SQLITE_OK;
}

#define FIELD_COLUMN "\"%w\" INTEGER NOT NULL DEFAULT 0"

static void add_missing_columns(sqlite3 *db, sqlite3_str *sql, const char *table,
                                const FieldInfo *fields, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!has_column(db, table, fields[i].name))
            sqlite3_str_appendf(sql, "ALTER TABLE %s ADD " FIELD_COLUMN ";", table, fields[i].name);
}

static void add_event_table(sqlite3 *db, sqlite3_str *sql, const EventInfo *event) {
    if (has_column(db, event->table, NULL)) {
        add_missing_columns(db, sql, event->table, event->fields, event->field_count);
        return;
    }
    sqlite3_str_appendf(
        sql, "CREATE TABLE %s(time_ns INTEGER, process INTEGER, sequence INTEGER, tid INTEGER",
        event->table);
    for (size_t i = 0; i < event->field_count; i++)
        sqlite3_str_appendf(sql, ", " FIELD_COLUMN, event->fields[i].name);
    sqlite3_str_appendall(sql, ", PRIMARY KEY(time_ns, process, sequence)) WITHOUT ROWID;");
}

static void select_fields(sqlite3_str *sql, const FieldInfo *fields, size_t count) {
    for (const FieldInfo *field = fields; field < fields + count; field++) {
        if (!unit_is_word(field->unit)) {
            sqlite3_str_appendf(sql, ", \"%w\"", field->name);
            continue;
        }
        const WordList *list = &catalog_words[field->unit];
        sqlite3_str_appendf(sql, ", CASE \"%w\"", field->name);
        for (size_t value = 0; value < list->count; value++)
            sqlite3_str_appendf(sql, " WHEN %d THEN %Q", (int)value, list->words[value].text);
        sqlite3_str_appendf(sql, " ELSE 'unknown' END AS \"%w\"", field->name);
    }
}

static void begin_view(sqlite3_str *sql, const char *name, const char *select) {
    sqlite3_str_appendf(sql, "DROP VIEW IF EXISTS %s; CREATE VIEW %s AS %s", name, name, select);
}

static void add_views(sqlite3_str *sql) {
    begin_view(sql, "processes",
               "SELECT id AS process, pid, command, uid, namespace_pid, parent_pid,"
               " (SELECT id FROM process WHERE instance = p.parent_instance) AS parent, run,"
               " started_ns, updated_ns, ended_ns, exit_code, exit_signal,"
               " written_events AS events,"
               " max(written_events - stored_events, 0) AS dropped_events");
    select_fields(sql, catalog_totals, TOTAL_COUNT);
    sqlite3_str_appendall(sql, " FROM process p;");
    for (const EventInfo *event = catalog_events; event < catalog_events + EVENT_TYPES; event++) {
        begin_view(sql, event->view, "SELECT " PROCESS_AND_PID ", time_ns, tid, sequence");
        select_fields(sql, event->fields, event->field_count);
        sqlite3_str_appendf(sql, " FROM %s e;", event->table);
    }
    for (size_t i = 0; i < sizeof fixed_views / sizeof fixed_views[0]; i++) {
        begin_view(sql, fixed_views[i].name, fixed_views[i].select);
        sqlite3_str_appendall(sql, ";");
    }
}

int schema_upgrade(sqlite3 *db, int version) {
    for (; version < schema_version(); version++) {
        int result = sqlite3_exec(db, migrations[version], NULL, NULL, NULL);
        if (result != SQLITE_OK)
            return result;
    }
    sqlite3_str *sql = sqlite3_str_new(db);
    add_missing_columns(db, sql, "process", catalog_totals, TOTAL_COUNT);
    for (size_t type = 0; type < EVENT_TYPES; type++)
        add_event_table(db, sql, &catalog_events[type]);
    add_views(sql);
    sqlite3_str_appendf(sql,
                        "REPLACE INTO setting VALUES ('catalog_entries', %d);"
                        "PRAGMA application_id = %d; PRAGMA user_version = %d;",
                        catalog_entries(), HISTORY_APPLICATION_ID, schema_version());
    char *text = sqlite3_str_finish(sql);
    int result = text ? sqlite3_exec(db, text, NULL, NULL, NULL) : SQLITE_NOMEM;
    sqlite3_free(text);
    return result;
}
