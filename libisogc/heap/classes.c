/* The table of size classes. */
#include "libisogc/heap/layout.h"

SizeClass size_classes[CLASSES];
uint8_t class_by_granules[LARGEST_SLOT / GRANULE_BYTES + 1];

/* The shortest span that wastes at most a sixteenth at its end. */
static size_t span_blocks_for(size_t bytes) {
    size_t blocks = 1;
    while (blocks * BLOCK_BYTES % bytes > blocks * BLOCK_BYTES / 16)
        blocks++;
    return blocks;
}

void classes_init(void) {
    size_t bytes = 0, granules = 0;
    for (unsigned class = 1; class <= LAST_SLOT_CLASS; class ++) {
        bytes += bytes < EXACT_SLOTS_UP_TO ? GRANULE_BYTES
                                           : ((size_t)1 << (63 - __builtin_clzl(bytes))) / 8;
        size_t blocks = span_blocks_for(bytes);
        size_classes[class] = (SizeClass){.reciprocal = ((size_t)1 << RECIPROCAL_BITS) / bytes + 1,
                                          .bytes = (uint32_t)bytes,
                                          .slots = (uint16_t)(blocks * BLOCK_BYTES / bytes),
                                          .blocks = (uint16_t)blocks};
        while (granules <= bytes / GRANULE_BYTES)
            class_by_granules[granules++] = (uint8_t) class;
    }
    size_classes[CLASS_LARGE].slots = 1;
}
