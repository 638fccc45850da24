/* Runs of free blocks: growing the heap, and returning memory to the kernel.
 *
 * Two bitmaps say which blocks are free, and which of those are idle (still backed). The lowest fit
 * among idle blocks is taken first, which keeps the heap dense and its working set in the cache. */
#include "libisogc/heap/blocks.h"

#include "libisogc/os/tracking.h"

typedef enum { MAP_FREE, MAP_IDLE, BITMAPS } Bitmap;

enum {
    CHUNK_BLOCKS = CHUNK_BYTES / BLOCK_BYTES,
    TABLES = 5,
};

/* A chunk of states covers this much heap, so the zones start on such a boundary. */
#define ZONE_ALIGNMENT (CHUNK_BYTES * GRANULE_BYTES)
#define LEAST_GROWTH CHUNK_BYTES
/* A run this long goes back to the kernel when it is freed, as it would from glibc. */
#define RELEASE_AT_ONCE (32 * MIB)

Extent heap_extent;

static struct {
    Lock lock; /* guards all of this, and the bitmaps */
    size_t most_blocks;
    _Atomic size_t taken;
    struct {
        BlockIndex lowest[BITMAPS]; /* no bit below this is set */
        _Atomic size_t idle;
        Region tables[TABLES];
    } zones[ZONES];
} pool;

static uint64_t *word_of(Bitmap map, size_t index) {
    return (uint64_t *)BITMAPS_BASE + index / WORD_BITS * BITMAPS + map;
}

static void table_entries(Address address, Address entries[TABLES]) {
    BlockIndex index = block_index(address);
    entries[0] = (Address)state_of(address);
    entries[1] = (Address)block_at(index);
    entries[2] = (Address)span_at(index);
    entries[3] = (Address)chunk_marked(address);
    entries[4] = (Address)word_of(MAP_FREE, index);
}

void blocks_init(size_t most_bytes) {
    pool.most_blocks = most_bytes / BLOCK_BYTES;
    heap_extent.offset = (1 + os_random() % (ZONE_BYTES / 8 / ZONE_ALIGNMENT)) * ZONE_ALIGNMENT;
    for (Zone zone = 0; zone < ZONES; zone++) {
        Address entries[TABLES];
        table_entries(zone_range(zone).start, entries);
        for (size_t i = 0; i < TABLES; i++) {
            Address page = round_down(entries[i], PAGE_BYTES);
            pool.zones[zone].tables[i] = (Region){page, page};
        }
        BlockIndex first = block_index(zone_range(zone).start);
        pool.zones[zone].lowest[MAP_FREE] = pool.zones[zone].lowest[MAP_IDLE] = first;
        poke(heap_extent.ends[zone], first);
    }
}

void blocks_set_limit(size_t most_bytes) {
    pool.most_blocks = most_bytes / BLOCK_BYTES;
}

static Zone zone_of_block(size_t index) {
    return (Zone)(index / (ZONE_BYTES / BLOCK_BYTES));
}

/* The first index in [from, end) whose bit has this value, or end. */
static size_t find_bit(Bitmap map, bool value, size_t from, size_t end) {
    for (; from < end; from = round_down(from, WORD_BITS) + WORD_BITS) {
        uint64_t word = (value ? *word_of(map, from) : ~*word_of(map, from)) >> from % WORD_BITS;
        if (word)
            return least(from + (size_t)__builtin_ctzll(word), end);
    }
    return end;
}

static void set_bits(Bitmap map, bool value, size_t first, size_t count) {
    size_t changed = 0;
    for (size_t from = first, end = first + count, bits; from < end; from += bits) {
        bits = least(WORD_BITS - from % WORD_BITS, end - from);
        uint64_t mask = UINT64_MAX >> (WORD_BITS - bits) << from % WORD_BITS;
        uint64_t *word = word_of(map, from), flips = (value ? ~*word : *word) & mask;
        *word ^= flips;
        changed += (size_t)__builtin_popcountll(flips);
    }
    BlockIndex *lowest = &pool.zones[zone_of_block(first)].lowest[map];
    if (value)
        *lowest = (BlockIndex)least(*lowest, first);
    _Atomic size_t *idle = &pool.zones[zone_of_block(first)].idle;
    if (map == MAP_IDLE)
        poke(*idle, value ? peek(*idle) + changed : peek(*idle) - changed);
}

static BlockIndex find_run(Zone zone, Bitmap map, size_t count, size_t alignment) {
    size_t end = peek(heap_extent.ends[zone]);
    size_t first = find_bit(map, true, pool.zones[zone].lowest[map], end);
    pool.zones[zone].lowest[map] = (BlockIndex)first;
    while ((first = round_up(first, alignment)) + count <= end) {
        size_t gap = find_bit(map, false, first, first + count);
        if (gap == first + count)
            return (BlockIndex)first;
        first = find_bit(map, true, gap, end);
    }
    return 0;
}

static bool cover_with_tables(size_t zone_bytes) {
    for (Zone zone = 0; zone < ZONES; zone++) {
        /* A little more, for vector loads and for slot_of's answer in a span that is changing. */
        Address entries[TABLES];
        table_entries(zone_range(zone).start + zone_bytes + CHUNK_BYTES, entries);
        /* Past their first chunk, the states are backed ahead. A small heap maps no more than it
         * must, since mlockall counts what is mapped. */
        if (zone_bytes >= ZONE_ALIGNMENT / 2)
            entries[0] = round_up(entries[0], CHUNK_BYTES) + CHUNK_BYTES;
        /* In strides, since each mmap may have to wait for the collector to finish arming. */
        for (size_t i = 0; i < TABLES; i++)
            if (!region_reach(&pool.zones[zone].tables[i], round_up(entries[i], 256 * KIB)))
                return false;
    }
    return true;
}

static bool grow_by(Zone zone, size_t bytes) {
    Range mapped = zone_mapped(zone), more = {mapped.end, mapped.end + bytes};
    size_t zone_bytes = more.end - mapped.start;
    Range fresh = {more.start + (range_empty(mapped) ? 0 : ZONE_MARGIN_BYTES),
                   more.end + ZONE_MARGIN_BYTES};
    /* The heap first: if the kernel refuses that much, no table has grown for it. */
    if (zone_bytes > ZONE_BYTES - heap_extent.offset - GIB || !memory_map(fresh))
        return false;
    if (!cover_with_tables(zone_bytes)) {
        memory_unmap((void *)fresh.start, range_bytes(fresh));
        return false;
    }
    atomic_store_explicit(&heap_extent.bytes, most(zone_bytes, peek(heap_extent.bytes)),
                          memory_order_release);
    atomic_store(&heap_extent.ends[zone], block_index(more.end));
    set_bits(MAP_FREE, true, block_index(more.start), bytes / BLOCK_BYTES);
    return true;
}

/* By an eighth, so that the heap stays a few dozen mappings; under a limit, by what is needed. */
static bool grow(Zone zone, size_t count) {
    size_t needed = round_up(count * BLOCK_BYTES, CHUNK_BYTES);
    size_t ample = round_up(most(LEAST_GROWTH, range_bytes(zone_mapped(zone)) / 8), CHUNK_BYTES);
    return (ample > needed && grow_by(zone, ample)) || grow_by(zone, needed);
}

/* Disarming a run costs a tenth of the faults that filling it would take, so the idle blocks that
 * will be taken next are disarmed with these. */
static Range blocks_to_disarm(BlockIndex first, size_t count) {
    size_t limit =
        least(first + count + CHUNK_BLOCKS / 2, peek(heap_extent.ends[zone_of_block(first)]));
    size_t end = find_bit(MAP_IDLE, false, first + count, limit);
    /* It also interrupts the other processors, which costs more than a few faults. */
    if (end < first + 3)
        return (Range){0, 0};
    for (size_t index = first; index < end; index++)
        poke(span_at((BlockIndex)index)->armed, false);
    return (Range){block_address(first), block_address((BlockIndex)end)};
}

static void withdraw(BlockIndex first, size_t count) {
    set_bits(MAP_FREE, false, first, count);
    set_bits(MAP_IDLE, false, first, count);
    poke(pool.taken, peek(pool.taken) + count);
}

/* Drops the lock. */
static void claim(BlockIndex first, size_t count, Range *soiled) {
    size_t end = first + count, first_idle = find_bit(MAP_IDLE, true, first, end);
    size_t idle_end = first_idle;
    for (size_t at = first_idle; at < end; at = find_bit(MAP_IDLE, true, idle_end, end))
        idle_end = find_bit(MAP_IDLE, false, at, end);
    *soiled = (Range){block_address((BlockIndex)first_idle), block_address((BlockIndex)idle_end)};
    withdraw(first, count);
    Range armed = peek(span_at(first)->armed) ? blocks_to_disarm(first, count) : (Range){0, 0};
    lock_drop(&pool.lock);
    if (!range_empty(armed))
        tracking_disarm(armed);
}

BlockIndex blocks_take(Zone zone, size_t count, size_t alignment, Range *soiled) {
    lock_take(&pool.lock);
    BlockIndex first = 0;
    if (peek(pool.taken) + count <= pool.most_blocks) {
        first = find_run(zone, MAP_IDLE, count, alignment);
        if (!first)
            first = find_run(zone, MAP_FREE, count, alignment);
        if (!first && grow(zone, count + alignment - 1))
            first = find_run(zone, MAP_FREE, count, alignment);
    }
    if (first)
        claim(first, count, soiled);
    else
        lock_drop(&pool.lock);
    return first;
}

bool blocks_take_at(BlockIndex first, size_t count, Range *soiled) {
    lock_take(&pool.lock);
    Zone zone = zone_of_block(first);
    size_t end = first + count, mapped_end = peek(heap_extent.ends[zone]);
    bool free =
        peek(pool.taken) + count <= pool.most_blocks &&
        find_bit(MAP_FREE, false, first, least(end, mapped_end)) == least(end, mapped_end) &&
        (end <= mapped_end || grow(zone, end - mapped_end));
    if (free)
        claim(first, count, soiled);
    else
        lock_drop(&pool.lock);
    return free;
}

BlockIndex blocks_take_fresh_chunk(Zone zone) {
    lock_take(&pool.lock);
    size_t first = round_down(pool.zones[zone].lowest[MAP_FREE], CHUNK_BLOCKS);
    size_t end = peek(heap_extent.ends[zone]);
    while (first < end && (~*word_of(MAP_FREE, first) || *word_of(MAP_IDLE, first)))
        first += CHUNK_BLOCKS;
    bool found = first < end && peek(pool.taken) + 2 * (size_t)CHUNK_BLOCKS <= pool.most_blocks;
    if (found)
        withdraw((BlockIndex)first, CHUNK_BLOCKS);
    lock_drop(&pool.lock);
    return found ? (BlockIndex)first : 0;
}

bool blocks_grow(Zone zone) {
    lock_take(&pool.lock);
    bool grew =
        peek(pool.taken) + 2 * (size_t)CHUNK_BLOCKS <= pool.most_blocks && grow(zone, CHUNK_BLOCKS);
    lock_drop(&pool.lock);
    return grew;
}

static bool release(BlockIndex first, size_t count) {
    Range run = {block_address(first), block_address((BlockIndex)(first + count))};
    for (size_t i = 0; i < count; i++)
        poke(span_at((BlockIndex)(first + i))->armed, false);
    memory_release((Range){round_up((Address)state_of(run.start), PAGE_BYTES),
                           round_down((Address)state_of(run.end), PAGE_BYTES)});
    return memory_release(run);
}

static void put_back(BlockIndex first, size_t count, bool backed) {
    lock_take(&pool.lock);
    set_bits(MAP_FREE, true, first, count);
    if (backed)
        set_bits(MAP_IDLE, true, first, count);
    poke(pool.taken, peek(pool.taken) - count);
    lock_drop(&pool.lock);
}

void blocks_give(BlockIndex first, size_t count) {
    put_back(first, count, count * BLOCK_BYTES < RELEASE_AT_ONCE || !release(first, count));
}

/* The highest run of idle blocks within one word of the bitmap. */
static size_t highest_idle_run(Zone zone, BlockIndex *first) {
    for (size_t end = peek(heap_extent.ends[zone]); end > pool.zones[zone].lowest[MAP_IDLE];
         end -= WORD_BITS) {
        uint64_t word = *word_of(MAP_IDLE, end - 1);
        if (!word)
            continue;
        size_t above = (size_t)__builtin_clzll(word);
        size_t count = ~word ? (size_t)__builtin_clzll(~(word << above)) : WORD_BITS;
        *first = (BlockIndex)(end - above - count);
        return count;
    }
    return 0;
}

size_t blocks_trim(size_t keep_bytes) {
    static Zone zone;
    if (blocks_idle_bytes() <= keep_bytes)
        return 0;
    BlockIndex first = 0;
    size_t count = 0;
    lock_take(&pool.lock);
    for (int tries = 0; tries < ZONES && !count; tries++)
        count = highest_idle_run(zone = (zone + 1) % ZONES, &first);
    if (count)
        withdraw(first, count);
    lock_drop(&pool.lock);
    if (!count)
        return 0;
    bool released = release(first, count);
    put_back(first, count, !released);
    return released ? count * BLOCK_BYTES : 0;
}

size_t blocks_taken_bytes(void) {
    return peek(pool.taken) * BLOCK_BYTES;
}

size_t blocks_idle_bytes(void) {
    return blocks_idle_bytes_in(ZONE_SCANNED) + blocks_idle_bytes_in(ZONE_BYTES_ONLY);
}

size_t blocks_idle_bytes_in(Zone zone) {
    return peek(pool.zones[zone].idle) * BLOCK_BYTES;
}

bool block_is_free(BlockIndex index) {
    return *word_of(MAP_FREE, index) >> index % WORD_BITS & 1;
}
