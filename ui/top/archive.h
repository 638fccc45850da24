/* The dashboard's queries of a history. A damaged or forged file gives odd numbers at worst: what
 * comes out meets the same promises as what agent/process.h gives. */
#ifndef ISOGC_UI_TOP_ARCHIVE_H
#define ISOGC_UI_TOP_ARCHIVE_H

#include <sqlite3.h>

#include "agent/common/error.h"
#include "ui/top/model.h"

/* A failed query gives no rows, and leaves the first reason here. */
typedef struct {
    sqlite3 *db;
    bool failed;
    Error error;
} Archive;

/* Formats the SQL as sqlite3_mprintf does. */
sqlite3_stmt *archive_query(Archive *archive, const char *format, ...);

/* Moves to the next row. After the last it finalises the query and returns false. */
bool archive_next(Archive *archive, sqlite3_stmt *query);

typedef struct {
    uint64_t id, instance, parent_instance;
    pid_t pid, parent_pid;
    const char *command; /* lasts until the next row */
    uint64_t started_ns, updated_ns;
    bool ended;
} StoredProcess;

/* Every process, in the order they started. */
sqlite3_stmt *archive_processes(Archive *archive);
void archive_process(sqlite3_stmt *query, StoredProcess *process, Totals *totals);

/* The events of one type from from_ns to to_ns, both included, newest first. Process 0 is all. */
sqlite3_stmt *archive_events(Archive *archive, EventType type, uint64_t process, uint64_t from_ns,
                             uint64_t to_ns);

/* The event's process, which is cheaper to get than the record. */
uint64_t archive_event_process(sqlite3_stmt *query);
uint64_t archive_event_time(sqlite3_stmt *query);
void archive_event(sqlite3_stmt *query, EventType type, Record *record);

/* Offers the process's longest pauses of that time. */
void archive_worst(Archive *archive, uint64_t process, uint64_t from_ns, uint64_t to_ns,
                   Worst *worst);

/* Fills the focus's empty rankings. */
void archive_sites(Archive *archive, Focus *focus);

#endif
