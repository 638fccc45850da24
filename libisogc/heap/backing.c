/* Getting memory from the kernel for blocks before the program fills them. */
#include "libisogc/heap/backing.h"

#include "libisogc/heap/blocks.h"

/* Enough to last while our thread wakes up and backs more. */
#define AHEAD_BYTES (3 * CHUNK_BYTES / 2)

#define STATES_AHEAD_BYTES (6 * CHUNK_BYTES)

/* By zone: how much may be backed ahead. Spans of slots earn more than they take, so as to get
 * ahead. A large object may never be touched, so one that takes backed memory runs up a debt. A
 * lost update is harmless. */
static _Atomic int64_t credit_bytes[ZONES];

static void add_credit(Zone zone, int64_t bytes) {
    const int64_t highest = 2 * CHUNK_BYTES, lowest = -8 * highest;
    int64_t credit = peek(credit_bytes[zone]) + bytes;
    poke(credit_bytes[zone], credit > highest ? highest : credit < lowest ? lowest : credit);
}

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
    if (blocks_idle_bytes_in(zone) < AHEAD_BYTES)
        add_credit(zone, (int64_t)(size_classes[class].blocks * BLOCK_BYTES * 3 / 2));
    if (fresh && size_classes[class].bytes <= ONE_BLOCK_SLOTS_UP_TO)
        back_now(first);
}

void backing_note_large(Range backed) {
    enum { DEBT_PER_BYTE = 16 };
    if (!range_empty(backed) && blocks_idle_bytes_in(zone_of(backed.start)) < 2 * AHEAD_BYTES)
        add_credit(zone_of(backed.start), -(int64_t)range_bytes(backed) * DEBT_PER_BYTE);
}

static bool zone_is_short(Zone zone, size_t most_idle_bytes) {
    return peek(credit_bytes[zone]) >= (int64_t)CHUNK_BYTES &&
           blocks_idle_bytes_in(zone) < AHEAD_BYTES &&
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
                poke(credit_bytes[zone], 0);
            continue;
        }
        add_credit(zone, -(int64_t)CHUNK_BYTES);
        /* The states go further ahead, where no thread is about to write. */
        Address chunk = block_address(first),
                states = (Address)state_of(chunk + STATES_AHEAD_BYTES);
        if (states % CHUNK_BYTES == 0)
            memory_back_huge_page(states);
        memory_back_huge_page(chunk);
        blocks_give(first, CHUNK_BYTES / BLOCK_BYTES);
    }
}
