/* What the reading thread hands to the writing thread: all that is new about one process. */
#ifndef ISOGC_AGENT_UPDATE_H
#define ISOGC_AGENT_UPDATE_H

#include "agent/process.h"
#include "bpf/messages.h"

typedef struct {
    Site site;
    size_t index;
    uint64_t time_ns;
    bool needs_names;
} SiteUpdate;

typedef struct {
    uint64_t time_ns, sequence; /* of the pause event */
    PauseCause cause;
} CauseUpdate;

typedef struct Update {
    struct Update *next;
    Identity identity;
    Totals totals;
    uint64_t time_ns;        /* when the totals were copied; no record is later */
    uint64_t written_events; /* those that were read or given up */
    bool ended;
    int wait_status;

    Record *records;
    size_t record_count, record_capacity;
    CauseUpdate *causes;
    size_t cause_count, cause_capacity;
    SiteUpdate *sites;
    size_t site_count, site_capacity;
    Module *modules; /* present if a site needs names */
    size_t module_count;
} Update;

size_t update_bytes(const Update *update);

/* Orders the list by when the processes started, which their row ids then follow. */
Update *updates_sort(Update *list);

/* Frees the whole list. */
void updates_free(Update *list);

#endif
