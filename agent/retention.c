/* Each step moves the horizon: the time before which events exist only as summaries. Recorders
 * skip events behind it, so none is counted twice. Totals and notices are never rolled up. */
#include "agent/retention.h"

#include <stdarg.h>

#include "agent/common/numbers.h"
#include "agent/common/units.h"
#include "schema/catalog.h"

enum { ROWS_PER_STEP = 20000, PROCESSES_PER_STEP = 200 };

/* Recorders are a little behind the clock, so the horizon stays further behind. */
#define IN_FLIGHT_NS (2 * SECOND)

/* total() cannot overflow, whatever a process claimed, and the cast saturates. */
#define SUM(column, value)                                                                         \
    column, "total(" value ")", "CAST(" column " + excluded." column " AS INTEGER)"
#define PEAK(column, value) column, "max(" value ")", "max(" column ", excluded." column ")"

typedef struct {
    const char *column, *aggregate, *merged;
} Rollup;

static const Rollup rollups[EVENT_TYPES][4] = {
    [EVENT_CYCLE] = {{SUM("cycles", "max(collections, 1)")},
                     {SUM("reclaimed_bytes", "reclaimed_bytes")},
                     {SUM("lost_bytes", "lost_bytes")}},
    [EVENT_PAUSE] = {{SUM("pauses", "1")},
                     {SUM("pause_ns", "duration_ns")},
                     {PEAK("longest_pause_ns", "duration_ns")}},
    [EVENT_ASSIST] = {{SUM("assist_ns", "busy_ns")}},
    [EVENT_DIRTY] = {{SUM("dirty_pages", "pages")}},
    [EVENT_RESCUE] = {{SUM("rescued_bytes", "bytes")}},
    [EVENT_PUBLISH] = {{SUM("published_bytes", "bytes")}},
    [EVENT_HEAP] = {{PEAK("peak_used_bytes", "used_bytes")},
                    {PEAK("peak_live_bytes", "live_bytes")},
                    {PEAK("peak_committed_bytes", "committed_bytes")}},
};

static __attribute__((format(printf, 3, 4))) int64_t ask(sqlite3 *db, int64_t otherwise,
                                                         const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *sql = checked(sqlite3_vmprintf(format, arguments));
    va_end(arguments);
    int64_t answer = history_number(db, sql, otherwise);
    sqlite3_free(sql);
    return answer;
}

static void append_rollup(sqlite3_str *sql, EventType type, long long before) {
    const Rollup *first = rollups[type], *rollup;
    sqlite3_str_appendall(sql, "INSERT INTO minute(time_ns, process");
    for (rollup = first; rollup->column; rollup++)
        sqlite3_str_appendf(sql, ", %s", rollup->column);
    sqlite3_str_appendf(sql, ") SELECT time_ns - time_ns %% %lld, process", (long long)MINUTE);
    for (rollup = first; rollup->column; rollup++)
        sqlite3_str_appendf(sql, ", CAST(%s AS INTEGER)", rollup->aggregate);
    sqlite3_str_appendf(sql,
                        " FROM %s WHERE time_ns < %lld GROUP BY 1, 2 ON CONFLICT DO UPDATE SET",
                        catalog_events[type].table, before);
    for (rollup = first; rollup->column; rollup++)
        sqlite3_str_appendf(sql, "%s %s = %s", rollup == first ? "" : ",", rollup->column,
                            rollup->merged);
    sqlite3_str_appendall(sql, ";");
}

/* Appends the SQL that rolls up the oldest events, if there are any before that time. */
static bool roll_up(sqlite3 *db, sqlite3_str *sql, long long before) {
    bool any = false;
    for (EventType type = 0; type < EVENT_TYPES; type++) {
        const char *table = catalog_events[type].table;
        if (type == EVENT_NOTICE || ask(db, before, "SELECT min(time_ns) FROM %s", table) >= before)
            continue;
        any = true;
        before = ask(db, before,
                     "SELECT time_ns + 1 FROM %s WHERE time_ns < %lld ORDER BY time_ns"
                     " LIMIT 1 OFFSET %d",
                     table, before, ROWS_PER_STEP);
    }
    if (!any)
        return false;
    for (EventType type = 0; type < EVENT_TYPES; type++) {
        if (rollups[type][0].column)
            append_rollup(sql, type, before);
        if (type != EVENT_NOTICE)
            sqlite3_str_appendf(sql, "DELETE FROM %s WHERE time_ns < %lld;",
                                catalog_events[type].table, before);
    }
    sqlite3_str_appendf(sql,
                        "DELETE FROM pause_cause WHERE time_ns < %lld;"
                        "REPLACE INTO setting VALUES ('pruned_before_ns', %lld);",
                        before, before);
    return true;
}

/* Appends the SQL that forgets the oldest summaries, notices and processes before that time, which
 * is not past the last event rolled up. */
static bool forget(sqlite3 *db, sqlite3_str *sql, long long before) {
    if (!ask(db, 0,
             "SELECT 1 FROM minute WHERE time_ns < %lld UNION ALL"
             " SELECT 1 FROM event_notice WHERE time_ns < %lld UNION ALL"
             " SELECT 1 FROM process WHERE updated_ns < %lld",
             before - (long long)MINUTE, before, before - (long long)MINUTE))
        return false;
    before = ask(db, before,
                 "SELECT min(%lld, coalesce((SELECT time_ns + %lld FROM minute ORDER BY time_ns"
                 " LIMIT 1 OFFSET %d), %lld), coalesce((SELECT time_ns + 1 FROM event_notice"
                 " ORDER BY time_ns LIMIT 1 OFFSET %d), %lld), coalesce((SELECT updated_ns + %lld"
                 " FROM process ORDER BY updated_ns LIMIT 1 OFFSET %d), %lld))",
                 before, (long long)MINUTE + 1, ROWS_PER_STEP, before, ROWS_PER_STEP, before,
                 (long long)MINUTE + 1, PROCESSES_PER_STEP, before);
    long long whole_minutes = before - (long long)MINUTE;
    sqlite3_str_appendf(
        sql,
        "DELETE FROM minute WHERE time_ns < %lld; DELETE FROM event_notice WHERE time_ns < %lld;"
        "DELETE FROM site WHERE process IN (SELECT id FROM process WHERE updated_ns < %lld);"
        "DELETE FROM frame WHERE process IN (SELECT id FROM process WHERE updated_ns < %lld);"
        "DELETE FROM process WHERE updated_ns < %lld;",
        whole_minutes, before, whole_minutes, whole_minutes, whole_minutes);
    return true;
}

/* Events dated in the future would never come up for rolling. They go last, and count as dropped.
 */
static bool drop_future(sqlite3 *db, sqlite3_str *sql, long long after) {
    for (const EventInfo *event = catalog_events; event < catalog_events + EVENT_TYPES; event++) {
        if (ask(db, 0, "SELECT max(time_ns) FROM %s", event->table) <= after)
            continue;
        sqlite3_str_appendf(sql,
                            "UPDATE process SET stored_events = stored_events - n FROM (SELECT"
                            " process AS owner, count(*) AS n FROM %s WHERE time_ns > %lld"
                            " GROUP BY 1) WHERE id = owner; DELETE FROM %s WHERE time_ns > %lld;",
                            event->table, after, event->table, after);
        return true;
    }
    return false;
}

static long long ago(uint64_t now_ns, uint64_t age_ns) {
    return (long long)u64_less(now_ns, u64_max(age_ns, IN_FLIGHT_NS));
}

static bool plan(sqlite3 *db, const Retention *retention, uint64_t now_ns, sqlite3_str *sql) {
    uint64_t used =
        (uint64_t)history_number(db,
                                 "SELECT (page_count - freelist_count) * page_size"
                                 " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
                                 0);
    bool too_big = used > retention->bytes;
    long long summaries_from = ago(now_ns, retention->summary_age_ns);
    long long events_from = ago(now_ns, too_big ? 0 : retention->event_age_ns);
    return roll_up(db, sql, events_from > summaries_from ? events_from : summaries_from) ||
           (too_big && drop_future(db, sql, (long long)now_ns + (long long)MINUTE)) ||
           forget(db, sql, too_big ? events_from : summaries_from);
}

RetentionResult retention_step(sqlite3 *db, const Retention *retention, uint64_t unix_now_ns,
                               Error *error) {
    sqlite3_str *sql = sqlite3_str_new(db);
    sqlite3_str_appendall(sql, "BEGIN IMMEDIATE;");
    RetentionResult result = plan(db, retention, unix_now_ns, sql) ? RETENTION_MORE : RETENTION_MET;
    sqlite3_str_appendall(sql, "COMMIT");
    char *text = checked(sqlite3_str_finish(sql));
    if (result == RETENTION_MORE && sqlite3_exec(db, text, NULL, NULL, NULL) != SQLITE_OK) {
        history_explain(db, error);
        sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
        result = RETENTION_FAILED;
    }
    sqlite3_free(text);
    return result;
}
