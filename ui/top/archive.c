/* SQL for the replay. It reads the tables, not the views, which turn words into text. */
#include "ui/top/archive.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/history.h"

static void fail(Archive *archive) {
    if (!archive->failed)
        history_explain(archive->db, &archive->error);
    archive->failed = true;
}

sqlite3_stmt *archive_query(Archive *archive, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *sql = checked(sqlite3_vmprintf(format, arguments));
    va_end(arguments);
    sqlite3_stmt *query = NULL;
    if (sqlite3_prepare_v2(archive->db, sql, -1, &query, NULL) != SQLITE_OK)
        fail(archive);
    sqlite3_free(sql);
    return query;
}

bool archive_next(Archive *archive, sqlite3_stmt *query) {
    int result = query ? sqlite3_step(query) : SQLITE_DONE;
    if (result == SQLITE_ROW)
        return true;
    if (result != SQLITE_DONE)
        fail(archive);
    sqlite3_finalize(query);
    return false;
}

/* Free it with sqlite3_free. */
static char *column_list(const FieldInfo *fields, size_t count) {
    sqlite3_str *list = sqlite3_str_new(NULL);
    for (size_t i = 0; i < count; i++)
        sqlite3_str_appendf(list, ", \"%w\"", fields[i].name);
    return checked(sqlite3_str_finish(list));
}

sqlite3_stmt *archive_processes(Archive *archive) {
    char *totals = column_list(catalog_totals, TOTAL_COUNT);
    sqlite3_stmt *query = archive_query(
        archive,
        "SELECT id, instance, parent_instance, pid, parent_pid, command, started_ns, updated_ns,"
        " ended_ns IS NOT NULL, pause_histogram %s FROM process ORDER BY started_ns, id",
        totals);
    sqlite3_free(totals);
    return query;
}

/* The text is [[limit_ns,count],...]. SQLite's JSON functions would take most of the time that
 * opening a history of many processes takes. */
static void read_histogram(const char *text, uint64_t histogram[HISTOGRAM_BUCKETS]) {
    for (char *end; (text = strpbrk(text, "0123456789")); text = end) {
        uint64_t limit_ns = strtoull(text, &end, 10);
        uint64_t count = strtoull(end + (*end == ','), &end, 10);
        histogram[histogram_bucket(u64_less(limit_ns, 1))] = u64_min(count, INT64_MAX);
    }
}

void archive_process(sqlite3_stmt *query, StoredProcess *process, Totals *totals) {
    *process = (StoredProcess){
        .id = history_number_at(query, 0),
        .instance = history_number_at(query, 1),
        .parent_instance = history_number_at(query, 2),
        .pid = sqlite3_column_int(query, 3),
        .parent_pid = sqlite3_column_int(query, 4),
        .command = history_text_at(query, 5),
        .started_ns = history_number_at(query, 6),
        .updated_ns = u64_max(history_number_at(query, 6), history_number_at(query, 7)),
        .ended = sqlite3_column_int(query, 8),
    };
    *totals = (Totals){0};
    read_histogram(history_text_at(query, 9), totals->pause_histogram);
    for (int i = 0; i < TOTAL_COUNT; i++)
        totals->values[i] = history_number_at(query, 10 + i);
}

static sqlite3_stmt *query_events(Archive *archive, EventType type, uint64_t process,
                                  uint64_t from_ns, uint64_t to_ns, const char *order, int most) {
    const EventInfo *event = &catalog_events[type];
    char *fields = column_list(event->fields, event->field_count);
    sqlite3_stmt *query = archive_query(
        archive,
        "SELECT process, time_ns, sequence, tid %s FROM %s WHERE time_ns BETWEEN %llu AND %llu"
        " AND %s = %llu ORDER BY %s LIMIT %d",
        fields, event->table, from_ns, to_ns, process ? "+process" : "0", process, order, most);
    sqlite3_free(fields);
    return query;
}

sqlite3_stmt *archive_events(Archive *archive, EventType type, uint64_t process, uint64_t from_ns,
                             uint64_t to_ns) {
    return query_events(archive, type, process, from_ns, to_ns,
                        "time_ns DESC, process DESC, sequence DESC", -1);
}

void archive_worst(Archive *archive, uint64_t process, uint64_t from_ns, uint64_t to_ns,
                   Worst *worst) {
    sqlite3_stmt *query = query_events(archive, EVENT_PAUSE, process, from_ns, to_ns,
                                       "duration_ns DESC", WORST_PAUSES);
    for (Record record; archive_next(archive, query); worst_offer(worst, &record))
        archive_event(query, EVENT_PAUSE, &record);
}

uint64_t archive_event_process(sqlite3_stmt *query) {
    return history_number_at(query, 0);
}

uint64_t archive_event_time(sqlite3_stmt *query) {
    return history_number_at(query, 1);
}

void archive_event(sqlite3_stmt *query, EventType type, Record *record) {
    *record = (Record){.time_ns = archive_event_time(query),
                       .sequence = history_number_at(query, 2),
                       .tid = (uint32_t)history_number_at(query, 3),
                       .type = type};
    for (size_t i = 0; i < catalog_events[type].field_count; i++)
        record->fields[i] = history_number_at(query, 4 + (int)i);
}

static void rank_sites(Archive *archive, Selected *owner, Ranking *ranking, Order order,
                       const char *column) {
    char condition[160];
    snprintf(condition, sizeof condition, "%s > 0 ORDER BY %s DESC LIMIT %d", column, column,
             RANKED_SITES);
    Selection selection = {.db = archive->db, .processes = owner, .count = 1};
    if (!sites_read(&selection, condition, ranking_add, ranking, &archive->error))
        archive->failed = true;
    ranking_sort(ranking, order);
}

void archive_sites(Archive *archive, Focus *focus) {
    rank_sites(archive, &focus->owner, &focus->leaks, BY_LOST, "lost_bytes * (NOT collected)");
    rank_sites(archive, &focus->owner, &focus->publishers, BY_PUBLISHED, "published_bytes");
}
