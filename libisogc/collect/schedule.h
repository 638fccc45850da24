/* When cycles start. */
#ifndef ISOGC_COLLECT_SCHEDULE_H
#define ISOGC_COLLECT_SCHEDULE_H

#include "libisogc/collect/plan.h"

typedef struct {
    unsigned trigger;
    bool global, follow_up;
} Start;

void schedule_after_fork(void);

/* For any thread. */

void schedule_count_allocation(size_t bytes);
/* Collected memory has no allowance, so even a small heap needs cycles. */
void schedule_expect_garbage(void);
/* `incoming` is about to be allocated. `waiting` says that the thread is about to block. */
bool schedule_due(uint64_t now, size_t incoming, bool waiting, Start *start);
/* Asks for a cycle that starts after now, and returns the ticket to wait for. */
uint64_t schedule_ask(unsigned trigger, bool global);
bool schedule_has_served(uint64_t ticket);

/* How much free memory may stay backed. */
size_t schedule_idle_allowed(void);
/* The same, for memory that is backed ahead of its first use. */
size_t schedule_backing_allowed(void);

/* For our own thread, about once a second. */
void schedule_tick(uint64_t now);

/* For the driver. */

/* The cycle is starting, and will answer what has been asked so far. */
void schedule_take_tickets(Cycle *cycle);
/* Whoever waits for it may go on. */
void schedule_serve(const Cycle *cycle, bool completed);

#endif
