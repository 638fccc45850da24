/* Which part of each thread's stack is live. The registry's lock must be held.
 *
 * Words below the stack pointer are stale, and one can keep a whole leaked queue. But a coroutine
 * may run on an array in some frame, with live frames below it. So the part below counts as dead
 * only if unwinding from the stack pointer arrives at the thread's outermost frame. */
#ifndef ISOGC_COLLECT_STACKS_H
#define ISOGC_COLLECT_STACKS_H

#include "libisogc/collect/mark.h"
#include "libisogc/collect/thread.h"

/* A thread may ask this of itself without the lock. */
bool stacks_runs_on_own(const Thread *thread, const Context *context);

/* With the world stopped: finds where each stack's live part starts, and marks from the registers.
 */
void stacks_inspect(Marker *marker);

/* After that: queues the roots, less the dead parts of stacks. Returns how many pages it queued. */
size_t stacks_queue_live(Range roots);

#endif
