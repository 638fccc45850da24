/* Telling random data from pointers. */
#include "libisogc/heap/scan.h"

enum {
    WINDOW = 256,
    /* Random bytes take 162 of the 256 values on average, give or take 5. */
    NOISE_VALUES = 140,
    /* They have one top byte on average. A table of tagged pointers has one in each word. */
    NOISE_TOP_BYTES = 7,
};

__attribute__((no_sanitize("address", "thread"))) bool scan_match_is_noise(const uint8_t *top_byte,
                                                                           Range object) {
    Address address = address_ending_at(top_byte);
    if (range_bytes(object) < MIB || address < object.start + PAGE_BYTES ||
        (address >= object.end - PAGE_BYTES && address <= object.end))
        return false;
    /* The window is aligned, so it lies in the same page. A tag past its end counts as set. */
    const uint8_t *window = (const uint8_t *)round_down((Address)top_byte, WINDOW);
    if (top_byte + 2 < window + WINDOW && !top_byte[1] && !top_byte[2])
        return false;
    uint64_t seen[4] = {0};
    int top_bytes = 0, values = 0;
    for (size_t i = 0; i < WINDOW; i++) {
        seen[window[i] / 64] |= (uint64_t)1 << window[i] % 64;
        top_bytes += window[i] == HEAP_TOP_BYTE;
    }
    for (size_t i = 0; i < COUNT_OF(seen); i++)
        values += __builtin_popcountll(seen[i]);
    return values >= NOISE_VALUES && top_bytes <= NOISE_TOP_BYTES;
}
