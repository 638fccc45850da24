/* The spans that a thread keeps for its requests: taking them, sweeping them and letting them go.
 *
 * A span holds the request objects of at most one thread. It is *mixed* once one of them has been
 * published, and goes back to the global lists as a public span when it has little room left. */
#include "libisogc/collect/allocate.h"
#include "libisogc/collect/lost.h"
#include "libisogc/collect/request_parts.h"
#include "libisogc/collect/settings.h"
#include "libisogc/heap/visit.h"

#define MOST_SPARE_BYTES (3 * MIB)

static BlockIndex *spares_for(Request *request, Kind kind, unsigned class) {
    return &request->spare[bin_set(kind, true) - BINS_REQUEST][class];
}

static void push_span(BlockIndex *list, BlockIndex first) {
    span_at(first)->next = *list;
    *list = first;
}

static void note_black(BlockIndex first) {
    if (zone_of_kind(peek(block_at(first)->kind)) == ZONE_SCANNED)
        span_note_black(first);
}

static void adopt(Thread *thread, BlockIndex first) {
    poke(span_at(first)->place, PLACE_OWNED);
    atomic_store(&span_at(first)->in_request, true);
    note_black(first);
    push_span(&thread->request->active, first);
    if (unlikely(settings.verify))
        request_verify_note_stale(thread);
}

/* Unlocks the span. */
static void let_go(BlockIndex first) {
    /* The watch goes by the note from here on, which must be for the colour now in use. */
    note_black(first);
    atomic_store(&span_at(first)->in_request, false);
    poke(span_at(first)->place, PLACE_FULL);
    span_settle(first);
}

void request_adopt_large(Thread *thread, BlockIndex first) {
    adopt(thread, first);
    thread->request->private_bytes += slot_bytes(first);
    thread->request->needs_sweep = true;
}

BlockIndex request_take_span(Thread *thread, Kind kind, unsigned class) {
    Request *request = thread->request;
    BlockIndex *spares = spares_for(request, kind, class), first = *spares;
    if (first) {
        *spares = span_at(first)->next;
        request->spare_bytes -= range_bytes(span_range(first));
        push_span(&request->active, first);
    } else if ((first = span_acquire(kind, class, thread->number))) {
        adopt(thread, first);
    }
    return first;
}

static void clear_mark(Address object, void *unused) {
    (void)unused;
    poke(*state_of(object), recoloured(peek(*state_of(object)), COLOUR_REQUEST));
}

static void sweep_span(Request *request, BlockIndex first, Sweep *sweep) {
    Span *span = span_at(first);
    Kind kind = peek(block_at(first)->kind);
    unsigned class = peek(block_at(first)->size_class);
    size_t bytes = range_bytes(span_range(first));
    lock_take(&span->lock);
    span_sweep_locked(first, colour_set(COLOUR_REQUEST), sweep);
    if (span_holds(first, PRIVATE_COLOURS)) {
        span_visit(first, PRIVATE_COLOURS, clear_mark, NULL);
        request->movable_spans += kind == KIND_MOVABLE;
        request->needs_sweep = true;
        push_span(&request->active, first);
    } else if (class != CLASS_LARGE && span->free_slots > size_classes[class].slots / 4 &&
               request->spare_bytes + bytes <= MOST_SPARE_BYTES) {
        push_span(spares_for(request, kind, class), first);
        request->spare_bytes += bytes;
    } else {
        let_go(first);
        return;
    }
    lock_drop(&span->lock);
}

void request_sweep(Thread *thread) {
    Request *request = thread->request;
    Sweep sweep = lost_sweep();
    request_empty_bins(thread);
    BlockIndex next = request->active;
    request->active = 0;
    request->movable_spans = request->private_bytes = 0;
    request->needs_sweep = false;
    for (BlockIndex first; (first = next);) {
        next = span_at(first)->next;
        sweep_span(request, first, &sweep);
    }
    cache_report(&thread->cache, -(int64_t)sweep.freed_bytes);
    request->unreported.reclaimed_bytes += sweep.freed_bytes;
    request->unreported.reclaimed_objects += sweep.freed_objects;
}

static void let_all_go(BlockIndex *list) {
    for (BlockIndex first; (first = *list);) {
        *list = span_at(first)->next;
        lock_take(&span_at(first)->lock);
        let_go(first);
    }
}

void request_give_up_spans(Thread *thread) {
    Request *request = thread->request;
    for (unsigned set = 0; set < REQUEST_BIN_SETS; set++)
        for (unsigned class = 1; class <= LAST_SLOT_CLASS; class ++)
            let_all_go(&request->spare[set][class]);
    request->spare_bytes = 0;
}
