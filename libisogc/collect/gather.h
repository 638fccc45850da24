/* Taking in the pointers that a host's roots and callbacks give, one at a time, with the world
 * stopped. Only the driver does. */
#ifndef ISOGC_COLLECT_GATHER_H
#define ISOGC_COLLECT_GATHER_H

#include "libisogc/collect/mark.h"

/* Until gather_end, the pointers are marked; or else they go to the function. */
void gather_begin(Marker *marker, void (*instead)(Address pointer));
void gather_end(void);
/* Whether the calling thread is between those two. */
bool gather_is_open(void);
/* The number of the thread whose stack comes next, or 0. */
void gather_set_source(uint16_t source);

void gather_word(Address word);
/* The aligned words of memory that is sure to be readable. A RangeVisitor. */
void gather_range(Range range, void *unused);

#endif
