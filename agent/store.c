/* The SQL that records. Values reach it only as bound parameters. */
#include "agent/store.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "agent/common/text.h"
#include "agent/common/units.h"

enum { ROWS_PER_INSERT = 32, EVENT_KEY_COLUMNS = 4, NAME_BYTES = 2048 };

typedef enum {
    FIND_PROCESS,
    ADD_PROCESS,
    SET_PROGRESS,
    SET_TOTALS,
    SET_SITE,
    ADD_FRAME,
    HAS_FRAMES,
    ADD_CAUSE,
    STATEMENTS
} Statement;

static const char *const statement_sql[STATEMENTS] = {
    [FIND_PROCESS] = "SELECT id FROM process WHERE instance = ? AND uid = ?",
    [ADD_PROCESS] = "INSERT INTO process(instance, uid, pid, namespace_pid, parent_pid,"
                    " parent_instance, started_ns, updated_ns, command)"
                    " VALUES (?, ?, ?, ?, nullif(?, 0), nullif(?, 0), ?7, ?7, ?)",
    [SET_PROGRESS] =
        "UPDATE process SET stored_events = stored_events + ?2,"
        " written_events = max(written_events, ?3), ended_ns = coalesce(ended_ns, nullif(?4, 0)),"
        " exit_code = coalesce(exit_code, nullif(?5, -1)),"
        " exit_signal = coalesce(exit_signal, nullif(?6, -1)), run = coalesce(run, nullif(?7, 0))"
        " WHERE id = ?1",
    [SET_SITE] =
        "INSERT INTO site(process, site, collected, allocated_bytes, live_bytes, lost_bytes,"
        " lost_objects, reclaimed_bytes, published_bytes, first_seen_ns, updated_ns, first_lost_ns,"
        " first_lost_bytes, last_lost_ns) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?10,"
        " iif(?6 > 0, ?10, NULL), nullif(?6, 0), iif(?6 > 0, ?10, NULL))"
        " ON CONFLICT DO UPDATE SET allocated_bytes = ?4, live_bytes = ?5, lost_bytes = ?6,"
        " lost_objects = ?7, reclaimed_bytes = ?8, published_bytes = ?9, updated_ns = ?10,"
        " first_lost_ns = coalesce(first_lost_ns, excluded.first_lost_ns),"
        " first_lost_bytes = coalesce(first_lost_bytes, excluded.first_lost_bytes),"
        " last_lost_ns = iif(?6 > lost_bytes, ?10, last_lost_ns) WHERE updated_ns <= ?10",
    [ADD_FRAME] = "INSERT INTO frame(process, site, depth, line, address, inlined, function, file,"
                  " module) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
    [HAS_FRAMES] = "SELECT 1 FROM frame WHERE process = ? AND site = ?",
    [ADD_CAUSE] = "INSERT OR IGNORE INTO pause_cause(time_ns, process, sequence, cpu_wait_ns,"
                  " last_thread_wait_ns, page_faults, rival_pid, rival_command)"
                  " VALUES (?, ?, ?, ?, ?, ?, nullif(?, 0), nullif(?, ''))",
};

/* Statements are prepared on first use: a short run needs few of them. */
struct Store {
    sqlite3 *db;
    uint64_t run;
    uint64_t horizon_ns; /* older events are in the summaries already */
    bool failed;
    Error error;
    sqlite3_stmt *statements[STATEMENTS];
    sqlite3_stmt *insert_one[EVENT_TYPES], *insert_many[EVENT_TYPES];
};

Store *store_open(sqlite3 *db, uint64_t run) {
    Store *store = checked(calloc(1, sizeof *store));
    store->db = db;
    store->run = run;
    return store;
}

void store_close(Store *store) {
    for (size_t i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(store->statements[i]);
    for (size_t i = 0; i < EVENT_TYPES; i++) {
        sqlite3_finalize(store->insert_one[i]);
        sqlite3_finalize(store->insert_many[i]);
    }
    free(store);
}

static void check(Store *store, int result) {
    if (!store->failed && result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE) {
        history_explain(store->db, &store->error);
        store->failed = true;
    }
}

static void prepare_built(Store *store, sqlite3_str *sql, sqlite3_stmt **statement) {
    char *text = checked(sqlite3_str_finish(sql));
    check(store, sqlite3_prepare_v2(store->db, text, -1, statement, NULL));
    sqlite3_free(text);
}

static sqlite3_stmt *statement_of(Store *store, Statement which) {
    if (store->statements[which])
        return store->statements[which];
    sqlite3_str *sql = sqlite3_str_new(store->db);
    if (which == SET_TOTALS) {
        /* Another recorder may have stored a later copy. The last copy of all is always right. */
        sqlite3_str_appendall(sql, "UPDATE process SET updated_ns = max(updated_ns, ?2),"
                                   " pause_histogram = ?4");
        for (size_t i = 0; i < TOTAL_COUNT; i++)
            sqlite3_str_appendf(sql, ", \"%w\" = ?", catalog_totals[i].name);
        sqlite3_str_appendall(sql, " WHERE id = ?1 AND (?3 OR updated_ns <= ?2)");
    } else {
        sqlite3_str_appendall(sql, statement_sql[which]);
    }
    prepare_built(store, sql, &store->statements[which]);
    return store->statements[which];
}

static void bind_numbers(sqlite3_stmt *statement, int first, const uint64_t *numbers,
                         size_t count) {
    for (size_t i = 0; i < count; i++)
        sqlite3_bind_int64(statement, first + (int)i, (sqlite3_int64)numbers[i]);
}

/* Binds the numbers to the first parameters. */
#define BIND(statement, ...)                                                                       \
    bind_numbers(statement, 1, (const uint64_t[]){__VA_ARGS__},                                    \
                 sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

static void bind_text(sqlite3_stmt *statement, int index, const char *text) {
    char safe[NAME_BYTES];
    sqlite3_bind_text(statement, index, text_copy_safe(safe, sizeof safe, text), -1,
                      SQLITE_TRANSIENT);
}

/* Returns the first value of the result, or 0. */
static uint64_t execute(Store *store, sqlite3_stmt *statement) {
    if (store->failed)
        return 0;
    int result = sqlite3_step(statement);
    check(store, result);
    uint64_t value = result == SQLITE_ROW ? (uint64_t)sqlite3_column_int64(statement, 0) : 0;
    sqlite3_reset(statement);
    return value;
}

void store_begin(Store *store) {
    /* Another file may have taken the name, and with it the name of our log. */
    int moved = 0;
    sqlite3_file_control(store->db, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    store->failed = moved;
    if (moved) {
        error_set(&store->error, "%s was deleted or moved; restart to record again",
                  sqlite3_db_filename(store->db, "main"));
        return;
    }
    check(store, sqlite3_exec(store->db, "BEGIN IMMEDIATE", NULL, NULL, NULL));
    store->horizon_ns = (uint64_t)history_number(
        store->db, "SELECT value FROM setting WHERE name = 'pruned_before_ns'", 0);
    if (store->horizon_ns > now_unix_ns()) /* set while the clock was wrong */
        store->horizon_ns = 0;
}

bool store_commit(Store *store, Error *error) {
    if (!store->failed)
        check(store, sqlite3_exec(store->db, "COMMIT", NULL, NULL, NULL));
    if (store->failed) {
        sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
        *error = store->error;
    }
    return !store->failed;
}

static uint64_t find_process(Store *store, const Identity *identity) {
    sqlite3_stmt *find = statement_of(store, FIND_PROCESS);
    BIND(find, identity->instance, identity->uid);
    return execute(store, find);
}

static uint64_t add_process(Store *store, const Identity *identity) {
    sqlite3_stmt *add = statement_of(store, ADD_PROCESS);
    BIND(add, identity->instance, identity->uid, (uint64_t)identity->pid, identity->namespace_pid,
         (uint64_t)identity->parent_pid, identity->parent_instance, identity->started_ns);
    bind_text(add, 8, identity->command);
    execute(store, add);
    return (uint64_t)sqlite3_last_insert_rowid(store->db);
}

static void prepare_insert(Store *store, const EventInfo *event, size_t rows,
                           sqlite3_stmt **statement) {
    sqlite3_str *sql = sqlite3_str_new(store->db);
    sqlite3_str_appendf(sql, "INSERT OR IGNORE INTO %s(time_ns, process, sequence, tid",
                        event->table);
    for (size_t i = 0; i < event->field_count; i++)
        sqlite3_str_appendf(sql, ", \"%w\"", event->fields[i].name);
    sqlite3_str_appendall(sql, ") VALUES ");
    for (size_t row = 0; row < rows; row++) {
        sqlite3_str_appendall(sql, row ? ", (?" : "(?");
        for (size_t i = 1; i < EVENT_KEY_COLUMNS + event->field_count; i++)
            sqlite3_str_appendall(sql, ",?");
        sqlite3_str_appendall(sql, ")");
    }
    prepare_built(store, sql, statement);
}

/* Inserts 1 or ROWS_PER_INSERT records of one type. Returns how many were new. */
static uint64_t insert_rows(Store *store, uint64_t process, size_t type, const Record *records,
                            const size_t *indices, size_t rows) {
    const EventInfo *event = &catalog_events[type];
    sqlite3_stmt **insert = rows == 1 ? &store->insert_one[type] : &store->insert_many[type];
    if (!*insert)
        prepare_insert(store, event, rows, insert);
    for (size_t row = 0; row < rows; row++) {
        const Record *record = &records[indices[row]];
        int first = 1 + (int)(row * (EVENT_KEY_COLUMNS + event->field_count));
        uint64_t key[EVENT_KEY_COLUMNS] = {record->time_ns, process, record->sequence, record->tid};
        bind_numbers(*insert, first, key, EVENT_KEY_COLUMNS);
        bind_numbers(*insert, first + EVENT_KEY_COLUMNS, record->fields, event->field_count);
    }
    execute(store, *insert);
    return (uint64_t)sqlite3_changes(store->db);
}

static uint64_t insert_records(Store *store, uint64_t process, const Update *update) {
    size_t waiting[EVENT_TYPES][ROWS_PER_INSERT] = {0};
    size_t counts[EVENT_TYPES] = {0};
    uint64_t stored = 0;
    for (size_t i = 0; i < update->record_count; i++) {
        const Record *record = &update->records[i];
        if (record->time_ns < store->horizon_ns)
            continue;
        waiting[record->type][counts[record->type]++] = i;
        if (counts[record->type] == ROWS_PER_INSERT) {
            stored += insert_rows(store, process, record->type, update->records,
                                  waiting[record->type], ROWS_PER_INSERT);
            counts[record->type] = 0;
        }
    }
    for (size_t type = 0; type < EVENT_TYPES; type++)
        for (size_t i = 0; i < counts[type]; i++)
            stored += insert_rows(store, process, type, update->records, &waiting[type][i], 1);
    return stored;
}

static void set_totals(Store *store, uint64_t process, const Update *update) {
    sqlite3_str *json = sqlite3_str_new(store->db);
    sqlite3_str_appendall(json, "[");
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        if (update->totals.pause_histogram[i])
            sqlite3_str_appendf(json, "%s[%lld,%lld]", sqlite3_str_length(json) > 1 ? "," : "",
                                (long long)histogram_limit_ns(i),
                                (long long)update->totals.pause_histogram[i]);
    sqlite3_str_appendall(json, "]");
    char *text = checked(sqlite3_str_finish(json));
    sqlite3_stmt *set = statement_of(store, SET_TOTALS);
    BIND(set, process, update->time_ns, update->ended);
    sqlite3_bind_text(set, 4, text, -1, SQLITE_TRANSIENT);
    sqlite3_free(text);
    bind_numbers(set, 5, update->totals.values, TOTAL_COUNT);
    execute(store, set);
}

static void set_progress(Store *store, uint64_t process, const Update *update, uint64_t stored) {
    int status = update->wait_status;
    bool known = update->ended && status != STATUS_UNKNOWN;
    int64_t code = known && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    int64_t signal = known && WIFSIGNALED(status) ? WTERMSIG(status) : -1;
    sqlite3_stmt *set = statement_of(store, SET_PROGRESS);
    BIND(set, process, stored, update->written_events, update->ended ? update->time_ns : 0,
         (uint64_t)code, (uint64_t)signal, store->run);
    execute(store, set);
}

static void set_site(Store *store, uint64_t process, const SiteUpdate *update) {
    const Site *site = &update->site;
    sqlite3_stmt *set = statement_of(store, SET_SITE);
    BIND(set, process, update->index, site->collected, site->allocated_bytes, site->live_bytes,
         site->lost_bytes, site->lost_objects, site->reclaimed_bytes, site->published_bytes,
         update->time_ns);
    execute(store, set);
}

static void add_cause(Store *store, uint64_t process, const CauseUpdate *update) {
    const PauseCause *cause = &update->cause;
    sqlite3_stmt *add = statement_of(store, ADD_CAUSE);
    BIND(add, update->time_ns, process, update->sequence, cause->cpu_wait_ns,
         cause->last_thread_wait_ns, cause->page_faults, cause->rival.pid);
    bind_text(add, 8, cause->rival.name);
    execute(store, add);
}

void store_update(Store *store, const Update *update) {
    uint64_t process = find_process(store, &update->identity);
    if (!process)
        process = add_process(store, &update->identity);
    set_progress(store, process, update, insert_records(store, process, update));
    set_totals(store, process, update);
    for (size_t i = 0; i < update->site_count; i++)
        set_site(store, process, &update->sites[i]);
    for (size_t i = 0; i < update->cause_count; i++)
        add_cause(store, process, &update->causes[i]);
}

void store_frames(Store *store, const Identity *identity, size_t site, const Stack *stack) {
    uint64_t process = find_process(store, identity);
    sqlite3_stmt *has = statement_of(store, HAS_FRAMES), *add = statement_of(store, ADD_FRAME);
    BIND(has, process, site);
    if (!process || execute(store, has))
        return;
    for (size_t depth = 0; depth < stack->depth; depth++) {
        const Frame *frame = &stack->frames[depth];
        BIND(add, process, site, depth, frame->line, frame->address, frame->inlined);
        bind_text(add, 7, frame->function);
        bind_text(add, 8, frame->file);
        bind_text(add, 9, frame->module);

        execute(store, add);
    }
}
