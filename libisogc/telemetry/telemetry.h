/* Writing events and totals to the shared memory and the probes. */
#ifndef ISOGC_TELEMETRY_TELEMETRY_H
#define ISOGC_TELEMETRY_TELEMETRY_H

#include "libisogc/os/base.h"
#include "schema/shm.h"

/* Frequent events are summed over about this long. */
#define EVENT_SPAN_NS (10 * MILLISECOND)

/* Always mapped after telemetry_start, if only privately. A tool may scribble on it, so nothing
 * that safety rests on is read back from it. */
extern HIDDEN Shared *shared;

/* recorders is the value of SHM_SOCKET_VARIABLE, or NULL. */
void telemetry_start(char *const *arguments, const char *recorders);
/* In a fork child: starts a new instance. */
void telemetry_restart(void);
/* Makes the instance visible, once its gauges are set. */
void telemetry_publish(void);
/* Backs the next stretch of the ring, so that writers do not fault. Call it outside pauses. */
void telemetry_prepare(void);

#define COUNT(counter, amount) tally(shared->counters.counter, amount)
#define GAUGE(gauge, value) poke(shared->gauges.gauge, value)

/* EMIT(pause, .cycle = 1, ...) writes one event. It never blocks or allocates. */
#define EMIT(name, ...) emit_##name(&(struct name##_event){__VA_ARGS__})

#define DECLARE_EMIT(name, constant, view, meaning) void emit_##name(const struct name##_event *);
EVENTS(DECLARE_EMIT)

/* Writes the event and adds it to the totals and the histogram. */
void telemetry_pause(const struct pause_event *pause);

#endif
