/* What a cycle tells the tools. */
#include "libisogc/collect/report.h"

#include "libisogc/collect/lost.h"
#include "libisogc/collect/publications.h"
#include "libisogc/collect/schedule.h"
#include "libisogc/collect/thread.h"
#include "libisogc/heap/blocks.h"
#include "libisogc/telemetry/telemetry.h"

#define CENSUS_PERIOD_NS (100 * MILLISECOND)

/* A larger heap's blocks are sampled, so that counting them stays short. */
enum { CENSUS_BLOCKS = 4096, CENSUS_THREADS = 16 };

static struct {
    unsigned phase;
    uint64_t publications_ns, census_ns;
    struct thread_event blocks; /* of the whole heap */
} last;

void report_gauges(void) {
    GAUGE(used_bytes, heap_used_bytes());
    GAUGE(committed_bytes, blocks_taken_bytes() + blocks_idle_bytes());
    GAUGE(live_bytes, peek(plan.live));
    GAUGE(goal_bytes, peek(plan.goal));
    GAUGE(kept_bytes, lost_kept_bytes());
}

static void count_block(struct thread_event *counts, BlockIndex first, size_t weight) {
    const Span *span = span_at(first);
    bool has_private = peek(block_at(first)->unsettled) || peek(span->in_request);
    bool has_public = peek(span->has_public);
    *(!has_private ? &counts->public_blocks
      : has_public ? &counts->mixed_blocks
                   : &counts->private_blocks) += weight;
}

static void take_census(void) {
    struct thread_event threads[CENSUS_THREADS + 1] = {0};
    size_t stride = (range_bytes(zone_range(ZONE_SCANNED)) / BLOCK_BYTES / CENSUS_BLOCKS) | 1;
    last.blocks = (struct thread_event){0};
    for (Zone zone = 0; zone < ZONES; zone++) {
        Range blocks = zone_mapped(zone);
        for (Address at = blocks.start; at < blocks.end; at += stride * BLOCK_BYTES) {
            if (peek(block_at(block_index(at))->size_class) == CLASS_NONE)
                continue;
            BlockIndex first = span_of(at);
            uint16_t owner = peek(span_at(first)->owner);
            count_block(&last.blocks, first, stride);
            count_block(&threads[owner <= CENSUS_THREADS ? owner : 0], first, stride);
        }
    }
    for (unsigned number = 1; number <= CENSUS_THREADS; number++) {
        struct thread_event *counts = &threads[number];
        counts->owner = (uint64_t)thread_id_of((uint16_t)number);
        if (counts->private_blocks + counts->mixed_blocks + counts->public_blocks)
            emit_thread(counts);
    }
}

static void report_heap(void) {
    report_gauges();
    const Gauges *gauges = &shared->gauges;
    const Counters *counters = &shared->counters;
    EMIT(heap, .used_bytes = peek(gauges->used_bytes), .live_bytes = peek(gauges->live_bytes),
         .committed_bytes = peek(gauges->committed_bytes), .goal_bytes = peek(gauges->goal_bytes),
         .allocated_bytes = peek(counters->allocated_bytes),
         .lost_bytes = peek(counters->lost_bytes),
         .reclaimed_bytes = peek(counters->reclaimed_bytes), .kept_bytes = peek(gauges->kept_bytes),
         .private_blocks = last.blocks.private_blocks, .mixed_blocks = last.blocks.mixed_blocks,
         .public_blocks = last.blocks.public_blocks, .moved_bytes = peek(counters->moved_bytes));
}

void report_start(const Cycle *cycle) {
    if (cycle->started_ns > last.census_ns + CENSUS_PERIOD_NS) {
        last.census_ns = cycle->started_ns;
        take_census();
    }
    report_heap();
}

void report_phase(unsigned phase, const Cycle *cycle) {
    if (phase == last.phase && phase != PHASE_PAUSE)
        return;
    last.phase = phase;
    GAUGE(phase, phase);
    GAUGE(scope, cycle->scope);
    EMIT(phase, .cycle = cycle->number, .phase = phase, .scope = cycle->scope);
}

void report_round(Cycle *cycle, unsigned stage, size_t pages, size_t root_pages, size_t limit) {
    uint64_t round = cycle->rounds + (stage == STAGE_FINAL);
    EMIT(dirty, .cycle = cycle->number, .pages = pages, .limit_pages = limit, .round = round,
         .root_pages = root_pages, .stage = stage);
    COUNT(dirty_pages, pages);
    if (!cycle->has_candidates)
        return;
    MarkTotals now = mark_totals();
    size_t objects = now.rescued_objects - cycle->rescued.rescued_objects;
    size_t bytes = now.rescued_bytes - cycle->rescued.rescued_bytes;
    cycle->rescued = now;
    cycle->candidates_left = excess(cycle->candidates_left, bytes);
    EMIT(rescue, .cycle = cycle->number, .objects = objects, .bytes = bytes, .stage = stage,
         .round = round, .candidate_bytes = cycle->candidates_left);
    COUNT(rescued_objects, objects);
    COUNT(rescued_bytes, bytes);
}

void report_end(const Cycle *cycle, const Deletion *deletion) {
    uint64_t now = now_ns();
    if (cycle->trigger != TRIGGER_GROWTH || now > last.publications_ns + EVENT_SPAN_NS) {
        last.publications_ns = now;
        publications_report(cycle->number);
    }
    if (deletion->held_objects)
        EMIT(rescue, .cycle = cycle->number, .objects = deletion->held_objects,
             .bytes = deletion->held_bytes, .stage = STAGE_GUARD);
    COUNT(rescued_objects, deletion->held_objects);
    COUNT(rescued_bytes, deletion->held_bytes);
    /* A cycle that did all its marking in a pause never counted its candidates apart. */
    size_t candidates =
        cycle->has_candidates ? cycle->candidate_bytes : deletion->bytes + deletion->suspect_bytes;
    EMIT(cycle, .cycle = cycle->number, .scope = cycle->scope,
         .duration_ns = now - cycle->started_ns, .reclaimed_bytes = deletion->bytes,
         .lost_bytes = deletion->lost_bytes,
         .marked_bytes = cycle->at_end.bytes - cycle->at_start.bytes, .candidate_bytes = candidates,
         .reclaimed_objects = deletion->objects, .cause = cycle->trigger,
         .collector = cycle->collector, .rounds = cycle->rounds, .pauses = cycle->pauses,
         .collections = 1);
    COUNT(lost_bytes, deletion->lost_bytes);
    COUNT(reclaimed_bytes, deletion->bytes);
    COUNT(global_cycles, cycle->scope == SCOPE_GLOBAL);
    COUNT(private_cycles, cycle->scope == SCOPE_PRIVATE);
    report_heap();
}
