/* Getting memory from the kernel for blocks before the program fills them.
 *
 * A growing heap is backed a chunk ahead by our own thread, with huge pages where the kernel has
 * them. The program then neither faults on new memory nor misses in the TLB as often. It must never
 * be the one to fault a huge page in, which takes milliseconds if a hypervisor has yet to back it.
 */
#ifndef ISOGC_HEAP_BACKING_H
#define ISOGC_HEAP_BACKING_H

#include "libisogc/heap/layout.h"

/* These blocks are about to be filled with slots of the class. They are fresh if nothing backs
 * them. */
void backing_note_span(BlockIndex first, unsigned class, bool fresh);
/* A large object has taken these blocks, which were idle. */
void backing_note_large(Range backed);

/* Whether backing_step has work, if at most so much memory may lie idle. */
bool backing_is_wanted(size_t most_idle_bytes);
/* Backs one chunk, and leaves it idle. */
void backing_step(size_t most_idle_bytes);

#endif
