/* Allocation sites: which call stack each sampled object came from, and what became of it.
 *
 * A sample has a weight: the bytes that it stands for. The caller must not be stopped inside these
 * functions, since they take a lock that the collector needs. */
#ifndef ISOGC_TELEMETRY_SITES_H
#define ISOGC_TELEMETRY_SITES_H

#include "libisogc/os/base.h"

typedef struct {
    const Address *frames;
    size_t depth;
    bool collected;
} Origin;

/* Returns false if there is no room for the sample. */
bool sites_sample(Address object, size_t bytes, size_t weight, Origin origin);
void sites_published(Address object);
/* The object was found lost. If it is not reclaimed, it stays a sample. */
void sites_lost(Address object, bool reclaimed);
void sites_freed(Address object);
/* In a fork child: the new instance has no sites, so the parent's samples count for nothing. */
void sites_restart(void);

#endif
