/* The part of a history that a command was asked about: which processes, and which time. */
#ifndef ISOGC_UI_EXPORT_SELECTION_H
#define ISOGC_UI_EXPORT_SELECTION_H

#include <sqlite3.h>

#include "agent/common/error.h"
#include "agent/process.h"
#include "ui/export/filter.h"

typedef struct {
    int64_t id;
    pid_t pid;
    char *command;           /* safe text */
    uint64_t from_ns, to_ns; /* the part of its recorded life that is selected */
    uint64_t started_ns, updated_ns, dropped_events;
    uint64_t global_cycles, pauses, pause_ns, assist_ns, allocated_bytes, published_bytes,
        lost_bytes, reclaimed_bytes, kept_bytes, mode; /* totals of its whole life */
} Selected;

typedef struct {
    sqlite3 *db;
    Selected *processes; /* in order of id */
    size_t count;
    size_t left_out;             /* processes in the history that are not selected */
    uint64_t from_ns, to_ns;     /* covers every selected process */
    uint64_t since_ns, until_ns; /* the limits asked for, or 0 and INT64_MAX */
    bool last_run;
} Selection;

/* Opens the history, and reads it as it is now even while a recorder goes on writing. */
bool selection_open(Selection *selection, const Filter *filter, Error *error);
void selection_close(Selection *selection);

/* Selects from a connection that stays the caller's. `condition` is SQL on the view `processes`. */
bool selection_load(Selection *selection, sqlite3 *db, const char *condition, Error *error);
void selection_free(Selection *selection);

/* Leaves only this process selected. */
void selection_narrow(Selection *selection, size_t index);

/* NULL if that process is not selected. */
const Selected *selection_find(const Selection *selection, int64_t id);

#endif
