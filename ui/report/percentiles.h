/* Exact percentiles of many durations, without sorting them. */
#ifndef ISOGC_UI_REPORT_PERCENTILES_H
#define ISOGC_UI_REPORT_PERCENTILES_H

#include <stddef.h>

#include "schema/shm.h"

/* Starts zeroed; free `values` afterwards. */
typedef struct {
    uint64_t *values;
    size_t count, capacity;
    uint64_t histogram[HISTOGRAM_BUCKETS];
} Durations;

void durations_add(Durations *durations, uint64_t ns);

/* P(name, label, thousandths). Each is the least value that so many of them do not exceed. */
#define PERCENTILES(P)                                                                             \
    P(p50_ns, "p50", 500)                                                                          \
    P(p90_ns, "p90", 900) P(p99_ns, "p99", 990) P(p999_ns, "p99.9", 999) P(max_ns, "max", 1000)

#define PERCENTILE_MEMBER(name, label, thousandths) uint64_t name;
typedef struct {
    uint64_t count, total_ns;
    PERCENTILES(PERCENTILE_MEMBER)
} Spread;

/* Of all the values in these sets together. */
Spread durations_spread(const Durations *sets, size_t set_count);

#endif
