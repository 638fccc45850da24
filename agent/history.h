/* Opens a history, and says in plain words why one cannot be used. */
#ifndef ISOGC_AGENT_HISTORY_H
#define ISOGC_AGENT_HISTORY_H

#include <limits.h>
#include <sqlite3.h>
#include <stdint.h>

#include "agent/common/error.h"

typedef enum {
    HISTORY_READ,  /* the file must exist */
    HISTORY_WRITE, /* it is created if need be, readable by its owner alone */
} HistoryAccess;

/* $XDG_STATE_HOME/isogc/history.db, or the same under ~/.local/state. */
bool history_default_path(char path[PATH_MAX], Error *error);

/* A NULL path means the default. An older history is brought up to date; anything else that is not
 * a current history is left untouched. The connection is for one thread at a time; close it with
 * sqlite3_close. */
sqlite3 *history_open(const char *path, HistoryAccess access, Error *error);

/* For a connection that will write much. */
void history_tune_for_writing(sqlite3 *db);

/* Describes the connection's latest failure, with the file's name. Returns false. */
bool history_explain(sqlite3 *db, Error *error);

/* The first value of a query's first row, or `otherwise` if there is none or it is NULL. */
int64_t history_number(sqlite3 *db, const char *sql, int64_t otherwise);

/* A column of the current row. A negative number is 0, and NULL is 0 or "". */
uint64_t history_number_at(sqlite3_stmt *row, int column);
const char *history_text_at(sqlite3_stmt *row, int column);

#endif
