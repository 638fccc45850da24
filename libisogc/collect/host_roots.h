/* A host's roots: the ranges that it names, less those that it excludes, and its threads' stacks.
 */
#ifndef ISOGC_COLLECT_HOST_ROOTS_H
#define ISOGC_COLLECT_HOST_ROOTS_H

#include "libisogc/collect/dirty.h"

/* Static data is found for the host, so it is kept apart from what the host adds and removes. */
typedef enum { ROOTS_ADDED, ROOTS_STATIC, ROOTS_EXCLUDED, ROOT_SETS } RootSet;

/* For the program's threads. */

/* A range with the same start as another extends it. */
void host_roots_add(RootSet set, Range range);
/* Removes the ranges that lie wholly within this one. */
void host_roots_remove(RootSet set, Range within);

/* For the driver. */

void host_roots_forget_marks(void);
/* Queues the dirty pages of the large ranges. The small ones are left to the pause. */
bool host_roots_harvest_step(Pass *pass);

/* With the world stopped and a gathering open. */
void host_roots_gather(void);
void host_stacks_gather(void);

#endif
