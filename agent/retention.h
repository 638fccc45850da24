/* Bounds a history by rolling its oldest events into per-minute summaries. */
#ifndef ISOGC_AGENT_RETENTION_H
#define ISOGC_AGENT_RETENTION_H

#include "agent/history.h"

/* UINT64_MAX means no limit. */
typedef struct {
    uint64_t event_age_ns;   /* older events are rolled up */
    uint64_t summary_age_ns; /* older summaries and processes are forgotten */
    uint64_t bytes;          /* of pages in use; the oldest data goes until it fits */
} Retention;

typedef enum { RETENTION_MET, RETENTION_MORE, RETENTION_FAILED } RetentionResult;

/* Does one short transaction's worth, so that other writers get their turn. */
RetentionResult retention_step(sqlite3 *db, const Retention *retention, uint64_t unix_now_ns,
                               Error *error);

#endif
