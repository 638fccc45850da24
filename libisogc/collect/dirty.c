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
#define SCANNING_STEP (32 * MIB)
/* A system call costs as much as arming this many blocks needlessly. */
enum { BRIDGED_BLOCKS = 4 };

static _Atomic size_t tracked_bytes; /* the front of the scanned zone */

/* A pause's scan of the page tables. A helper counts itself in and then sees that it is open; the
 * driver closes it and then waits for the count to fall. So no step outlasts the scan. */
static struct {
    _Atomic bool open;
    _Atomic unsigned helpers;
    size_t end; /* the driver's; opening releases it */
    _Atomic size_t next, pages;
} last_scan;

void dirty_forget(void) {
    poke(tracked_bytes, 0);
}

static int track_zone(Range zone, size_t tracked) {
    if (tracked >= range_bytes(zone))
        return 0;
    int error = tracking_add((Range){zone.start + tracked, zone.end + ZONE_MARGIN_BYTES});
    /* If it has changed, another thread has done this too, or all is forgotten. */
    if (!error)
        atomic_compare_exchange_strong(&tracked_bytes, &tracked, range_bytes(zone));
    return error;
}

void dirty_track_growth(void) {
    size_t tracked = peek(tracked_bytes);
    if (tracked)
        track_zone(zone_mapped(ZONE_SCANNED), tracked);
}

/* What is left of the zone after the pass's cursor, which is an offset. */
static Range rest_of_zone(const Pass *pass, bool tracked) {
    Range zone = zone_mapped(ZONE_SCANNED);
    int error = tracked ? track_zone(zone, atomic_load(&tracked_bytes)) : 0;
    if (error)
        queue_fail(error);
    return (Range){error ? zone.end : zone.start + pass->cursor, zone.end};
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

/* Takes the first run of chunks with black objects off the range, up to the limit. It may be empty.
 */
static Range next_chunks(Range *range, size_t most_bytes) {
    while (!range_empty(*range) && !chunk_holds_black(range->start))
        range->start += CHUNK_BYTES;
    Range run = {range->start, range->start};
    while (run.end < range->end && range_bytes(run) < most_bytes && chunk_holds_black(run.end))
        run.end += CHUNK_BYTES;
    range->start = run.end;
    return run;
}

bool dirty_harvest_step(Pass *pass) {
    Range rest = rest_of_zone(pass, true);
    Range step = next_chunks(&rest, pass->expects_few ? 8 * ARMING_STEP : ARMING_STEP);
    for (Range left = step; !range_empty(left);)
        find_dirty(next_window(&left, holds_black, BRIDGED_BLOCKS), true, queue_dirty, pass);
    return advance(pass, step.end);
}

static bool scan_one_step(void) {
    size_t offset = atomic_fetch_add(&last_scan.next, SCANNING_STEP);
    Address zone = zone_range(ZONE_SCANNED).start;
    Range rest = {zone + offset, zone + least(offset + SCANNING_STEP, last_scan.end)};
    Pass pass = {0};
    while (!range_empty(rest))
        find_dirty(next_chunks(&rest, SCANNING_STEP), false, queue_dirty, &pass);
    tally(last_scan.pages, pass.pages);
    return offset + SCANNING_STEP < last_scan.end;
}

size_t dirty_harvest_in_pause(size_t too_many) {
    last_scan.end = range_bytes(rest_of_zone(&(Pass){0}, true));
    poke(last_scan.next, 0);
    poke(last_scan.pages, 0);
    atomic_store(&last_scan.open, true);
    while (scan_one_step() && peek(last_scan.pages) <= too_many && !queue_error())
        continue;
    atomic_store(&last_scan.open, false);
    /* A helper that takes longer than a step is waiting for a processor, perhaps this one. */
    for (uint64_t start = now_ns(); atomic_load(&last_scan.helpers);)
        if (now_ns() > start + 200 * MICROSECOND)
            os_sleep(20 * MICROSECOND);
    return peek(last_scan.pages);
}

bool dirty_help_pause(void) {
    if (!peek(last_scan.open))
        return false;
    atomic_fetch_add(&last_scan.helpers, 1);
    bool more = atomic_load(&last_scan.open) && scan_one_step();
    atomic_fetch_sub(&last_scan.helpers, 1);
    return more;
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
