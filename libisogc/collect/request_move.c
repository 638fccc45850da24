/* Moving a request's surviving objects out of sparse spans.
 *
 * By the privacy invariant, surveying the thread's stack and its marked objects finds every pointer
 * to them. So this stops no other thread. */
#include "libisogc/collect/request_parts.h"
#include "libisogc/collect/settings.h"
#include "libisogc/heap/sweep.h"
#include "libisogc/heap/visit.h"
#include "libisogc/telemetry/telemetry.h"

/* Fewer would not repay a second look at the survivors. */
enum { LEAST_SOURCES = 4 };

/* With the records that this many spans could need, were all their objects small. */
#define MOST_SOURCE_BYTES (4 * MOST_PRIVATE_BYTES)
/* Copying this much takes about a pause's budget. */
#define MOST_MOVED_BYTES (256 * KIB)

static size_t least_sources(void) {
    return settings.stress ? 1 : LEAST_SOURCES;
}

bool request_may_move(const Request *request) {
    return request->movable_spans >= least_sources();
}

/* A span that holds anything public could not be emptied. */
static size_t choose_sources(Thread *thread) {
    Request *request = thread->request;
    size_t bytes = 0;
    evacuation_begin(&request->evacuation, MOST_SOURCE_BYTES);
    for (BlockIndex first = request->active; first && bytes < MOST_MOVED_BYTES;
         first = span_at(first)->next) {
        if (peek(block_at(first)->kind) != KIND_MOVABLE || span_census(first, ~PRIVATE_COLOURS))
            continue;
        size_t marked = span_census(first, colour_set(COLOUR_REQUEST_MARKED));
        size_t objects = marked / most(slot_bytes(first), 1);
        if (evacuation_is_sparse(first, objects) &&
            evacuation_add(&request->evacuation, first, objects))
            bytes += marked;
    }
    return request->evacuation.count;
}

static void survey_object(Address object, void *evacuation) {
    evacuation_survey(evacuation, object, slot_bytes(span_of(object)));
}

static void survey(Request *request, Range stack) {
    Address start = round_down(stack.start, GRANULE_BYTES);
    evacuation_survey(&request->evacuation, start, round_up(stack.end, GRANULE_BYTES) - start);
    for (BlockIndex first = request->active; first; first = span_at(first)->next)
        if (zone_of_kind(peek(block_at(first)->kind)) == ZONE_SCANNED)
            span_visit(first, colour_set(COLOUR_REQUEST_MARKED), survey_object,
                       &request->evacuation);
}

static Address take_slot(unsigned class) {
    Bin *bin = &local.thread->cache.bins[BINS_REQUEST_MOVABLE][class];
    if (bin_empty(bin) && !request_refill(local.thread, KIND_MOVABLE, class))
        return 0;
    return peek(span_at(bin->span)->guarded) ? 0 : (Address)bin_pop(bin, size_classes[class].bytes);
}

void request_move(Thread *thread, Range stack) {
    Evacuation *evacuation = &thread->request->evacuation;
    Mover mover = {colour_set(COLOUR_REQUEST_MARKED), &thread->cache, take_slot};
    /* So that no slot that an object moves to lies in a source. */
    request_empty_bins(thread);
    bool pays = choose_sources(thread) >= least_sources();
    if (pays)
        survey(thread->request, stack);
    size_t moved = 0;
    while (!evacuation_is_done(evacuation)) {
        size_t bytes = pays ? evacuation_move_batch(evacuation, &mover) : 0;
        if (!bytes)
            evacuation_dismiss(evacuation);
        moved += bytes;
    }
    if (moved)
        COUNT(moved_bytes, moved);
}
