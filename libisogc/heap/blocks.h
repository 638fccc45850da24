/* Runs of free blocks: growing the heap, and returning memory to the kernel. */
#ifndef ISOGC_HEAP_BLOCKS_H
#define ISOGC_HEAP_BLOCKS_H

#include "libisogc/heap/layout.h"

/* Chooses where the heap lies. Spans never take more than most_bytes in all. */
void blocks_init(size_t most_bytes);
/* With the heap closed. */
void blocks_set_limit(size_t most_bytes);

/* The first of count blocks, aligned to that many blocks (a power of two), or 0. Outside *soiled
 * they are zero. */
BlockIndex blocks_take(Zone zone, size_t count, size_t alignment, Range *soiled);
/* Takes exactly these blocks, if they are free. */
bool blocks_take_at(BlockIndex first, size_t count, Range *soiled);
/* Takes a whole chunk that is mapped and that nothing backs, or returns 0. */
BlockIndex blocks_take_fresh_chunk(Zone zone);
/* Maps at least one more such chunk, if the heap has room for it. */
bool blocks_grow(Zone zone);
void blocks_give(BlockIndex first, size_t count);

/* Returns one run of idle memory to the kernel, of a chunk at most, if more than keep_bytes are
 * idle. Says how much. */
size_t blocks_trim(size_t keep_bytes);

size_t blocks_taken_bytes(void);
/* Free, but still backed by the kernel. */
size_t blocks_idle_bytes(void);
size_t blocks_idle_bytes_in(Zone zone);
bool block_is_free(BlockIndex index);

#endif
