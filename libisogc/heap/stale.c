/* Looking for pointers in used slots and blocks. */
#include "libisogc/heap/stale.h"

#include "libisogc/heap/scan.h"

enum {
    INSPECTED_BYTES = 512, /* of a bin, at a time */
    PLAIN_SLOTS_TO_TRUST = 128,
    PLAIN_LIVES_TO_TRUST = 8,
    TURNS_PER_LOOK = 32, /* once trusted */
};

INLINE void note_pointer(void *found, const uint8_t *top_byte) {
    *(bool *)found |= heap_holds(address_ending_at(top_byte));
}

/* The range ends at a granule. */
static bool holds_pointer(Range memory) {
    bool found = false;
    memory.start = round_down(memory.start, GRANULE_BYTES);
    scan_for_pointers((const uint8_t *)memory.start, range_bytes(memory), ANY_OFFSET, note_pointer,
                      &found);
    return found;
}

static bool is_zero(Range memory) {
    const char *bytes = (const char *)memory.start;
    return !bytes[0] && !memcmp(bytes, bytes + 1, range_bytes(memory) - 1);
}

void bin_inspect(Bin *bin, size_t slot_bytes) {
    if (bin->needs_no_clearing && ++bin->visits % (TURNS_PER_LOOK * (1 + slot_bytes / PAGE_BYTES)))
        return;
    size_t count = least((size_t)(bin->end - bin->top), most(INSPECTED_BYTES / slot_bytes, 1));
    for (size_t i = 0; i < count && !bin->pointers_seen; i++) {
        Range slot = {(Address)bin->top[i], (Address)bin->top[i] + slot_bytes};
        /* One that was never written says nothing. */
        if (peek(span_at(span_of(slot.start))->guarded) || is_zero(slot))
            continue;
        bin->pointers_seen = holds_pointer(slot);
        bin->plain_seen = (uint16_t)least(bin->plain_seen + 1U, PLAIN_SLOTS_TO_TRUST);
        bin->needs_no_clearing = !bin->pointers_seen && bin->plain_seen == PLAIN_SLOTS_TO_TRUST;
    }
}

void large_clear_pointers(Range soiled) {
    for (Address end; !range_empty(soiled); soiled.start = end) {
        end = least(soiled.end, round_down(soiled.start, BLOCK_BYTES) + BLOCK_BYTES);
        Range part = {soiled.start, end};
        uint8_t *lives = &span_at(block_index(part.start))->plain_lives;
        bool trusted = *lives >= PLAIN_LIVES_TO_TRUST && *lives % TURNS_PER_LOOK;
        /* glibc maps a program's first large objects afresh, and some programs count on the zeros.
         */
        if (!*lives || (!trusted && holds_pointer(part))) {
            memset((void *)part.start, 0, range_bytes(part));
            *lives = 0;
        }
        *lives = *lives == UINT8_MAX ? TURNS_PER_LOOK : *lives + 1;
    }
}
