/* The collector's policy, as pure functions of numbers. */
#ifndef ISOGC_COLLECT_PACER_H
#define ISOGC_COLLECT_PACER_H

#include "libisogc/os/base.h"

#define LEAST_HEADROOM (8 * MIB)
/* Without a nursery, cycles of a small heap would come too often for their fixed costs. */
#define LEAST_SOLE_HEADROOM (3 * LEAST_HEADROOM)
#define LEAST_NURSERY (8 * MIB)

/* What a global cycle found. All are bytes. */
typedef struct {
    size_t live;          /* marked */
    size_t unscanned;     /* those of them that can hold no pointer */
    size_t held;          /* still in use for good: the live, the kept and the caches */
    size_t garbage;       /* reclaimed, or waiting for its second verdict */
    size_t allocated;     /* while the cycle ran */
    size_t floating;      /* those of them that were marked */
    size_t ceiling;       /* what the heap must stay under, or SIZE_MAX */
    bool garbage_lingers; /* the second verdict takes another global cycle */
    bool has_nursery;     /* private-scope cycles are paying */
    bool alone;           /* see Standing */
    bool one_cpu;
    bool marker_is_free; /* marking has a processor to itself, and one verdict is enough */
} Findings;

typedef struct {
    size_t trigger; /* start the next global cycle when this much is in use */
    size_t goal;    /* and end it by this */
} Plan;

Plan pacer_plan(Findings findings);
/* Whether a global cycle found enough to say that the program loses memory, and is not just
 * growing. */
bool pacer_found_garbage(size_t garbage, size_t live);

/* Whether marking has fallen behind allocation, so that allocating threads must assist. */
bool pacer_behind(size_t marked, size_t expected, size_t allocated, size_t runway);

/* How many dirty pages a pause can rescan. */
size_t pacer_dirty_limit(uint64_t budget_ns, uint64_t ns_per_page);

/* How many global cycles should leave the heap unarmed while they mark, after one that armed this
 * many pages and saw this many faults. */
unsigned pacer_late_armings(size_t pages, size_t faults);

/* How many objects a pause can mark. */
size_t pacer_object_limit(uint64_t budget_ns);

/* How far a cycle has fallen behind allocation. Threads lose nothing, a half, two thirds, six
 * sevenths and all of their time. */
typedef enum { LAG_NONE, LAG_BEHIND, LAG_PRESSING, LAG_FAR, LAG_RUNAWAY } Lag;

/* Where a cycle that is marking stands. */
typedef struct {
    bool behind;
    bool chasing; /* it is marking objects as fast as they are made, and they are dying too */
    bool alone; /* no processor is spare, so the work is the threads' own however late they do it */
    size_t over;  /* bytes past the goal */
    size_t slack; /* how many of them are tolerable */
    size_t over_at_start;
} Standing;

Lag pacer_lag(Standing standing);

/* How hard the program's threads are held back so that a cycle ends. */
typedef enum { PRESSURE_NONE, PRESSURE_HALF, PRESSURE_MOST } Pressure;

typedef struct {
    Pressure pressure;
    unsigned setbacks;  /* rounds that did not shrink, and pauses that overran */
    uint64_t budget_ns; /* for the marking in a pause */
} Convergence;

/* Each setback presses harder; once nothing is left to press, the budget rises, so a cycle ends. */
Convergence pacer_setback(Convergence convergence, bool from_dirtying);
bool pacer_round_shrank(size_t pages, size_t previous_pages, Pressure pressure);
/* How long a thread runs undisturbed after losing this much time to the collector. */
uint64_t pacer_rest_ns(uint64_t lost_ns, Pressure pressure);

/* The time that one thread has lost in each of the last few milliseconds. It starts as zeros. */
enum { LOSS_BINS = 11 };

typedef struct {
    uint64_t newest_ms;
    uint32_t lost_ns[LOSS_BINS];
} Losses;

/* One stretch that a thread has just spent on collector work, or stopped. */
typedef struct {
    uint64_t lost_ns;
    uint64_t ran_ns, faults; /* since the one before */
    uint64_t rest_left_ns;   /* of the rest that it cut short */
    Lag lag;
    Pressure pressure;
    bool ending; /* a short push would get the cycle to its verdict */
} Loss;

/* Records the loss, and returns until when the thread is left alone. */
uint64_t pacer_rest_until(Losses *losses, uint64_t now, Loss loss);

/* What a private-scope cycle found. */
typedef struct {
    size_t young;     /* bytes allocated since the cycle before */
    size_t survived;  /* bytes published */
    size_t rescanned; /* bytes of roots and public objects */
    size_t armed_pages;
    size_t live;    /* by the last global cycle */
    bool lingers;   /* its garbage waits for a second verdict, so takes twice the room */
    bool follow_up; /* it ran to give a global cycle's suspects their second verdict */
} Yield;

/* How much to allocate before the next private-scope cycle, or 0 if they do not pay. */
size_t pacer_nursery(size_t nursery, Yield yield);

/* How long after one timed cycle the next is due. */
uint64_t pacer_timer_ns(uint64_t cycle_cost_ns, bool watched, unsigned idle_cycles);

#endif
