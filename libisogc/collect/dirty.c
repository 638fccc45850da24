/* The heap's dirty pages.
 *
 * Only spans with black objects are armed between a cycle's rounds, and only chunks with such spans
 * are scanned. So memory that is being filled with new objects takes no faults and costs a pause
 * nothing. Its pages count as dirty as soon as one of its objects is marked. */
#include "libisogc/collect/dirty.h"

#include "libisogc/collect/queue.h"
#include "libisogc/heap/spans.h"
#include "libisogc/os/tracking.h"

/* Arming this much takes some tens of microseconds, during which no other thread can mmap. */
#define ARMING_STEP CHUNK_BYTES
/* Scanning this much, clean, takes about as long. */
#define SCANNING_STEP (64 * MIB)
/* A system call costs as much as arming this many blocks needlessly. */
enum { BRIDGED_BLOCKS = 4 };

static size_t tracked_bytes; /* the front of the scanned zone */

void dirty_forget(void) {
    tracked_bytes = 0;
}

/* What is left of the zone after the pass's cursor, which is an offset. */
static Range rest_of_zone(const Pass *pass, bool tracked) {
    Range zone = zone_mapped(ZONE_SCANNED);
    if (tracked && tracked_bytes < range_bytes(zone)) {
        int error = tracking_add((Range){zone.start + tracked_bytes, zone.end + ZONE_MARGIN_BYTES});
        if (error) {
            queue_fail(error);
            return (Range){zone.end, zone.end};
        }
        tracked_bytes = range_bytes(zone);
    }
    return (Range){zone.start + pass->cursor, zone.end};
}

static bool advance(Pass *pass, Address to) {
    Range zone = zone_mapped(ZONE_SCANNED);
    pass->cursor = to - zone.start;
    return to < zone.end && !queue_error();
}

static bool holds_black(Address address) {
    return atomic_load(&block_at(span_of(address))->marked) == peek(palette.marked);
}

static bool is_in_use(Address address) {
    return peek(block_at(block_index(address))->size_class) != CLASS_NONE;
}

/* Takes the first run of wanted blocks off the range, bridging short gaps. It may be empty. */
static Range next_window(Range *range, bool (*wanted)(Address), size_t bridged) {
    Address at = range->start;
    while (at < range->end && !wanted(at))
        at = round_down(at, BLOCK_BYTES) + BLOCK_BYTES;
    Range window = {at, at};
    for (size_t gap = 0; at < range->end && gap <= bridged;) {
        bool is_wanted = wanted(at);
        at = round_down(at, BLOCK_BYTES) + BLOCK_BYTES;
        gap = is_wanted ? 0 : gap + 1;
        window.end = is_wanted ? least(at, range->end) : window.end;
    }
    range->start = at;
    return window;
}

static void queue_dirty(Range dirty, void *context) {
    Pass *pass = context;
    while (!range_empty(dirty)) {
        Range window = next_window(&dirty, holds_black, 0);
        queue_add_range(WORK_PAGES, window, 0);
        pass->pages += range_bytes(window) / PAGE_BYTES;
        if (!range_empty(window) && peek(span_at(block_index(window.start))->armed))
            pass->faulted_pages += range_bytes(window) / PAGE_BYTES;
    }
}

static void find_dirty(Range range, bool rearm, RangeVisitor *visit, Pass *pass) {
    for (Range rest = range; !range_empty(rest);) {
        int error = pages_find(&rest, (PageScan){FIND_DIRTY, rearm, 0}, visit, pass);
        if (error) {
            queue_fail(error);
            return;
        }
    }
    for (Address at = range.start; rearm && at < range.end; at += BLOCK_BYTES)
        poke(span_at(block_index(at))->armed, true);
}

/* Returns whether the block may hold black objects. Each block of a span answers for itself: the
 * span may reach into the next step, and a scan of that part counts only once it is armed. */
static bool renew_note(Address address) {
    BlockIndex first = span_of(address);
    bool black =
        is_in_use(address) && (peek(block_at(first)->kind) == KIND_ROOT ||
                               atomic_load(&span_at(first)->in_request) || holds_black(address));
    if (black && first == block_index(address))
        span_note_marked(first, peek(palette.marked));
    return black;
}

bool dirty_watch_step(Pass *pass, bool arm) {
    Range step = rest_of_zone(pass, arm);
    step.end = least(step.end, step.start + ARMING_STEP);
    for (Range rest = step; arm && !range_empty(rest);) {
        Range window = next_window(&rest, is_in_use, BRIDGED_BLOCKS);
        find_dirty(window, true, NULL, pass);
        pass->pages += range_bytes(window) / PAGE_BYTES;
    }
    /* After arming, so that what is written from here on is seen one way or the other. A note left
     * from when this colour was last in use is renewed too: markers take it to cover the chunk. */
    for (Range rest = step; !range_empty(rest);) {
        Range window = next_window(&rest, renew_note, 0);
        queue_add_range(WORK_PAGES, window, 0);
    }
    return advance(pass, step.end);
}

static bool chunk_holds_black(Address address) {
    return peek(*chunk_marked(address)) == peek(palette.marked);
}

bool dirty_harvest_step(Pass *pass) {
    Range rest = rest_of_zone(pass, true);
    while (rest.start < rest.end && !chunk_holds_black(rest.start))
        rest.start += CHUNK_BYTES;
    Range step = {rest.start, rest.start};
    size_t limit = pass->in_pause      ? SCANNING_STEP
                   : pass->expects_few ? 8 * ARMING_STEP
                                       : ARMING_STEP;
    while (step.end < rest.end && range_bytes(step) < limit && chunk_holds_black(step.end))
        step.end += CHUNK_BYTES;
    if (pass->in_pause)
        find_dirty(step, false, queue_dirty, pass);
    for (Range left = step; !pass->in_pause && !range_empty(left);)
        find_dirty(next_window(&left, holds_black, BRIDGED_BLOCKS), true, queue_dirty, pass);
    return advance(pass, step.end);
}

bool dirty_disarm_step(Pass *pass) {
    Range step = rest_of_zone(pass, false);
    step.end = least(step.end, step.start + ARMING_STEP);
    for (Address at = step.start; at < step.end; at += BLOCK_BYTES)
        poke(span_at(block_index(at))->armed, false);
    if (!range_empty(step))
        tracking_disarm(step);
    return advance(pass, step.end);
}
