/* Running collector work on a stack of our own. The program's may be tiny, and whatever we left on
 * it would look like pointers later. */
#ifndef ISOGC_COLLECT_WORKER_H
#define ISOGC_COLLECT_WORKER_H

#include "libisogc/collect/mark.h"
#include "libisogc/collect/thread.h"

/* This process is the one whose heap we collect: at the start, and in a fork child. */
void worker_claim_process(void);
/* False in a vfork child, or one made without the fork handlers. */
bool worker_is_ours(void);

/* Runs the job inside the heap's gate, for a parked thread with its signals blocked. Returns false
 * if the gate is closed, enough threads are at work already, or the process is not ours. */
bool worker_run(Thread *thread, void (*job)(Marker *, void *), void *argument);

#endif
