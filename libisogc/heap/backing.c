/* Getting memory from the kernel for blocks before the program fills them. */
#include "libisogc/heap/backing.h"

#include "libisogc/heap/blocks.h"

/* Enough to last while our thread wakes up and backs more. */
#define AHEAD_BYTES (3 * CHUNK_BYTES / 2)

#define STATES_AHEAD_BYTES (6 * CHUNK_BYTES)

/* By zone: how much may be backed ahead. Only spans of slots earn it, since a large object may
 * never be touched. They earn more than they take, so as to get ahead. A lost update is harmless.
 */
static _Atomic size_t earned_bytes[ZONES];

/* For a block that is about to be filled, one call is cheaper than a fault for each page. Not so in
 * a small program, which may never fill it, or where a hypervisor takes most of the time. */
static void back_now(BlockIndex block) {
    enum { SMALL_MIB = 8, SLOW_NS = 20 * MICROSECOND, PASSES_AFTER_SLOW = 16 };
    static _Atomic unsigned passes;
    unsigned left = peek(passes);
    if (left || blocks_taken_bytes() < SMALL_MIB * MIB) {
        poke(passes, left - (left > 0));
        return;
    }
    uint64_t start = now_ns();
    memory_populate((Range){block_address(block), block_address(block + 1)});
    poke(passes, now_ns() - start > SLOW_NS ? PASSES_AFTER_SLOW : 0);
}

void backing_note_span(BlockIndex first, unsigned class, bool fresh) {
    Zone zone = zone_of(block_address(first));
    size_t earned = peek(earned_bytes[zone]) + size_classes[class].blocks * BLOCK_BYTES * 3 / 2;
    if (blocks_idle_bytes_in(zone) < AHEAD_BYTES)
        poke(earned_bytes[zone], least(earned, 2 * CHUNK_BYTES));
    if (fresh && size_classes[class].bytes <= ONE_BLOCK_SLOTS_UP_TO)
        back_now(first);
}

static bool zone_is_short(Zone zone, size_t most_idle_bytes) {
    return peek(earned_bytes[zone]) >= CHUNK_BYTES && blocks_idle_bytes_in(zone) < AHEAD_BYTES &&
           blocks_idle_bytes() + CHUNK_BYTES <= most_idle_bytes;
}

bool backing_is_wanted(size_t most_idle_bytes) {
    return zone_is_short(ZONE_SCANNED, most_idle_bytes) ||
           zone_is_short(ZONE_BYTES_ONLY, most_idle_bytes);
}

void backing_step(size_t most_idle_bytes) {
    for (Zone zone = 0; zone < ZONES; zone++) {
        if (!zone_is_short(zone, most_idle_bytes))
            continue;
        BlockIndex first = blocks_take_fresh_chunk(zone);
        if (!first) {
            if (!blocks_grow(zone))
                poke(earned_bytes[zone], 0);
            continue;
        }
        poke(earned_bytes[zone], excess(peek(earned_bytes[zone]), CHUNK_BYTES));
        /* The states go further ahead, where no thread is about to write. */
        Address chunk = block_address(first),
                states = (Address)state_of(chunk + STATES_AHEAD_BYTES);
        if (states % CHUNK_BYTES == 0)
            memory_back_huge_page(states);
        memory_back_huge_page(chunk);
        blocks_give(first, CHUNK_BYTES / BLOCK_BYTES);
    }
}
