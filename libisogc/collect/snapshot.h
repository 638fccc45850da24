/* Marking in a hidden child, for hosts with no dirty tracking. What was unreachable in its
 * copy-on-write snapshot still is. Only the driver calls these. A failure goes to queue_fail. */
#ifndef ISOGC_COLLECT_SNAPSHOT_H
#define ISOGC_COLLECT_SNAPSHOT_H

#include "libisogc/collect/mark.h"

/* With the world stopped. Objects that are black by now count as roots. */
void snapshot_take(Marker *marker);

typedef enum { SNAPSHOT_MARKING, SNAPSHOT_APPLYING, SNAPSHOT_APPLIED } SnapshotProgress;

/* Once the child is done, copies its marks to our objects, a few at a time. */
SnapshotProgress snapshot_step(void);

/* Kills the child, if there is one. */
void snapshot_cancel(void);
/* In a fork child, whose child it is not. */
void snapshot_forget(void);

#endif
