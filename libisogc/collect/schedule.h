/* When cycles start, and whether the running one is keeping up: pacer.h applied to the real heap.
 */
#ifndef ISOGC_COLLECT_SCHEDULE_H
#define ISOGC_COLLECT_SCHEDULE_H

#include "libisogc/collect/delete.h"

typedef struct {
    unsigned trigger;
    bool global, follow_up;
} Start;

void schedule_init(void);
void schedule_after_fork(void);
/* With the heap closed: growth alone starts no global cycle below the one size, and stops at the
 * other. */
void schedule_set_bounds(size_t least_heap, size_t max_heap);

/* For any thread. */

void schedule_count_allocation(size_t bytes);
/* Collected memory has no allowance, so even a small heap needs cycles. */
void schedule_expect_garbage(void);
/* `incoming` is about to be allocated. `waiting` says that the thread is about to block. */
bool schedule_due(uint64_t now, size_t incoming, bool waiting, Start *start);
/* Asks for a cycle that starts after now, and returns the ticket to wait for. */
uint64_t schedule_ask(unsigned trigger, bool global);
bool schedule_has_served(uint64_t ticket);

Lag schedule_lag(size_t incoming);
/* How much free memory may stay backed. */
size_t schedule_idle_allowed(void);
/* Whether the heap is big enough to be worth a thread of ours. */
bool schedule_wants_background(void);
size_t schedule_live_bytes(void);
size_t schedule_goal_bytes(void);

/* For our own thread, about once a second. */
void schedule_tick(uint64_t now);

/* For the driver. */

void schedule_started(Cycle *cycle);
/* Whether a private-scope cycle has found so much alive that ending it would not pay. */
bool schedule_is_futile(const Cycle *cycle);
void schedule_abandoned(const Cycle *cycle, bool failed);
void schedule_marked(Cycle *cycle, bool has_verdict);
/* Returns whether a private-scope cycle is likely to come next. */
bool schedule_deleted(const Cycle *cycle, const Deletion *deletion);

#endif
