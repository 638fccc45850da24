/* ISOGC_VERIFY: looking through the whole process for stores that skipped the barrier.
 *
 * It leaves out what may hold stale pointers without being wrong: free slots, lost objects, stacks
 * (the anonymous mappings just above a guard), and words that already had their value before the
 * object that they point to was allocated. */
#include "libisogc/collect/request_parts.h"
#include "libisogc/heap/scan.h"
#include "libisogc/heap/visit.h"
#include "libisogc/os/mappings.h"

#define MOST_STALE_BYTES (16 * MIB)

typedef struct {
    Address slot, value;
} Pointer;

typedef struct Search {
    Thread *thread;
    void (*found)(const struct Search *search, Pointer pointer); /* into the request's spans */
    Address distance; /* from where the bytes are being read to where they really are */
    Address holder;   /* the object that they lie in, or 0 */
    Address guard_end;
} Search;

/* Its entry in the table of stale pointers, or the empty one where it would go. */
static Pointer *stale_entry(const Request *request, Pointer pointer) {
    enum { ENTRIES = MOST_STALE_BYTES / sizeof(Pointer) };
    Pointer *table = (Pointer *)request->stale.table.start;
    size_t at = (pointer.slot * UINT64_C(0x9e3779b97f4a7c15) >> 32) % ENTRIES;
    while (table[at].slot && table[at].slot != pointer.slot)
        at = (at + 1) % ENTRIES;
    return &table[at];
}

static void note_if_stale(const Search *search, Pointer pointer) {
    Request *request = search->thread->request;
    if (peek(*state_of(slot_of(pointer.value))) > STATE_CACHED)
        return;
    Pointer *entry = stale_entry(request, pointer);
    request->stale.count += !entry->slot;
    if (request->stale.count > MOST_STALE_BYTES / sizeof(Pointer) / 4 * 3)
        die("ISOGC_VERIFY: the program has too many dangling pointers to be checked");
    *entry = pointer;
}

static void check(const Search *search, Pointer pointer) {
    if (!request_holds(pointer.value) ||
        stale_entry(search->thread->request, pointer)->value == pointer.value)
        return;
    void *object = (void *)slot_of(pointer.value);
    size_t bytes = slot_bytes(span_of(pointer.value));
    if (search->holder)
        die("a store skipped the barrier: slot %p, %zu bytes into the object %p, points to the "
            "request's object %p (a slot of %zu bytes); use ISOGC_STORE or isogc_publish",
            (void *)pointer.slot, pointer.slot - search->holder, (void *)search->holder, object,
            bytes);
    die("a store skipped the barrier: slot %p, outside the heap, points to the request's object %p "
        "(a slot of %zu bytes); use ISOGC_STORE or isogc_publish",
        (void *)pointer.slot, object, bytes);
}

static bool is_ours(const Search *search, BlockIndex first) {
    return peek(span_at(first)->in_request) &&
           peek(span_at(first)->owner) == search->thread->number;
}

static void look_at(void *context, const uint8_t *top_byte) {
    const Search *search = context;
    Address value = address_ending_at(top_byte);
    if (heap_holds(value) && is_ours(search, span_of(value)))
        search->found(search,
                      (Pointer){(Address)top_byte - (ADDRESS_BYTES - 1) + search->distance, value});
}

static void search_copy(Range range, void *context) {
    _Alignas(16) uint8_t copy[PAGE_BYTES];
    Search *search = context;
    for (size_t bytes; !range_empty(range); range.start += bytes) {
        bytes = least(range_bytes(range), sizeof copy);
        search->distance = range.start - (Address)copy;
        if (memory_copy(copy, (Range){range.start, range.start + bytes}) == 0)
            scan_for_pointers(copy, bytes, ALIGNED_ONLY, look_at, search);
    }
}

static void search_mapping(const Mapping *mapping, void *context) {
    Search *search = context;
    bool is_stack = mapping->main_stack || (mapping->kind == MAPPING_ANONYMOUS &&
                                            mapping->range.start == search->guard_end);
    if (mapping->kind == MAPPING_ANONYMOUS && !mapping->writable)
        search->guard_end = mapping->range.end;
    if (mapping->kind <= MAPPING_PRIVATE_FILE && mapping->writable && !is_stack &&
        !range_holds((Range){HEAP_BASE, OWN_END}, mapping->range.start) &&
        !range_holds(mapping->range, (Address)search))
        pages_with_own_data(mapping->range, search_copy, search);
}

static void search_object(Address start, void *context) {
    Search *search = context;
    Range object = {start, start + slot_bytes(span_of(start))};
    search->holder = start;
    search->distance = 0;
    if (range_holds(object, (Address)search)) /* a coroutine's stack */
        return;
    if (peek(span_at(span_of(start))->guarded))
        search_copy(object, search);
    else
        scan_for_pointers((const uint8_t *)start, range_bytes(object), ALIGNED_ONLY, look_at,
                          search);
}

static void search_process(Search *search) {
    mappings_list(false, search_mapping, search);
    Range zone = zone_mapped(ZONE_SCANNED);
    for (BlockIndex first = block_index(zone.start); first < block_index(zone.end); first++) {
        if (!span_lock(first))
            continue;
        ColourSet live = peek(palette.white[KIND_COLLECTED]) | peek(palette.black);
        span_visit(first, is_ours(search, first) ? live & ~PRIVATE_COLOURS : live, search_object,
                   search);
        lock_drop(&span_at(first)->lock);
    }
}

void request_verify_note_stale(Thread *thread) {
    Region *table = &thread->request->stale.table;
    if (!table->start)
        *table = arena_region(MOST_STALE_BYTES);
    if (!region_reach(table, table->start + MOST_STALE_BYTES))
        die("ISOGC_VERIFY: out of memory");
    if (!thread->request->stale.count)
        memory_release((Range){table->start, table->mapped_end});
    search_process(&(Search){.thread = thread, .found = note_if_stale});
}

void request_verify(Thread *thread) {
    search_process(&(Search){.thread = thread, .found = check});
}
