/* Checking the heap's invariants. It reads each state singly, to share no mistake with the sweep.
 */
#include "libisogc/heap/verify.h"

#include "libisogc/heap/blocks.h"

#define REQUIRE(name, condition, address)                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return (Violation){INVARIANT_##name, address};                                         \
    } while (0)

#define PASS_ON(check)                                                                             \
    do {                                                                                           \
        Violation found = check;                                                                   \
        if (found.broken)                                                                          \
            return found;                                                                          \
    } while (0)

static const Violation NONE = {INVARIANTS_HOLD, 0};
static const ColourSet PRIVATE = 1 << COLOUR_REQUEST | 1 << COLOUR_REQUEST_MARKED;

const char *invariant_text(Invariant invariant) {
#define INVARIANT_TEXT(name, meaning) #name ": " meaning,
    static const char *const texts[] = {"every invariant holds", HEAP_INVARIANTS(INVARIANT_TEXT)};
    return texts[invariant];
}

static Violation check_stateless(Range range) {
    for (Address at = range.start; at < range.end; at += GRANULE_BYTES)
        REQUIRE(STATES_AT_STARTS, peek(*state_of(at)) == STATE_FREE, at);
    return NONE;
}

static Violation check_free_block(BlockIndex index) {
    const Block *block = block_at(index);
    Address start = block_address(index);
    REQUIRE(TABLES_AGREE, peek(block->size_class) == CLASS_NONE && !peek(block->behind), start);
    REQUIRE(ONE_REQUEST, !peek(span_at(index)->in_request), start);
    return check_stateless((Range){start, start + BLOCK_BYTES});
}

static Violation check_tables(BlockIndex first, Zone zone) {
    unsigned class = peek(block_at(first)->size_class);
    Kind kind = peek(block_at(first)->kind);
    Range range = span_range(first);
    REQUIRE(TABLES_AGREE, class != CLASS_NONE && class < CLASSES, range.start);
    REQUIRE(TABLES_AGREE, kind < KINDS && zone_of_kind(kind) == zone, range.start);
    REQUIRE(TABLES_AGREE, !range_empty(range) && range.end <= zone_mapped(zone).end, range.start);
    size_t blocks = class == CLASS_LARGE ? round_up(large_bytes(first), BLOCK_BYTES) / BLOCK_BYTES
                                         : size_classes[class].blocks;
    REQUIRE(TABLES_AGREE, span_at(first)->blocks == blocks, range.start);
    for (BlockIndex index = first; index < first + blocks; index++) {
        const Block *block = block_at(index);
        REQUIRE(TABLES_AGREE,
                !block_is_free(index) && peek(block->behind) == index - first &&
                    peek(block->size_class) == class && peek(block->kind) == kind,
                block_address(index));
    }
    return NONE;
}

static bool colour_fits(uint8_t state, Kind kind) {
    uint8_t colour = state & COLOUR_BITS;
    if (colour <= STATE_CACHED)
        return state == colour;
    if (colour == COLOUR_LOST)
        return kind == KIND_MALLOC && state & FLAG_KEPT;
    return kind != KIND_ROOT || colour == COLOUR_ROOT;
}

static size_t count_free_states(BlockIndex first) {
    size_t count = 0;
    for (size_t i = 0; i < size_classes[peek(block_at(first)->size_class)].slots; i++)
        count += peek(*state_of(block_address(first) + i * slot_bytes(first))) == STATE_FREE;
    return count;
}

/* Adds the colours of the span's slots to *colours. */
static Violation check_slots(BlockIndex first, ColourSet *colours) {
    const Block *block = block_at(first);
    Range rest = span_range(first);
    size_t bytes = slot_bytes(first);
    for (size_t i = 0; i < size_classes[peek(block->size_class)].slots; i++, rest.start += bytes) {
        uint8_t state = peek(*state_of(rest.start));
        *colours |= colour_set(state & COLOUR_BITS);
        REQUIRE(COLOURS_FIT, colour_fits(state, peek(block->kind)), rest.start);
        PASS_ON(check_stateless((Range){rest.start + GRANULE_BYTES, rest.start + bytes}));
    }
    return check_stateless(rest);
}

static Violation check_place(BlockIndex first, ColourSet colours) {
    const Span *span = span_at(first);
    Address start = block_address(first);
    size_t slots = size_classes[peek(block_at(first)->size_class)].slots;
    Place place = peek(span->place);
    REQUIRE(LISTS_AGREE, span_is_listed(first) == (place == PLACE_AVAILABLE), start);
    REQUIRE(NONE_STRANDED, place == PLACE_OWNED || span->free_slots < slots, start);
    REQUIRE(NONE_STRANDED, place != PLACE_FULL || span->free_slots <= slots / 2, start);
    /* The slots of an owner's run look free but are not counted: see check_bin. */
    size_t looking_free = count_free_states(first);
    REQUIRE(FREE_COUNT,
            place == PLACE_OWNED && !peek(span->in_request) ? span->free_slots <= looking_free
                                                            : span->free_slots == looking_free,
            start);
    if (peek(span->in_request) || colours & PRIVATE)
        REQUIRE(ONE_REQUEST,
                peek(span->in_request) && place == PLACE_OWNED && peek(span->owner) &&
                    peek(block_at(first)->kind) != KIND_MALLOC,
                start);
    return NONE;
}

/* Until a cycle's watch has passed, only what markers and departing requests noted is sure. */
static Violation check_notes(BlockIndex first, ColourSet colours, Stillness stillness) {
    uint8_t marked = peek(palette.marked);
    Range range = span_range(first);
    bool noted = peek(block_at(first)->marked) == marked;
    if (colours & colour_set(marked))
        REQUIRE(NOTES_COVER, noted || peek(span_at(first)->in_request), range.start);
    if (stillness < HEAP_WATCHED || !(colours & peek(palette.black)))
        return NONE;
    for (Address at = range.start; at < range.end; at += BLOCK_BYTES)
        REQUIRE(NOTES_COVER, noted && peek(*chunk_marked(at)) == marked, at);
    return NONE;
}

static Violation check_span(BlockIndex first, Zone zone, Stillness stillness) {
    ColourSet colours = 0;
    PASS_ON(check_tables(first, zone));
    PASS_ON(check_slots(first, &colours));
    PASS_ON(check_place(first, colours));
    if (zone == ZONE_SCANNED)
        PASS_ON(check_notes(first, colours, stillness));
    if (stillness < HEAP_AT_REST)
        return NONE;
    const Block *block = block_at(first);
    ColourSet young = peek(palette.white[peek(block->kind)]) & ~colour_set(COLOUR_LOST);
    REQUIRE(YOUNG_UNSETTLED, !(colours & young) || peek(block->unsettled), block_address(first));
    REQUIRE(DEAD_ARE_SWEPT, !(colours & peek(palette.dead[peek(block->kind)])),
            block_address(first));
    return NONE;
}

Violation heap_verify(Stillness stillness) {
    size_t taken = 0;
    for (Zone zone = 0; zone < ZONES; zone++) {
        for (Range rest = zone_mapped(zone); !range_empty(rest);) {
            BlockIndex index = block_index(rest.start);
            bool is_free = block_is_free(index);
            PASS_ON(is_free ? check_free_block(index) : check_span(index, zone, stillness));
            taken += is_free ? 0 : range_bytes(span_range(index));
            rest.start = is_free ? rest.start + BLOCK_BYTES : span_range(index).end;
        }
    }
    REQUIRE(BLOCK_COUNT, taken == blocks_taken_bytes(), 0);
    return NONE;
}

static Violation check_bin(const Bin *bin, unsigned class, bool for_requests, uint16_t owner) {
    if (bin->span) {
        const Span *span = span_at(bin->span);
        REQUIRE(CACHES_AGREE,
                peek(span->place) == PLACE_OWNED && peek(span->owner) == owner &&
                    peek(block_at(bin->span)->size_class) == class,
                block_address(bin->span));
        REQUIRE(ONE_REQUEST, peek(span->in_request) == for_requests, block_address(bin->span));
    }
    for (Bin rest = *bin; !bin_empty(&rest);) {
        bool listed = rest.top != rest.end;
        Address slot = (Address)bin_pop(&rest, size_classes[class].bytes);
        REQUIRE(CACHES_AGREE,
                heap_holds(slot) && peek(*state_of(slot)) == (listed ? STATE_CACHED : STATE_FREE) &&
                    (listed || span_of(slot) == bin->span) &&
                    peek(block_at(block_index(slot))->size_class) == class,
                slot);
        const Span *span = span_at(span_of(slot));
        REQUIRE(ONE_REQUEST,
                !for_requests || (peek(span->in_request) && peek(span->owner) == owner), slot);
    }
    if (bin->span) {
        size_t in_run = range_bytes(bin->run) / size_classes[class].bytes;
        REQUIRE(FREE_COUNT, count_free_states(bin->span) == span_at(bin->span)->free_slots + in_run,
                block_address(bin->span));
    }
    return NONE;
}

Violation cache_verify(const Cache *cache) {
    for (unsigned set = 0; set < BIN_SETS; set++)
        for (unsigned class = 0; class < CLASSES; class ++)
            PASS_ON(check_bin(&cache->bins[set][class], class, set >= KINDS, cache->owner));
    return NONE;
}
