/* Choosing which allocations stand for their sites, and taking their stacks. */
#ifndef ISOGC_COLLECT_SAMPLING_H
#define ISOGC_COLLECT_SAMPLING_H

#include "libisogc/collect/thread.h"

/* Counts the bytes allocated since the last call, the last of which are an object of `bytes`,
 * `counted` of them. Returns the bytes that the object is to stand for, or 0. Afterwards
 * thread->until_sample says when to call again. */
size_t sampling_count(Thread *thread, size_t allocated, size_t bytes, size_t counted,
                      Address caller);
void sampling_record(Thread *thread, void *object, size_t bytes, size_t weight, Address caller);

#endif
