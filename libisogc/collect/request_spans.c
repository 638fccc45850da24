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

static unsigned bin_set_for(BlockIndex first) {
    return bin_set(peek(block_at(first)->kind), true);
}

Bin *request_bin_for(Thread *thread, BlockIndex first) {
    return &thread->cache.bins[bin_set_for(first)][peek(block_at(first)->size_class)];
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
    span_at(first)->prev = 0;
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
}

bool request_refill(Thread *thread, Kind kind, unsigned class) {
    Request *request = thread->request;
    Bin *bin = &thread->cache.bins[bin_set(kind, true)][class];
    BlockIndex *spare = &request->spare[bin_set(kind, true) - BINS_REQUEST][class];
    while (!cache_refill_from_span(&thread->cache, bin, class)) {
        BlockIndex first = *spare;
        if (first) {
            *spare = span_at(first)->next;
            request->spare_bytes -= range_bytes(span_range(first));
            push_span(&request->active, first);
        } else if ((first = span_acquire(kind, class, thread->number))) {
            adopt(thread, first);
        } else {
            return false;
        }
        if (bin->span)
            span_at(bin->span)->prev = 0;
        bin->span = first;
        bin->cursor = 0;
        request->movable_spans += kind == KIND_MOVABLE;
    }
    span_at(bin->span)->prev = 0;
    request->private_bytes += (size_t)(bin->end - bin->top) * size_classes[class].bytes;
    return true;
}

/* Span.prev remembers how full the bin was when its span last held no request object. */
static BlockIndex bin_mark(const Bin *bin) {
    return (BlockIndex)(bin->end - bin->top) + 1;
}

static void clear_mark(Address object, void *unused) {
    (void)unused;
    poke(*state_of(object), recoloured(peek(*state_of(object)), COLOUR_REQUEST));
}

static void sweep_span(Thread *thread, BlockIndex first, Sweep *sweep) {
    Request *request = thread->request;
    Span *span = span_at(first);
    const Bin *bin = request_bin_for(thread, first);
    if (bin->span == first && span->prev == bin_mark(bin)) {
        push_span(&request->active, first);
        return;
    }
    lock_take(&span->lock);
    bool has_private =
        span_sweep_locked(first, colour_set(COLOUR_REQUEST), sweep) & PRIVATE_COLOURS;
    unsigned class = peek(block_at(first)->size_class);
    size_t bytes = range_bytes(span_range(first));
    if (has_private) {
        span_visit(first, PRIVATE_COLOURS, clear_mark, NULL);
        request->movable_spans += peek(block_at(first)->kind) == KIND_MOVABLE;
    }
    if (has_private || bin->span == first) {
        span->prev = has_private ? 0 : bin_mark(bin);
        push_span(&request->active, first);
    } else if (class != CLASS_LARGE && span->free_slots > size_classes[class].slots / 4 &&
               request->spare_bytes + bytes <= MOST_SPARE_BYTES) {
        push_span(&request->spare[bin_set_for(first) - BINS_REQUEST][class], first);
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
    BlockIndex next = request->active;
    request->active = 0;
    request->movable_spans = 0;
    for (BlockIndex first; (first = next);) {
        next = span_at(first)->next;
        sweep_span(thread, first, &sweep);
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
    for (unsigned set = 0; set < REQUEST_BIN_SETS; set++) {
        for (unsigned class = 1; class <= LAST_SLOT_CLASS; class ++) {
            Bin *bin = &thread->cache.bins[BINS_REQUEST + set][class];
            cache_empty_bin(&thread->cache, bin, class);
            bin->span = 0;
            let_all_go(&request->spare[set][class]);
        }
    }
    let_all_go(&request->active);
    request->spare_bytes = 0;
}
