/* ISOGC_VERIFY: looking through the whole process for stores that skipped the barrier.
 *
 * It leaves out what may hold stale pointers without being wrong: free slots, lost objects, and
 * stacks, which are the anonymous mappings just above a guard. */
#include "libisogc/collect/request.h"
#include "libisogc/collect/scan.h"
#include "libisogc/heap/groups.h"
#include "libisogc/os/descriptors.h"
#include "libisogc/os/mappings.h"

typedef struct {
    const Thread *thread;
    Address distance; /* from where the bytes are being read to where they really are */
    Address holder;   /* the object that they lie in, or 0 */
    Address guard_end;
} Search;

static void check_pointer(void *context, const uint8_t *top_byte) {
    Search *search = context;
    Address address = address_ending_at(top_byte);
    if (!request_holds(address))
        return;
    Address object = slot_of(address);
    void *slot = (void *)((Address)top_byte - (ADDRESS_BYTES - 1) + search->distance);
    if (search->holder)
        die("a store skipped the barrier: slot %p, %zu bytes into the object %p, points to the "
            "request's object %p (a slot of %zu bytes); use ISOGC_STORE or isogc_publish",
            slot, (Address)slot - search->holder, (void *)search->holder, (void *)object,
            slot_bytes(span_of(object)));
    die("a store skipped the barrier: slot %p, outside the heap, points to the request's object %p "
        "(a slot of %zu bytes); use ISOGC_STORE or isogc_publish",
        slot, (void *)object, slot_bytes(span_of(object)));
}

static void search_copy(Range range, void *context) {
    _Alignas(16) uint8_t copy[PAGE_BYTES];
    Search *search = context;
    for (size_t bytes; !range_empty(range); range.start += bytes) {
        bytes = least(range_bytes(range), sizeof copy);
        search->distance = range.start - (Address)copy;
        if (memory_copy(copy, (Range){range.start, range.start + bytes}) == 0)
            scan_for_pointers(copy, bytes, ALIGNED_ONLY, check_pointer, search);
    }
}

static void search_mapping(const Mapping *mapping, void *context) {
    Search *search = context;
    bool is_stack = mapping->main_stack || (mapping->kind == MAPPING_ANONYMOUS &&
                                            mapping->range.start == search->guard_end);
    if (mapping->kind == MAPPING_ANONYMOUS && !mapping->writable)
        search->guard_end = mapping->range.end;
    if (mapping->kind <= MAPPING_PRIVATE_FILE && mapping->writable && !is_stack &&
        !range_holds((Range){HEAP_BASE, OWN_END}, mapping->range.start))
        pages_with_own_data(mapping->range, search_copy, search);
}

static void search_span(Search *search, BlockIndex first) {
    ColourSet live = peek(palette.white[KIND_COLLECTED]) | colour_set(peek(palette.marked)) |
                     colour_set(COLOUR_ROOT);
    Range states = states_of_span(first);
    for (Address at = states.start; at < states.end; at += GROUP) {
        _Atomic uint8_t *group = (_Atomic uint8_t *)at;
        for (uint64_t found = group_select(group, live); found; found &= found - 1) {
            search->holder = object_of(&group[__builtin_ctzll(found)]);
            Range object = {search->holder, search->holder + slot_bytes(first)};
            search->distance = 0;
            if (peek(span_at(first)->guarded))
                search_copy(object, search);
            else
                scan_for_pointers((const uint8_t *)object.start, range_bytes(object), ALIGNED_ONLY,
                                  check_pointer, search);
        }
    }
}

void request_verify(Thread *thread) {
    Search search = {.thread = thread};
    mappings_list(false, search_mapping, &search);
    Range zone = zone_mapped(ZONE_SCANNED);
    for (BlockIndex first = block_index(zone.start); first < block_index(zone.end); first++) {
        if (span_lock(first)) {
            search_span(&search, first);
            lock_drop(&span_at(first)->lock);
        }
    }
}
