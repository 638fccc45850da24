/* Marking in a hidden child. It reports a bit for each granule, in memory shared with us. */
#include "libisogc/collect/snapshot.h"

#include <errno.h>

#include "libisogc/collect/roots.h"
#include "libisogc/heap/groups.h"
#include "libisogc/heap/spans.h"
#include "libisogc/os/child.h"
#include "libisogc/os/descriptors.h"

typedef struct {
    int error;
    bool complete; /* the child's exit releases all this */
    uint64_t marks[];
} Result;

enum { GROUPS_PER_BLOCK = BLOCK_BYTES / GROUP_HEAP_BYTES, GROUPS_PER_STEP = 256 };

static struct {
    Result *result;
    size_t result_bytes; /* 0 when there is no snapshot */
    size_t zone_groups, next_group;
    int parent, child;
} snapshot;

static Address group_address(size_t group) {
    Zone zone = (Zone)(group / snapshot.zone_groups);
    return zone_range(zone).start + group % snapshot.zone_groups * GROUP_HEAP_BYTES;
}

static void write_marks(void) {
    ColourSet marked = colour_set(peek(palette.marked));
    for (size_t group = 0; group < ZONES * snapshot.zone_groups; group += GROUPS_PER_BLOCK) {
        Address start = group_address(group);
        const Block *block = block_at(block_index(start));
        unsigned class = peek(block->size_class);
        if (class == CLASS_NONE || (class == CLASS_LARGE && peek(block->behind)))
            continue;
        for (size_t i = 0; i < (class == CLASS_LARGE ? 1 : GROUPS_PER_BLOCK); i++)
            snapshot.result->marks[group + i] =
                group_select(state_of(start + i * GROUP_HEAP_BYTES), marked);
    }
}

static void mark_in_child(void *marker) {
    int error = descriptors_open_proc();
    if (error)
        queue_fail(error);
    for (Pass pass = {0}; dirty_watch_step(&pass, false);)
        continue;
    roots_queue_all();
    while (mark_drain(marker, now_ns() + 20 * MILLISECOND))
        if (child_is_orphan(snapshot.parent))
            return;
    write_marks();
    snapshot.result->error = queue_error();
    snapshot.result->complete = true;
}

void snapshot_take(Marker *marker) {
    if (queue_error())
        return;
    /* What is queued is black, and the child finds every black object for itself. A marker that has
     * been off its processor since before the cycle may have taken some, and must not be copied. */
    for (queue_reset(); !queue_is_drained(); queue_reset())
        os_yield();
    if (!snapshot.result)
        snapshot.result = (Result *)arena_region(TIB / GRANULE_BYTES / 8 + PAGE_BYTES).start;
    snapshot.zone_groups = range_bytes(zone_range(ZONE_SCANNED)) / GROUP_HEAP_BYTES;
    snapshot.next_group = 0;
    snapshot.parent = os_process_id();
    size_t bytes = round_up(sizeof(Result) + ZONES * snapshot.zone_groups * 8, PAGE_BYTES);
    long child = -ENOMEM;
    if (child_share((Range){(Address)snapshot.result, (Address)snapshot.result + bytes})) {
        snapshot.result_bytes = bytes;
        child = child_start(mark_in_child, marker);
    }
    if (child < 0)
        queue_fail((int)child);
    else
        snapshot.child = (int)child;
}

/* The slot may hold a newer object by now, which is then kept a cycle longer. */
static void apply_mark(Address object, MarkTotals *sums) {
    BlockIndex first = span_of(object);
    ColourSet white = peek(palette.white[peek(block_at(first)->kind)]);
    uint8_t colour = peek(palette.marked), state = peek(*state_of(object));
    do {
        if (!colour_in(state, white))
            return;
    } while (!atomic_compare_exchange_weak(state_of(object), &state, recoloured(state, colour)));
    first = span_of(object);
    /* If this cycle is abandoned, the next must find the object to scan it. */
    if (!(object & ZONE_BYTES) && peek(block_at(first)->marked) != colour)
        span_note_marked(first, colour);
    sums->objects++;
    sums->bytes += slot_bytes(first);
}

SnapshotProgress snapshot_step(void) {
    if (snapshot.child && !child_has_ended(snapshot.child))
        return SNAPSHOT_MARKING;
    snapshot.child = 0;
    if (!snapshot.result->complete || snapshot.result->error) {
        queue_fail(snapshot.result->complete ? snapshot.result->error : -ECHILD);
        return SNAPSHOT_APPLYING;
    }
    MarkTotals sums = {0};
    size_t groups = ZONES * snapshot.zone_groups;
    for (size_t end = least(snapshot.next_group + GROUPS_PER_STEP, groups);
         snapshot.next_group < end; snapshot.next_group++) {
        Address start = group_address(snapshot.next_group);
        for (uint64_t marks = snapshot.result->marks[snapshot.next_group]; marks;
             marks &= marks - 1)
            apply_mark(start + (size_t)__builtin_ctzll(marks) * GRANULE_BYTES, &sums);
    }
    mark_count(sums);
    if (snapshot.next_group < groups)
        return SNAPSHOT_APPLYING;
    snapshot_forget();
    return SNAPSHOT_APPLIED;
}

void snapshot_cancel(void) {
    if (snapshot.child)
        child_kill(snapshot.child);
    snapshot_forget();
}

void snapshot_forget(void) {
    if (snapshot.result_bytes)
        memory_unmap(snapshot.result, snapshot.result_bytes);
    snapshot.result_bytes = 0;
    snapshot.child = 0;
}
