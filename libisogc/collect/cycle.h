/* The collection cycle. Any thread advances it, a bounded slice at a time. */
#ifndef ISOGC_COLLECT_CYCLE_H
#define ISOGC_COLLECT_CYCLE_H

#include "libisogc/collect/mark.h"
#include "libisogc/collect/pacer.h"
#include "schema/events.h"

/* One cycle's record. It belongs to the thread that holds the driver's lock. */
typedef struct {
    uint64_t number;
    unsigned scope, trigger, route, collector;
    bool follow_up;  /* it gives the last cycle's suspects their second verdict early */
    uint64_t ticket; /* the explicit requests, and those of tools, that it answers */
    uint64_t tool_ticket;
    uint64_t started_ns, worked_ns;
    size_t young_bytes; /* allocated between the last cycle's end and this one's start */
    size_t late_bytes;  /* allocated while it ran */
    MarkTotals at_start, at_end, at_round, rescued; /* the last as of the last rescue event */
    bool has_candidates; /* marking has run dry once, and what it left has been counted */
    size_t candidate_bytes, candidates_left;
    size_t last_round_pages, last_round_objects, armed_pages;
    bool arms_late; /* not until the first rescue round, which then rescans every page */
    bool
        hurries; /* it presses hardest from the first rescue round, as the last had to in the end */
    size_t watched_pages; /* of the heap, armed at the start */
    size_t most_faults;   /* on those or others, in any one round */
    unsigned rounds, pauses, unanswered;
    Convergence convergence;
} Cycle;

/* All of these are for a parked thread inside the heap's gate. */

void cycle_start_if_due(size_t incoming, bool waiting);
/* Returns false if there was nothing to do just then. A pause may start before the deadline and
 * end after it. */
bool cycle_work(Marker *marker, uint64_t deadline_ns);

/* These are hints that any thread may read. */

bool cycle_is_active(void); /* marking or deleting */
Pressure cycle_pressure(void);
bool cycle_is_ending(void); /* a short push would get it to its verdict */
uint64_t cycle_number(void);

/* These need the heap closed, or a fork child. */

/* Drops the running cycle, and what the kernel knows of dirty pages. The next cycle is global. */
void cycle_drop(bool in_fork_child);

#endif
