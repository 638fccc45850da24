/* The roots: every page outside the heap that the program could have stored a pointer in.
 *
 * Only the thread that drives the cycle calls these. Each step is short, and returns whether more
 * remain. A failure goes to queue_fail. */
#ifndef ISOGC_COLLECT_ROOTS_H
#define ISOGC_COLLECT_ROOTS_H

#include "libisogc/collect/dirty.h"
#include "libisogc/collect/mark.h"

/* With dirty tracking. */

/* Starts a cycle's watch. For a global cycle it makes every root dirty, so the rounds scan them. */
bool roots_watch_step(Pass *pass, bool global);
/* Queues the dirty roots, and all of any mapping that is not tracked. */
bool roots_harvest_step(Pass *pass);

/* Without it, with the world stopped or in a snapshot of it. */

void roots_queue_all(void);
/* Before a snapshot: finds the mappings that it will not capture, being shared or not inherited. */
void roots_find_uncaptured(void);
void roots_mark_uncaptured(Marker *marker);
/* For any thread, around a call that may make or move such a mapping. */
void roots_change_begins(void);
void roots_change_ends(void);

#endif
