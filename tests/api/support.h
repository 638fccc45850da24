/* What the programs that test isogc.h share. */
#ifndef ISOGC_TESTS_API_SUPPORT_H
#define ISOGC_TESTS_API_SUPPORT_H

#include <isogc.h>

#include "tests/programs/harness.h"

#define COUNTER(name) atomic_load(&telemetry()->counters.name)

static inline uint64_t next_random(uint64_t *seed) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed >> 33;
}

/* Stale words below the stack pointer would keep objects alive, and pin them. */
static NOINLINE __attribute__((unused)) void scrub_stack(void) {
    char dead[32 * KIB];
    explicit_bzero(dead, sizeof dead);
}

#endif
