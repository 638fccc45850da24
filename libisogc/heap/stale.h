/* Stale pointers in memory that malloc hands out again.
 *
 * Zeroing all of it would be simplest, and is what keeps a stale pointer from holding garbage. But
 * that costs more than the rest of malloc, above all for a buffer of which little is ever used. So
 * memory that has held no pointer in many lives is trusted, and only looked at now and then. */
#ifndef ISOGC_HEAP_STALE_H
#define ISOGC_HEAP_STALE_H

#include "libisogc/heap/cache.h"

/* Looks at some of a bin's slots, to learn whether their old contents ever include pointers. */
void bin_inspect(Bin *bin, size_t slot_bytes);
/* For the used blocks of a large object that is being made: zeroes those that hold pointers. */
void large_clear_pointers(Range soiled);

#endif
