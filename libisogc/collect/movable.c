/* Movable objects: their declared layouts, and the pins that the program puts on them. */
#include "libisogc/collect/movable.h"

#include "libisogc/collect/world.h"

#define WORD_BYTES sizeof(Address)
#define MOST_LAYOUT_BYTES GIB

enum { MOST_LAYOUTS = UINT16_MAX };

static struct {
    Lock lock; /* guards all of this; a layout never changes once `count` has released it */
    Region store;
    size_t stored_bytes;
    const Layout **by_id;
    _Atomic uint16_t count;
} layouts;

/* Returns how many words its map needs. */
static size_t check_declaration(size_t bytes, const size_t *offsets, size_t count) {
    if (!bytes || bytes > MOST_LAYOUT_BYTES)
        die("isogc_declare_layout: the size is %zu bytes; it must be from 1 byte to 1 GiB", bytes);
    if (count && !offsets)
        die("isogc_declare_layout: the list of %zu offsets is NULL", count);
    if (count && bytes % WORD_BYTES)
        die("isogc_declare_layout: the size, %zu bytes, is not a multiple of a pointer's", bytes);
    size_t map_words = 0;
    for (size_t i = 0; i < count; i++) {
        if (offsets[i] % WORD_BYTES)
            die("isogc_declare_layout: the pointer at offset %zu is not aligned", offsets[i]);
        if (offsets[i] >= bytes)
            die("isogc_declare_layout: the pointer at offset %zu lies outside the %zu bytes",
                offsets[i], bytes);
        map_words = most(map_words, offsets[i] / WORD_BYTES / WORD_BITS + 1);
    }
    return map_words;
}

static size_t record_bytes(size_t map_words) {
    return sizeof(Layout) + map_words * sizeof(uint64_t);
}

/* Zeroed room after the last layout, or NULL. */
static Layout *make_draft(size_t map_words) {
    if (!layouts.by_id) {
        layouts.by_id = arena_alloc((MOST_LAYOUTS + 1) * sizeof(void *));
        layouts.store = arena_region(GIB);
    }
    size_t end = layouts.stored_bytes + record_bytes(map_words);
    if (!layouts.by_id || end > GIB || !region_reach(&layouts.store, layouts.store.start + end))
        return NULL;
    return memset((void *)(layouts.store.start + layouts.stored_bytes), 0, record_bytes(map_words));
}

/* NULL if there is no id left for it. */
static const Layout *find_or_keep(Layout *draft) {
    uint16_t count = peek(layouts.count);
    for (size_t id = 1; id <= count; id++) {
        const Layout *known = layouts.by_id[id];
        if (known->bytes == draft->bytes && known->map_words == draft->map_words &&
            memcmp(known->map, draft->map, draft->map_words * sizeof *draft->map) == 0)
            return known;
    }
    if (count == MOST_LAYOUTS)
        return NULL;
    draft->id = ++count;
    layouts.by_id[count] = draft;
    layouts.stored_bytes += record_bytes(draft->map_words);
    atomic_store_explicit(&layouts.count, count, memory_order_release);
    return draft;
}

const Layout *movable_declare(Thread *thread, size_t bytes, const size_t *offsets, size_t count) {
    size_t map_words = check_declaration(bytes, offsets, count);
    const Layout *layout = NULL;
    heap_enter(thread);
    lock_take(&layouts.lock);
    Layout *draft = make_draft(map_words);
    if (draft) {
        *draft = (Layout){.bytes = bytes, .map_words = map_words};
        for (size_t i = 0; i < count; i++) {
            size_t word = offsets[i] / WORD_BYTES;
            draft->map[word / WORD_BITS] |= (uint64_t)1 << word % WORD_BITS;
        }
        layout = find_or_keep(draft);
    }
    lock_drop(&layouts.lock);
    heap_leave(thread);
    if (!layout)
        die("isogc_declare_layout: %s",
            draft ? "there are 65535 different layouts already" : "out of memory");
    return layout;
}

bool movable_any_declared(void) {
    return peek(layouts.count);
}

/* The slot of the movable object that the address lies in; empty if there is none. */
static Range movable_object(Address address) {
    if (!heap_holds(address) || peek(block_at(block_index(address))->kind) != KIND_MOVABLE)
        return (Range){0, 0};
    Address start = slot_of(address);
    Range object = {start, start + slot_bytes(span_of(address))};
    /* In a span that is changing, the size may be another object's. */
    bool exists = peek(*state_of(start)) > STATE_CACHED && range_holds(object, address) &&
                  object.end <= zone_mapped(ZONE_SCANNED).end;
    return exists ? object : (Range){0, 0};
}

/* NULL if the program may have protected its page. A span that is so guarded never moves. */
static Trailer *usable_trailer(Range object) {
    if (range_empty(object) || peek(span_at(span_of(object.end - 1))->guarded))
        return NULL;
    return trailer_of(object.start, range_bytes(object));
}

bool movable_declares(Address slot) {
    Range object = movable_object(slot);
    const Trailer *trailer = usable_trailer(object);
    if (!trailer || slot % WORD_BYTES || slot + WORD_BYTES > (Address)trailer)
        return false;
    uint16_t id = peek(trailer->layout);
    if (!id || id > atomic_load_explicit(&layouts.count, memory_order_acquire))
        return false;
    const Layout *layout = layouts.by_id[id];
    size_t word = (slot - object.start) % layout->bytes / WORD_BYTES;
    return word / WORD_BITS < layout->map_words &&
           layout->map[word / WORD_BITS] >> word % WORD_BITS & 1;
}

/* Until the count has changed, the caller's pointer is what keeps the object still. */
void movable_pin(Address address) {
    Trailer *trailer = usable_trailer(movable_object(address));
    if (trailer && atomic_fetch_add(&trailer->pins, 1) == UINT16_MAX)
        die("isogc_pin(%p): the object is pinned 65535 times already", (void *)address);
    keep_visible((void *)address);
}

void movable_unpin(Address address) {
    Trailer *trailer = usable_trailer(movable_object(address));
    if (trailer && atomic_fetch_sub(&trailer->pins, 1) == 0)
        die("isogc_unpin(%p): the object is not pinned", (void *)address);
    keep_visible((void *)address);
}
