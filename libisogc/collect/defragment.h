/* Moving public objects out of sparse spans, in the course of a global cycle. */
#ifndef ISOGC_COLLECT_DEFRAGMENT_H
#define ISOGC_COLLECT_DEFRAGMENT_H

#include "libisogc/collect/cycle.h"

/* For the driver. Each step is short, and returns whether it found something to do. */

void defragment_start(const Cycle *cycle);
/* Before the cycle's watch begins. */
bool defragment_choose_step(void);
/* Before each pause. */
bool defragment_prepare_step(void);
/* In a pause, once its rescue is complete. Returns false if the verdict may be given instead. */
bool defragment_move(uint64_t deadline_ns);
/* The cycle is being abandoned. */
void defragment_cancel(void);

/* For markers. While it is active, they show it all that they scan, whatever that leads to. */

bool defragment_is_active(void);
void defragment_survey(Address start, size_t bytes);

#endif
