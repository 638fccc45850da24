/* Stopping the program's threads, and their side of it. */
#ifndef ISOGC_COLLECT_WORLD_H
#define ISOGC_COLLECT_WORLD_H

#include "libisogc/collect/thread.h"
#include "libisogc/collect/worker.h"

/* The thread's side. */

bool thread_is_parked(const Thread *thread);
/* Whether the caller is only a child that runs on a thread's storage. It never parks, or a pause
 * would take its registers for the thread's, and its death would leave the thread parked. */
INLINE bool thread_is_borrowed(void) {
    return unlikely(local.lent) && !worker_is_ours();
}
/* The context must stay valid until thread_unpark. Returns whether a signal may be on its way. */
bool thread_park(Thread *thread, const Context *context);
/* Parks so that no signal of ours can interrupt the blocking call that follows. */
void thread_park_for_call(Thread *thread, const Context *context);
/* Waits while the world is stopped. Does nothing if the thread is not parked. */
void thread_unpark(Thread *thread);

/* Honours a stop that was put off. Returns its argument, so that a fast path can end with it. */
void *thread_stop_now(void *result);

INLINE void allocator_enter(void) {
    local.in_allocator = true;
    signal_fence();
}

INLINE bool allocator_leave_finds_stop_due(void) {
    signal_fence();
    local.in_allocator = false;
    signal_fence();
    return unlikely(local.stop_is_due);
}

/* Brackets whatever takes a lock of the heap or the collector. No stop lands inside, and no fork
 * happens meanwhile. */
void heap_enter(Thread *thread);
void heap_leave(Thread *thread);
/* The same for a parked thread, which gives up rather than wait. */
bool heap_try_enter_parked(Thread *thread);
void heap_leave_parked(Thread *thread);

/* Waits until no thread is between heap_enter and heap_leave, and keeps them out. It holds the
 * registry's lock meanwhile. The program's signals must be blocked. */
void heap_close(void);
void heap_open(void);

/* The stopper's side. It is parked itself. */

typedef struct {
    bool complete;
    size_t signalled;
    int last_tid; /* the last to stop, or one that did not */
    int error;    /* minus the error, if the threads could not be listed */
} Stop;

/* Whatever the result, world_resume must follow. */
Stop world_stop(uint64_t patience_ns);
void world_resume(void);
bool world_is_stopped(void);
/* Whether the stopped threads have processors of their own, so may spin or help. */
bool world_has_spare_cpus(void);
/* Whether each thread has moved on since the last verdict. One that has not may still be holding
 * the same pointer in pieces, so this pause would be no second opinion. */
bool world_has_moved(void);
void world_note_verdict(void);

/* Interrupts the running threads that have not polled lately, so that they assist. */
void world_nudge(uint64_t now);
/* How many of the program's threads have polled since then, and whether any did so on the
 * caller's processor. SIZE_MAX if the registry is busy. */
size_t world_count_allocating(uint64_t since_ns, bool *on_this_cpu);

void world_after_fork(void);
void world_set_cpus(unsigned cpus);
unsigned world_cpus(void);

#endif
