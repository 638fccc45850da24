/* Comparing and subtracting unsigned numbers. */
#ifndef ISOGC_AGENT_COMMON_NUMBERS_H
#define ISOGC_AGENT_COMMON_NUMBERS_H

#include <stdint.h>

static inline uint64_t u64_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t u64_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* a - b, or 0: a process may claim anything, such as a counter that shrinks. */
static inline uint64_t u64_less(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

/* As qsort and tsearch want it. */
static inline int u64_compare(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

static inline void u64_raise(uint64_t *most, uint64_t value) {
    *most = u64_max(*most, value);
}

#endif
