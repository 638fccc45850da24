/* The writing half of schema/shm.h without a collector behind it: events on demand, for tests and
 * benchmarks of the tools. */
#ifndef ISOGC_TESTS_PRODUCER_PRODUCER_H
#define ISOGC_TESTS_PRODUCER_PRODUCER_H

#include "schema/shm.h"

typedef struct {
    Shared *shared;
    int memfd;
    uint64_t random; /* the seed */
} Producer;

/* Makes a new instance. With a descriptor of -1 the memfd stays where the kernel put it. */
Producer producer_open(const char *command, int descriptor, uint64_t parent_instance);
void producer_close(Producer *producer);

/* Sends the memfd to each recorder in SHM_SOCKET_VARIABLE. */
void producer_announce(const Producer *producer);

/* Writes one record and fires its probe; EMIT(&producer, pause, PAUSE, .duration_ns = 5). */
void producer_emit(Producer *producer, EventType type, const void *event, unsigned bytes);
#define EMIT(producer, name, constant, ...)                                                        \
    producer_emit(producer, EVENT_##constant, &(struct name##_event){__VA_ARGS__},                 \
                  sizeof(struct name##_event))

/* Writes one plausible cycle, with an event of every kind but notice, and updates the totals. */
enum { PRODUCER_CYCLE_EVENTS = 14 };
void producer_cycle(Producer *producer, uint64_t lost_bytes);

/* Adds the caller's stack as a site, after the modules of this program. */
Site *producer_site(Producer *producer);

#endif
