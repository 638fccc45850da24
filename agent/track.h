/* A recorder's account of one process: what it has seen, and the update that it is gathering. */
#ifndef ISOGC_AGENT_TRACK_H
#define ISOGC_AGENT_TRACK_H

#include "agent/update.h"

typedef struct {
    uint64_t digest; /* of the estimates last sent */
    size_t slot;     /* its place in the pending update, if that entry has its index */
    bool named;
} SiteMemo;

typedef struct Copy Copy;
typedef struct Program Program;

typedef struct {
    Process *process;
    Update *pending; /* NULL when nothing is new */
    Totals totals;   /* as last sampled */
    uint64_t dropped_events;
    uint64_t read_until; /* the last sequence to take from the ring; probes bring the rest */
    Copy *copy;          /* of the library, if probes are attached to it */
    Program *program;    /* its series in the metrics */

    uint64_t time_ns; /* Unix time of the latest update or record */
    uint64_t sampled_ns, refilled_ns;
    uint64_t credit; /* rows that the process may still add */
    uint64_t probed_events, probed_sequence;
    bool sites_may_differ, sites_are_young;
    SiteMemo *sites;
    size_t site_count;
} Track;

Track *track_open(Process *process);
void track_close(Track *track);

/* Moves up to `most` records from the ring to the update. Returns how many. */
size_t track_read(Track *track, size_t most);

/* Adds what a probe sent: its cause, if it has one, and with `keep_record` its record. */
void track_add_message(Track *track, const Message *message, bool keep_record);

/* Copies the totals, and with `with_sites` the sites; what changed goes into the update. */
void track_sample(Track *track, bool with_sites);

/* Gives up the update, as of the last sample. NULL if nothing is new. */
Update *track_take(Track *track);

/* Whether a site's frames are worth their cost. */
bool site_matters(const Site *site, const Totals *totals, uint64_t process_age_ns);

#endif
