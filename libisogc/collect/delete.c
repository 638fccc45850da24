/* Candidates: counting them, and deleting them in batches once they are condemned. */
#include "libisogc/collect/delete.h"

#include "libisogc/collect/lost.h"
#include "libisogc/collect/schedule.h"
#include "libisogc/heap/blocks.h"
#include "libisogc/telemetry/telemetry.h"

/* A batch is this many spans, among at most so many blocks: a few tens of microseconds. */
enum { BATCH_SPANS = 16, BATCH_BLOCKS = 4096 };

static struct {
    Lock lock; /* guards all of this; the atomic fields are also read as hints */
    _Atomic bool open;
    BlockIndex cursor;
    bool global;
    size_t in_progress;
    Deletion sums;
    struct delete_event unreported;
    uint64_t unreported_since_ns;
    _Atomic size_t total_bytes, suspect_bytes;
} job;

/* Lists the next spans of both zones that a cycle of this scope looks at. *cursor starts at 0, and
 * is 0 again at the end. Spans made since the cycle began hold nothing of interest either way. */
static size_t next_spans(BlockIndex *cursor, bool global, BlockIndex *spans, size_t most_spans) {
    BlockIndex bytes_zone = block_index(zone_range(ZONE_BYTES_ONLY).start);
    BlockIndex at = *cursor ? *cursor : block_index(zone_range(ZONE_SCANNED).start);
    BlockIndex zone_end = peek(heap_extent.ends[at >= bytes_zone]);
    size_t count = 0;
    for (size_t end = least(zone_end, at + BATCH_BLOCKS); at < end && count < most_spans; at++) {
        const Block *block = block_at(at);
        if (global ? peek(block->size_class) && !peek(block->behind) : peek(block->unsettled))
            spans[count++] = at;
    }
    *cursor = at < zone_end ? at : at < bytes_zone ? bytes_zone : 0;
    return count;
}

bool delete_count_step(Pass *pass, unsigned scope, size_t *bytes) {
    BlockIndex spans[BATCH_SPANS], cursor = (BlockIndex)pass->cursor;
    size_t count = next_spans(&cursor, scope == SCOPE_GLOBAL, spans, BATCH_SPANS);
    for (size_t i = 0; i < count; i++) {
        ColourSet white = peek(palette.white[peek(block_at(spans[i])->kind)]);
        *bytes += span_census(spans[i], white & peek(palette.candidates));
    }
    pass->cursor = cursor;
    return cursor;
}

void delete_begin(const Cycle *cycle, bool has_verdict) {
    lock_take(&job.lock);
    job.cursor = 0;
    job.global = cycle->scope == SCOPE_GLOBAL;
    job.sums = (Deletion){0};
    job.unreported = (struct delete_event){.cycle = cycle->number};
    poke(job.suspect_bytes, 0);
    poke(job.open, has_verdict);
    lock_drop(&job.lock);
}

void delete_expect_later(size_t bytes) {
    lock_take(&job.lock);
    tally(job.suspect_bytes, bytes);
    job.sums.suspect_bytes += bytes;
    lock_drop(&job.lock);
}

static void report_batches(uint64_t now) {
    job.unreported.span_ns = now - job.unreported_since_ns;
    if (job.unreported.objects)
        emit_delete(&job.unreported);
    job.unreported = (struct delete_event){.cycle = job.unreported.cycle};
}

static void account(const Sweep *sweep, uint64_t start) {
    tally(heap_used, -(int64_t)sweep->freed_bytes);
    tally(job.total_bytes, sweep->freed_bytes);
    tally(job.suspect_bytes, sweep->suspect_bytes);
    job.sums.objects += sweep->freed_objects;
    job.sums.bytes += sweep->freed_bytes;
    job.sums.lost_bytes += sweep->lost_bytes;
    job.sums.suspect_bytes += sweep->suspect_bytes;
    job.sums.held_objects += sweep->held_objects;
    job.sums.held_bytes += sweep->held_bytes;
    if (job.unreported.batches++ == 0)
        job.unreported_since_ns = start;
    job.unreported.objects += sweep->freed_objects;
    job.unreported.bytes += sweep->freed_bytes;
    uint64_t now = now_ns();
    if (now - job.unreported_since_ns > EVENT_SPAN_NS || (!peek(job.open) && !job.in_progress))
        report_batches(now);
}

bool delete_batch(void) {
    if (!peek(job.open))
        return blocks_trim(schedule_idle_allowed());
    BlockIndex spans[BATCH_SPANS];
    Sweep sweep = lost_sweep();
    /* Objects that are kept or poisoned are swept one by one. */
    size_t most_spans = sweep.poison || sweep.may_spare(GRANULE_BYTES) ? 2 : BATCH_SPANS;
    lock_take(&job.lock);
    bool open = peek(job.open);
    size_t count = open ? next_spans(&job.cursor, job.global, spans, most_spans) : 0;
    poke(job.open, open && job.cursor);
    job.in_progress += open;
    lock_drop(&job.lock);
    if (!open)
        return false;

    uint64_t start = now_ns();
    sweep.marks_are_fresh = job.global;
    for (size_t i = 0; i < count; i++)
        span_sweep(spans[i], &sweep);
    lock_take(&job.lock);
    job.in_progress--;
    account(&sweep, start);
    lock_drop(&job.lock);
    return true;
}

bool delete_is_done(void) {
    lock_take(&job.lock);
    bool done = !peek(job.open) && !job.in_progress;
    lock_drop(&job.lock);
    return done;
}

Deletion delete_result(void) {
    return job.sums;
}

size_t delete_total_bytes(void) {
    return peek(job.total_bytes);
}

size_t delete_suspect_bytes(void) {
    return peek(job.suspect_bytes);
}
