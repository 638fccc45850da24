/* The plan: how large the heap may grow, what each cycle teaches about that, and whether the
 * running one is keeping up. It is pacer.h applied to the real heap. */
#ifndef ISOGC_COLLECT_PLAN_H
#define ISOGC_COLLECT_PLAN_H

#include "libisogc/collect/delete.h"
#include "libisogc/heap/spans.h"

/* Two verdicts are this far apart in allocation, or else in time, so that a pointer that was in
 * pieces for a moment is whole again. */
#define SECOND_VERDICT_BYTES (2 * MIB)
#define SECOND_VERDICT_NS (SECOND / 2)

/* What schedule.c goes by. The driver writes these, but where it says otherwise. Any thread reads
 * them, as hints. Sizes are bytes. */
typedef struct {
    _Alignas(64) _Atomic size_t allocated; /* by all threads, freed or not */
    _Alignas(64) _Atomic size_t trigger, goal, headroom, live, nursery, ceiling;
    _Atomic size_t least_heap;
    _Atomic size_t net_at_end; /* lowered by any thread, as the program frees */
    _Atomic size_t allocated_at_end, allocated_at_global;
    _Atomic size_t promoted; /* by private-scope cycles since the last global one */
    _Atomic uint64_t ended_ns, global_ended_ns, global_cost_ns, retry_ns;
    _Atomic unsigned idle_cycles; /* our own thread writes it too, when the program goes quiet */
    _Atomic unsigned since_global;
    _Atomic bool wants_background, wants_follow_up, wants_trial, can_follow_up;
    _Atomic bool grew; /* that is why the last global cycle ran */
    _Atomic bool marking, deleting, deleting_globally;
} Outlook;

extern HIDDEN Outlook plan;

void plan_init(void);
void plan_after_fork(void);
/* With the heap closed: growth alone starts no global cycle below the one size, and stops at the
 * other. */
void plan_set_bounds(size_t least_heap, size_t max_heap);

/* For any thread. `incoming` is about to be allocated. */

/* Allocated since the last verdict, and not freed. */
size_t plan_young_bytes(void);
/* What only a global cycle could reclaim. */
size_t plan_old_bytes(size_t incoming);
Lag plan_lag(size_t incoming);
/* Whether the heap is big enough to be worth a thread of ours. */
bool plan_wants_background(void);

/* For the driver. */

void plan_started(Cycle *cycle);
/* Whether a private-scope cycle has found so much alive that ending it would not pay. */
bool plan_is_futile(const Cycle *cycle);
/* Returns whether cycles have failed so often that nobody should wait for one. */
bool plan_abandoned(const Cycle *cycle, bool failed);
void plan_marked(Cycle *cycle, bool has_verdict);
/* Returns whether a private-scope cycle is likely to come next. */
bool plan_deleted(const Cycle *cycle, const Deletion *deletion);

#endif
