/* Pauses: the final rescue and its budget, and the pauses of the other two routes. */
#ifndef ISOGC_COLLECT_PAUSE_H
#define ISOGC_COLLECT_PAUSE_H

#include "libisogc/collect/cycle.h"

typedef enum {
    PAUSE_GAVE_VERDICT,
    PAUSE_MOVED, /* its rescue was complete, and it moved objects in place of the verdict */
    PAUSE_TOOK_SNAPSHOT,
    PAUSE_OVERRAN,
    PAUSE_UNANSWERED,
    PAUSE_HOPELESS, /* a thread has not answered for too long */
    PAUSE_FAILED,   /* queue_error says why */
} PauseResult;

/* For the driver. */

/* Whether the program has had its share of time since the last pause. */
bool pause_may_start(const Cycle *cycle);
PauseResult pause_run(Cycle *cycle, Marker *marker);
size_t pause_dirty_limit(const Cycle *cycle);
/* Learns from the round that has just ended. */
void pause_learn_page_cost(const Cycle *cycle);
/* Whether the last cycle was so light that the next cycle needs no round before its own. */
bool pause_expects_little(void);

/* For any marker. */

/* When marking in the current pause must stop; NEVER outside one. */
uint64_t pause_deadline(void);
/* Marks for as long as the world is stopped and there is work. */
void pause_help(Marker *marker);

#endif
