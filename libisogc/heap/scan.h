/* Finding possible pointers in memory. Every address in the heap has the same sixth byte, so one
 * vector compare finds them at any offset and under any tag. */
#ifndef ISOGC_HEAP_SCAN_H
#define ISOGC_HEAP_SCAN_H

#include "libisogc/heap/layout.h"

/* Where in each 64 bytes a pointer's sixth byte may lie. */
#define ANY_OFFSET UINT64_MAX
#define ALIGNED_ONLY UINT64_C(0x2020202020202020)

typedef void PointerVisitor(void *context, const uint8_t *top_byte);

/* Visits each pointer that lies wholly in these bytes, a multiple of 16, and reads no others. The
 * visitor is meant to be a constant, so that it is inlined. */
INLINE void scan_for_pointers(const uint8_t *at, size_t bytes, uint64_t offsets,
                              PointerVisitor *visit, void *context) {
    uint64_t allowed = offsets & UINT64_MAX << (ADDRESS_BYTES - 1);
    for (const uint8_t *end = at + bytes; at < end; at += 64, allowed = offsets) {
        size_t left = (size_t)(end - at);
        uint64_t hits;
        if (left <= 32) {
            hits = bytes_equal_16(at, HEAP_TOP_BYTE) | bytes_equal_16(end - 16, HEAP_TOP_BYTE)
                                                           << (left - 16);
        } else {
            /* The processor's own prefetching stops at the end of each page. */
            __builtin_prefetch(at + least(left - 1, KIB));
            size_t last = least(left, 64) - 16;
            hits = bytes_equal_16(at, HEAP_TOP_BYTE) |
                   bytes_equal_16(at + 16, HEAP_TOP_BYTE) << 16 |
                   (uint64_t)bytes_equal_16(at + 32, HEAP_TOP_BYTE) << 32 |
                   (uint64_t)bytes_equal_16(at + last, HEAP_TOP_BYTE) << last;
        }
        /* Backwards, so that a stack of work has an object's first child on top. */
        hits &= allowed;
        if (hits == ALIGNED_ONLY) { /* a table */
#pragma GCC unroll 8
            for (size_t word = 8; word-- > 0;)
                visit(context, at + word * sizeof(Address) + ADDRESS_BYTES - 1);
            continue;
        }
        while (hits) {
            int last_hit = 63 - __builtin_clzll(hits);
            hits ^= (uint64_t)1 << last_hit;
            visit(context, at + last_hit);
        }
    }
}

/* Whether a match is only chance. Random data matches the middle of any big object somewhere, and
 * would keep every dropped buffer for ever. So a match does not count if it is tagged, points far
 * from both ends of an object of a MiB or more, and lies among bytes that look random. */
bool scan_match_is_noise(const uint8_t *top_byte, Range object);

#endif
