/* The heap's dirty pages. These are for the thread that drives the cycle, unless they say
 * otherwise. Each step is short, and returns whether more remain. A failure goes to queue_fail. */
#ifndef ISOGC_COLLECT_DIRTY_H
#define ISOGC_COLLECT_DIRTY_H

#include "libisogc/os/base.h"

/* One pass over the heap or the roots. Zero it to start. */
typedef struct {
    Address cursor;
    Address untracked;  /* roots only: where the next untracked mapping is, if past the cursor */
    size_t pages;       /* found dirty, and queued */
    size_t fixed_pages; /* those of them that can never be armed */
    bool in_pause; /* roots only: nothing is armed, so that an abandoned pause has cost nothing */
    bool expects_few;     /* dirty pages, so longer steps are no slower */
    bool stacks_too;      /* outside a pause: queue the live ends of the stacks, as last seen */
    size_t faulted_pages; /* of those, about how many cost the program a fault */
} Pass;

/* Starts a global cycle's watch on the spans in use, and queues those that hold black objects. */
bool dirty_watch_step(Pass *pass, bool arm);
/* Queues the dirty pages that may hold black objects. */
bool dirty_harvest_step(Pass *pass);
/* The same in one go, arming nothing. Returns how many pages, and may stop once they are too many.
 */
size_t dirty_harvest_in_pause(size_t too_many);
/* Takes a step of that, for any worker. The scan is what grows with the heap in a pause. */
bool dirty_help_pause(void);
/* Stops paying for faults, when no private-scope cycle will read them. */
bool dirty_disarm_step(Pass *pass);
/* The heap is no longer tracked. */
void dirty_forget(void);
/* Tracks what the heap has grown by, which the next step would otherwise do. For any worker. */
void dirty_track_growth(void);

#endif
