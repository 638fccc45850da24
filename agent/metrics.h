/* Prometheus metrics. Processes are summed by the name of their program, so that the number of
 * series is bounded and a counter does not fall when a process ends. Safe for any thread. */
#ifndef ISOGC_AGENT_METRICS_H
#define ISOGC_AGENT_METRICS_H

#include <stdio.h>

#include "agent/process.h"

enum { METRICS_PROGRAMS = 64 }; /* further programs share the name "other" */

typedef struct Metrics Metrics;
typedef struct Program Program;

typedef struct {
    bool history_failing;
    uint64_t probe_losses, unidentified_events;
} Health;

Metrics *metrics_open(void);
void metrics_close(Metrics *metrics);

/* A process enters with zero totals, advances, and leaves with its last totals. */
Program *metrics_enter(Metrics *metrics, const Identity *identity);
void metrics_advance(Metrics *metrics, Program *program, const Totals *before, const Totals *after,
                     uint64_t newly_dropped_events);
void metrics_leave(Metrics *metrics, Program *program, const Totals *last);

void metrics_set_health(Metrics *metrics, Health health);

/* Writes the text exposition format, version 0.0.4. */
void metrics_write(Metrics *metrics, FILE *out);

#endif
