/* How the collector sees the program's writes: dirty tracking, else a snapshot, else by stopping
 * it. For the driver, or with the heap closed. */
#ifndef ISOGC_COLLECT_ROUTE_H
#define ISOGC_COLLECT_ROUTE_H

#include "libisogc/os/base.h"

/* Opens what the next cycle needs, and returns its route: ROUTE_UNKNOWN if the roots cannot even be
 * listed. *watching says whether dirty pages have been tracked since a global cycle ended. */
unsigned route_prepare(bool *watching);
void route_succeeded(void);
void route_failed(unsigned route, int error);
/* Tracking must start afresh. */
void route_forget(void);
/* The program wants userfaultfd for itself. */
void route_give_up_tracking(int error);
/* The program would meet a hidden child, or keeps memory from one. The errno is for the notice. */
void route_give_up_snapshots(int error);

#endif
