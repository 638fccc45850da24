/* What the agent's unit tests share. */
#ifndef ISOGC_TESTS_UNIT_AGENT_SUPPORT_H
#define ISOGC_TESTS_UNIT_AGENT_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "agent/common/units.h"
#include "agent/process.h"
#include "tests/producer/producer.h"

/* Both ends of one instance. */
typedef struct {
    Producer producer;
    Process *process;
} Pair;

static inline Pair pair_open(void) {
    Pair pair = {.producer = producer_open("test", -1, 0)};
    pair.process = process_map(pair.producer.memfd, getpid());
    if (!pair.process)
        abort();
    return pair;
}

static inline void pair_close(Pair *pair) {
    process_close(pair->process);
    producer_close(&pair->producer);
}

/* Seeds random() from $SEED or the clock, and prints the seed. */
static inline void seed_random(void) {
    const char *given = getenv("SEED");
    unsigned seed = given ? (unsigned)strtoul(given, NULL, 10) : (unsigned)now_unix_ns();
    print_message("SEED=%u\n", seed);
    srandom(seed);
}

#endif
