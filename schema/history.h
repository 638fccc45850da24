/* The SQL side of the schema: the tables and views of a history, and how an older one is brought
 * up to date. docs/history.md describes the views; schema/history.c defines them.
 *
 * All times are Unix time in nanoseconds. Each event has a table event_NAME and a view:
 *
 *   event_NAME(time_ns, process, sequence, tid, FIELDS...)    words are numbers
 *   VIEW(process, pid, time_ns, tid, sequence, FIELDS...)     words are text
 *
 * The tables are clustered on (time_ns, process, sequence) and have no other index. So a range of
 * time is a seek and comes out in order, and a query about one process should add that process's
 * range: time_ns BETWEEN started_ns AND updated_ns. The key also makes storing idempotent. */
#ifndef ISOGC_SCHEMA_HISTORY_H
#define ISOGC_SCHEMA_HISTORY_H

#include <sqlite3.h>
#include <stdbool.h>

enum { HISTORY_APPLICATION_ID = 0x69736763 /* "isgc" */ };

/* The version that this release writes, kept in PRAGMA user_version. */
int schema_version(void);

/* Whether a history of this release's version has every event, field, word and total. */
bool schema_is_complete(sqlite3 *db);

/* Brings a history of that version (0 for an empty file) up to date, inside the caller's write
 * transaction. Returns an SQLite result code. */
int schema_upgrade(sqlite3 *db, int version);

#endif
