/* A histogram tells which bucket holds a rank, so only that bucket's values need selecting from. */
#include "ui/report/percentiles.h"

#include <stdlib.h>

#include "agent/common/error.h"

void durations_add(Durations *durations, uint64_t ns) {
    if (durations->count == durations->capacity)
        durations->values =
            reserve(durations->values, &durations->capacity, durations->count + 1, sizeof ns);
    durations->values[durations->count++] = ns;
    durations->histogram[histogram_bucket(ns)]++;
}

/* The value that would be at `rank` after sorting. Equal values are common, and cost no more. */
static uint64_t select_rank(uint64_t *values, size_t count, size_t rank) {
    for (size_t low = 0, high = count; low + 1 < high;) {
        uint64_t pivot = values[low + (size_t)random() % (high - low)];
        size_t less = low, more = high;
        for (size_t i = low; i < more;) {
            uint64_t value = values[i];
            size_t place = value < pivot ? less++ : value > pivot ? --more : i;
            values[i] = values[place];
            values[place] = value;
            i += value <= pivot;
        }
        if (rank >= less && rank < more)
            return pivot;
        if (rank < less)
            high = less;
        else
            low = more;
    }
    return values[rank];
}

typedef struct {
    uint64_t *values;
    size_t count;
} Bucket;

Spread durations_spread(const Durations *sets, size_t set_count) {
    Spread spread = {0};
    uint64_t histogram[HISTOGRAM_BUCKETS] = {0};
    for (const Durations *set = sets; set < sets + set_count; set++) {
        spread.count += set->count;
        for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
            histogram[i] += set->histogram[i];
    }
    if (spread.count == 0)
        return spread;

#define WANTED(name, label, thousandths) {&spread.name, (spread.count * thousandths - 1) / 1000, 0},
    struct {
        uint64_t *result;
        size_t rank, bucket;
    } wanted[] = {PERCENTILES(WANTED)}, *end = wanted + sizeof wanted / sizeof *wanted;
    Bucket buckets[HISTOGRAM_BUCKETS] = {0};
    for (typeof(end) one = wanted; one < end; one++) {
        while (one->rank >= histogram[one->bucket])
            one->rank -= histogram[one->bucket++];
        if (!buckets[one->bucket].values)
            buckets[one->bucket].values =
                checked(malloc(histogram[one->bucket] * sizeof(uint64_t)));
    }
    for (const Durations *set = sets; set < sets + set_count; set++)
        for (size_t i = 0; i < set->count; i++) {
            Bucket *bucket = &buckets[histogram_bucket(set->values[i])];
            if (bucket->values)
                bucket->values[bucket->count++] = set->values[i];
            spread.total_ns += set->values[i];
        }
    for (typeof(end) one = wanted; one < end; one++)
        *one->result = select_rank(buckets[one->bucket].values, histogram[one->bucket], one->rank);
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        free(buckets[i].values);
    return spread;
}
