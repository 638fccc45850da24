/* Spans: making them, the lists of those with free slots, and large objects. */
#include "libisogc/heap/spans.h"

#include "libisogc/heap/backing.h"
#include "libisogc/heap/blocks.h"
#include "libisogc/os/tracking.h"

_Atomic int64_t heap_used;

typedef struct {
    Lock lock;
    _Atomic BlockIndex head;
} SpanList;

static SpanList available[KINDS][CLASSES][ROOMS];

static _Atomic size_t uncrowded_bytes;

void spans_leave_gaps_until(size_t taken_bytes) {
    poke(uncrowded_bytes, taken_bytes);
}

static SpanList *list_for(BlockIndex first) {
    return &available[peek(block_at(first)->kind)][peek(block_at(first)->size_class)]
                     [peek(span_at(first)->room)];
}

static void list_push(SpanList *list, BlockIndex first) {
    Span *span = span_at(first);
    span->prev = 0;
    span->next = peek(list->head);
    if (span->next)
        span_at(span->next)->prev = first;
    poke(list->head, first);
}

static void list_remove(SpanList *list, BlockIndex first) {
    Span *span = span_at(first);
    if (span->next)
        span_at(span->next)->prev = span->prev;
    if (span->prev)
        span_at(span->prev)->next = span->next;
    else
        poke(list->head, span->next);
}

bool span_is_listed(BlockIndex first) {
    BlockIndex at = peek(list_for(first)->head);
    while (at && at != first)
        at = span_at(at)->next;
    return at;
}

static void describe_blocks(BlockIndex first, size_t from, size_t end, Kind kind, unsigned class) {
    for (size_t i = from; i < end; i++) {
        Block *block = block_at((BlockIndex)(first + i));
        poke(block->behind, class == CLASS_NONE ? 0 : (uint32_t)i);
        poke(block->kind, (uint8_t)kind);
        poke(block->marked, 0);
        if (class != CLASS_NONE && (class != CLASS_LARGE || kind != KIND_MALLOC))
            span_at((BlockIndex)(first + i))->plain_lives = 0;
        poke(block->unsettled, false);
        /* Pairs with span_lock, which must not take a later block for a span's first. */
        atomic_store_explicit(&block->size_class, (uint8_t) class, memory_order_release);
    }
}

static void forget_blocks(BlockIndex first, size_t from, size_t end) {
    for (size_t i = from; i < end; i++)
        poke(block_at((BlockIndex)(first + i))->size_class, CLASS_NONE);
    atomic_thread_fence(memory_order_release);
    describe_blocks(first, from, end, KIND_MALLOC, CLASS_NONE);
}

/* Leaves the span locked. */
static void create(BlockIndex first, size_t blocks, Kind kind, unsigned class, uint16_t owner) {
    Span *span = span_at(first);
    lock_take(&span->lock);
    span->blocks = (uint32_t)blocks;
    span->free_slots = size_classes[class].slots;
    poke(span->owner, owner);
    poke(span->has_public, false);
    poke(span->room, ROOM_MOST);
    poke(span->place, PLACE_OWNED);
    describe_blocks(first, 0, blocks, kind, class);
    if (kind == KIND_ROOT)
        span_note_black(first);
}

static void destroy(BlockIndex first) {
    Span *span = span_at(first);
    size_t blocks = span->blocks;
    if (peek(span->guarded))
        memory_make_writable(span_range(first));
    poke(span->guarded, false);
    forget_blocks(first, 0, blocks);
    lock_drop(&span->lock);
    blocks_give(first, blocks);
}

static bool starts_span(BlockIndex index) {
    return atomic_load_explicit(&block_at(index)->size_class, memory_order_acquire) != CLASS_NONE &&
           peek(block_at(index)->behind) == 0;
}

bool span_lock(BlockIndex first) {
    if (!starts_span(first))
        return false;
    lock_take(&span_at(first)->lock);
    /* Twice, since a later block of a span that is going has `behind` cleared after its class. */
    if (starts_span(first) && starts_span(first))
        return true;
    lock_drop(&span_at(first)->lock);
    return false;
}

/* Returns false if a thread has just taken it. */
static bool unlist(BlockIndex first) {
    SpanList *list = list_for(first);
    lock_take(&list->lock);
    bool listed = peek(span_at(first)->place) == PLACE_AVAILABLE;
    if (listed) {
        list_remove(list, first);
        poke(span_at(first)->place, PLACE_FULL);
    }
    lock_drop(&list->lock);
    return listed;
}

void span_settle(BlockIndex first) {
    Span *span = span_at(first);
    size_t slots = size_classes[peek(block_at(first)->size_class)].slots, free = span->free_slots;
    Room room = free >= slots - slots / 8 ? ROOM_MOST : free > slots / 2 ? ROOM_HALF : ROOM_LITTLE;
    Place place = peek(span->place);
    if (place == PLACE_AVAILABLE && (free == slots || room != peek(span->room)) && unlist(first))
        place = PLACE_FULL;
    if (place == PLACE_FULL && free == slots) {
        destroy(first);
        return;
    }
    /* A span with less than a sixteenth free is not worth searching. */
    if (place == PLACE_FULL && free > slots / 16) {
        poke(span->room, (uint8_t)room);
        SpanList *list = list_for(first);
        lock_take(&list->lock);
        list_push(list, first);
        poke(span->place, PLACE_AVAILABLE);
        lock_drop(&list->lock);
    }
    lock_drop(&span->lock);
}

static BlockIndex take_available(SpanList *list) {
    if (!peek(list->head))
        return 0;
    lock_take(&list->lock);
    BlockIndex first = peek(list->head);
    if (first) {
        list_remove(list, first);
        poke(span_at(first)->place, PLACE_OWNED);
    }
    lock_drop(&list->lock);
    return first;
}

static BlockIndex make_span(Kind kind, unsigned class, uint16_t owner) {
    Range soiled;
    BlockIndex first = blocks_take(zone_of_kind(kind), size_classes[class].blocks, 1, &soiled);
    if (first) {
        backing_note_span(first, class, range_empty(soiled));
        create(first, size_classes[class].blocks, kind, class, owner);
        lock_drop(&span_at(first)->lock);
    }
    return first;
}

bool span_claim(BlockIndex first, Kind kind) {
    if (!span_lock(first))
        return false;
    bool claimed = peek(block_at(first)->kind) == kind && unlist(first);
    if (claimed)
        poke(span_at(first)->place, PLACE_OWNED);
    lock_drop(&span_at(first)->lock);
    return claimed;
}

/* Whether it is armed, and likely to be filled soon after the span that starts at `taken`. */
static bool is_armed_nursery(BlockIndex index, BlockIndex taken) {
    if (!heap_holds(block_address(index)) || !peek(span_at(index)->armed))
        return false;
    BlockIndex first = span_of(block_address(index));
    const Span *span = span_at(first);
    return peek(block_at(index)->size_class) == CLASS_NONE ||
           (peek(span->place) != PLACE_FULL && peek(span->room) >= peek(span_at(taken)->room));
}

/* Filling an armed span takes a fault for each page, and disarming it interrupts every processor.
 * So neighbours with as much room are disarmed with it, and go to the front of their lists. */
static void disarm_with_neighbours(BlockIndex first) {
    enum { REACH = 32 };
    BlockIndex low = first, high = first + span_at(first)->blocks,
               mapped_end = peek(heap_extent.ends[ZONE_SCANNED]);
    for (; first - low < REACH && is_armed_nursery(low - 1, first); low--)
        continue;
    for (; high - first < REACH && high < mapped_end && is_armed_nursery(high, first); high++)
        continue;
    for (BlockIndex index = high; index-- > low;) {
        poke(span_at(index)->armed, false);
        if (peek(span_at(index)->place) == PLACE_AVAILABLE && span_lock(index)) {
            unlist(index);
            span_settle(index);
        }
    }
    tracking_disarm((Range){block_address(low), block_address(high)});
}

/* The fullest spans come first, so that others can empty. The emptiest do while there is a nursery,
 * or where filling the fullest would take a fault for a few slots. */
static BlockIndex choose_span(Kind kind, unsigned class, uint16_t owner) {
    size_t uncrowded = zone_of_kind(kind) == ZONE_SCANNED ? peek(uncrowded_bytes) : 0;
    SpanList *lists = available[kind][class];
    BlockIndex fullest = peek(lists[ROOM_LITTLE].head), first = 0;
    bool emptiest_first = uncrowded || (fullest && peek(span_at(fullest)->armed));
    for (Room i = 0; i < ROOMS && !first; i++) {
        if (i == 1 && blocks_taken_bytes() < uncrowded)
            first = make_span(kind, class, owner);
        if (!first)
            first = take_available(&lists[emptiest_first ? ROOM_MOST - i : i]);
    }
    return first ? first : make_span(kind, class, owner);
}

BlockIndex span_acquire(Kind kind, unsigned class, uint16_t owner) {
    BlockIndex first = choose_span(kind, class, owner);
    if (!first)
        return 0;
    Span *span = span_at(first);
    poke(span->owner, owner);
    if (peek(span->armed) && peek(span->room) > ROOM_LITTLE)
        disarm_with_neighbours(first);
    return first;
}

void span_disown(BlockIndex first) {
    lock_take(&span_at(first)->lock);
    poke(span_at(first)->place, PLACE_FULL);
    span_settle(first);
}

void span_note_marked(BlockIndex first, uint8_t colour) {
    /* A span that is going may be any length; the tables cover a chunk past the zone. */
    Range range;
    do {
        range = span_range(first);
        for (Address at = round_down(range.start, CHUNK_BYTES); at < range.end && heap_holds(at);
             at += CHUNK_BYTES)
            poke(*chunk_marked(at), colour);
        /* A full fence: whoever arms a page and then misses this flag did so before our scan. */
        atomic_store(&block_at(first)->marked, colour);
        /* The flag may have landed on a longer span, made here meanwhile. */
    } while (span_range(first).end > range.end);
}

void span_note_black(BlockIndex first) {
    /* If a cycle starts after the last check, its watch comes after this note. */
    uint8_t colour = atomic_load(&palette.marked);
    span_note_marked(first, colour);
    while (unlikely(colour != atomic_load(&palette.marked))) {
        span_note_marked(first, colour = atomic_load(&palette.marked));
        /* The old colour may have hidden a newer note just as a dirty page was passed over. */
        tracking_disarm(span_range(first));
    }
}

static size_t blocks_for(size_t bytes) {
    return round_up(bytes, BLOCK_BYTES) / BLOCK_BYTES;
}

Address large_take(Kind kind, size_t bytes, size_t alignment, uint16_t owner, Range *soiled) {
    bytes = round_up(bytes, GRANULE_BYTES);
    BlockIndex first =
        blocks_take(zone_of_kind(kind), blocks_for(bytes), blocks_for(alignment), soiled);
    if (!first)
        return 0;
    backing_note_large(*soiled);
    Address object = block_address(first);
    Span *span = span_at(first);
    create(first, blocks_for(bytes), kind, CLASS_LARGE, owner);
    span->spare_granules = (uint16_t)(-bytes % BLOCK_BYTES / GRANULE_BYTES);
    span->free_slots = 0;
    poke(span->place, PLACE_FULL);
    poke(*state_of(object), STATE_CACHED);
    poke(block_at(first)->unsettled, true);
    lock_drop(&span->lock);
    soiled->end = least(soiled->end, object + bytes);
    tally(heap_used, (int64_t)bytes);
    return object;
}

bool large_resize(Address object, size_t bytes, Range *soiled) {
    BlockIndex first = block_index(object);
    Span *span = span_at(first);
    bytes = round_up(bytes, GRANULE_BYTES);
    size_t had = span->blocks, needs = blocks_for(bytes), old_bytes = large_bytes(first);
    Range gained = {0, 0};
    if (peek(span->guarded) ||
        (needs > had && !blocks_take_at((BlockIndex)(first + had), needs - had, &gained)))
        return false;
    Address old_end = span_range(first).end;
    *soiled = (Range){object + old_bytes,
                      least(object + bytes, range_empty(gained) ? old_end : gained.end)};
    lock_take(&span->lock);
    describe_blocks(first, had, needs, peek(block_at(first)->kind), CLASS_LARGE);
    forget_blocks(first, needs, had);
    /* In this order, large_bytes never gives a marker less than the lesser size. */
    span->spare_granules = 0;
    atomic_thread_fence(memory_order_release);
    span->blocks = (uint32_t)needs;
    atomic_thread_fence(memory_order_release);
    span->spare_granules = (uint16_t)(-bytes % BLOCK_BYTES / GRANULE_BYTES);
    lock_drop(&span->lock);
    if (needs < had)
        blocks_give((BlockIndex)(first + needs), had - needs);
    /* New chunks need the note, and so does the rest if a marker is about to scan the old size. */
    if (bytes > old_bytes)
        span_note_black(first);
    tally(heap_used, (int64_t)bytes - (int64_t)old_bytes);
    return true;
}

void large_free(Address object) {
    BlockIndex first = block_index(object);
    lock_take(&span_at(first)->lock);
    tally(heap_used, -(int64_t)large_bytes(first));
    poke(*state_of(object), STATE_FREE);
    /* A request that published the object still lists its span, which must last until it lets go.
     */
    span_at(first)->free_slots = 1;
    span_settle(first);
}
