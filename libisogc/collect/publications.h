/* Summing publications by thread and reason, so that their events come about every 10 ms. */
#ifndef ISOGC_COLLECT_PUBLICATIONS_H
#define ISOGC_COLLECT_PUBLICATIONS_H

#include "libisogc/os/base.h"
#include "schema/events.h"

typedef struct {
    uint16_t owner; /* a thread's number */
    uint16_t reason;
    uint64_t objects, bytes;
} PublicationSum;

void publications_add(PublicationSum sum);
void publications_report(uint64_t cycle);
/* In a fork child. */
void publications_forget(void);

#endif
