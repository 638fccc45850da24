/* Collector work on the program's own threads, in bounded slices. */
#ifndef ISOGC_COLLECT_ASSIST_H
#define ISOGC_COLLECT_ASSIST_H

#include "libisogc/collect/thread.h"

/* The thread has allocated `allocated` bytes since it last polled, and is about to take `incoming`
 * more. It starts a cycle or helps one along if it should. Returns when to poll next, in bytes. */
size_t assist_poll(Thread *thread, size_t allocated, size_t incoming, bool may_start_thread);
/* The thread is about to wait for its next request. */
void assist_before_waiting(Thread *thread);
/* Runs a whole cycle that starts after now. */
void assist_collect(Thread *thread, unsigned trigger, bool global);
/* One slice, whether it is due or not. Returns whether there was work. */
bool assist_once(Thread *thread, uint64_t length_ns);

/* For a thread that has just parked because it was interrupted, with signals blocked. */
void assist_when_interrupted(Thread *thread);
/* The thread has lost the time since then to the collector, and has earned a rest. */
void assist_rest(Thread *thread, uint64_t since_ns);
/* Reports what the thread has not yet. */
void assist_report(Thread *thread);

void assist_after_fork(void);

#endif
