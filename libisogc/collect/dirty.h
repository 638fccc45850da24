/* The heap's dirty pages. Only the thread that drives the cycle calls these. Each step is short,
 * and returns whether more remain. A failure goes to queue_fail. */
#ifndef ISOGC_COLLECT_DIRTY_H
#define ISOGC_COLLECT_DIRTY_H

#include "libisogc/os/base.h"

/* One pass over the heap or the roots. Zero it to start. */
typedef struct {
    Address cursor;
    Address untracked;    /* roots only: where the next untracked mapping is, if past the cursor */
    size_t pages;         /* found dirty, and queued */
    size_t fixed_pages;   /* those of them that can never be armed */
    bool in_pause;        /* then nothing is armed, so that an abandoned pause has cost nothing */
    bool expects_few;     /* dirty pages, so longer steps are no slower */
    bool stacks_too;      /* outside a pause: queue the live ends of the stacks, as last seen */
    size_t faulted_pages; /* of those, about how many cost the program a fault */
} Pass;

/* Starts a global cycle's watch on the spans in use, and queues those that hold black objects. */
bool dirty_watch_step(Pass *pass, bool arm);
/* Queues the dirty pages that may hold black objects. */
bool dirty_harvest_step(Pass *pass);
/* Stops paying for faults, when no private-scope cycle will read them. */
bool dirty_disarm_step(Pass *pass);
/* The heap is no longer tracked. */
void dirty_forget(void);

#endif
