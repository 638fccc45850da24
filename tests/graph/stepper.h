/* Running a real cycle one stretch at a time, so that a test can act at an exact point in it.
 *
 * A thread of its own drives the cycle, and the linker routes some of the collector's calls through
 * here. No other cycle starts, and no other thread helps. */
#ifndef ISOGC_TESTS_GRAPH_STEPPER_H
#define ISOGC_TESTS_GRAPH_STEPPER_H

#include "libisogc/os/base.h"

typedef enum {
    BEFORE_WATCH_STEP,
    AFTER_ROUND, /* all that the dirty pages led to is marked, and they are clean */
    BEFORE_PAUSE,
    BEFORE_SWEEP, /* the verdict is in */
    AT_FAULT,     /* for a test's own signal handler */
    AT_START,
    AT_END,
} Point;

void stepper_init(void);

/* Starts a cycle, which has some garbage to find and so will pause. It waits AT_START. */
void cycle_begin(unsigned scope);
/* The same, but it starts only when it is next let run. */
void cycle_prepare(unsigned scope);
/* Lets it run to the next such point. Returns false if it ended first. */
bool cycle_run_to(Point point);
/* The same in three parts, for a test that must keep running meanwhile. */
void cycle_release(Point point);
bool cycle_has_arrived(void);
bool cycle_await(void);

void cycle_finish(void);
void cycle_run(unsigned scope);
/* From BEFORE_SWEEP: starts a global cycle, and holds the sweep back until its first round ends. */
void cycle_overlap_with_global(void);

/* For the driving thread. */
void stepper_reach(Point point);

#endif
