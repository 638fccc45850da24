/* Tracing a thread's request objects: to mark them for a local collection, or to publish them. */
#include "libisogc/collect/request_parts.h"
#include "libisogc/collect/world.h"
#include "libisogc/heap/scan.h"
#include "libisogc/heap/visit.h"
#include "libisogc/os/tracking.h"
#include "libisogc/telemetry/sites.h"

typedef struct {
    Thread *thread;
    Address *top;
    bool publishing;
    uint8_t colour;
    size_t objects, bytes;
} Trace;

/* The request object of ours that the word points into, or 0. */
INLINE Address private_object(const Thread *thread, Address address, ColourSet colours) {
    if (!heap_holds(address))
        return 0;
    Address object = slot_of(address);
    return colour_in(peek(*state_of(object)), colours) &&
                   peek(span_at(span_of(object))->owner) == thread->number
               ? object
               : 0;
}

bool request_holds(Address address) {
    return private_object(local.thread, address, PRIVATE_COLOURS);
}

static void note_published(Trace *trace, Address object, BlockIndex first, uint8_t state) {
    poke(span_at(first)->has_public, true);
    if (unlikely(state & FLAG_SAMPLED))
        sites_published(object);
    /* If a global cycle has just started, that colour is stale, and the marker may have passed
     * over pointers to the object while it was black. So mark it, and have it scanned again. */
    atomic_thread_fence(memory_order_seq_cst);
    while (unlikely(trace->colour != peek(palette.marked))) {
        trace->colour = peek(palette.marked);
        atomic_store(state_of(object), recoloured(state, trace->colour));
        if (!(object & ZONE_BYTES))
            tracking_disarm(span_range(first));
    }
}

INLINE void reach(Trace *trace, Address address) {
    Address object = private_object(trace->thread, address, colour_set(COLOUR_REQUEST));
    if (!object)
        return;
    BlockIndex first = span_of(object);
    uint8_t state = peek(*state_of(object));
    poke(*state_of(object), recoloured(state, trace->colour));
    if (trace->publishing)
        note_published(trace, object, first, state);
    trace->objects++;
    trace->bytes += slot_bytes(first);
    if (!(object & ZONE_BYTES))
        *trace->top++ = object;
}

INLINE void reach_pointer(void *trace, const uint8_t *top_byte) {
    reach(trace, address_ending_at(top_byte));
}

static Trace trace_begin(Thread *thread, bool publishing) {
    request_forget_last_object();
    return (Trace){.thread = thread,
                   .top = thread->request->stack,
                   .publishing = publishing,
                   .colour = publishing ? atomic_load(&palette.marked) : COLOUR_REQUEST_MARKED};
}

static void trace_finish(Trace *trace, unsigned reason) {
    Request *request = trace->thread->request;
    while (trace->top > request->stack) {
        Address object = *--trace->top;
        scan_for_pointers((const uint8_t *)object, slot_bytes(span_of(object)), ALIGNED_ONLY,
                          reach_pointer, trace);
    }
    if (trace->publishing) {
        request->published[reason].objects += trace->objects;
        request->published[reason].bytes += trace->bytes;
    }
}

size_t request_trace(Thread *thread, Range stack, bool publishing) {
    Trace trace = trace_begin(thread, publishing);
    for (Address at = stack.start; at < stack.end; at += sizeof(Address))
        if (((const uint8_t *)at)[ADDRESS_BYTES - 1] == HEAP_TOP_BYTE)
            reach_pointer(&trace, (const uint8_t *)at + ADDRESS_BYTES - 1);
    trace_finish(&trace, PUBLISH_SURVIVAL);
    return trace.bytes;
}

void request_publish(Address word) {
    Thread *thread = local.thread;
    word &= ((Address)1 << 8 * ADDRESS_BYTES) - 1;
    if (!private_object(thread, word, PRIVATE_COLOURS))
        return;
    heap_enter(thread);
    Trace trace = trace_begin(thread, true);
    reach(&trace, word);
    trace_finish(&trace, PUBLISH_BARRIER);
    heap_leave(thread);
}

void request_barrier(Address slot, Address value) {
    Address holder = private_object(local.thread, slot, PRIVATE_COLOURS);
    if (holder) {
        isogc_scope.last_negated_start = -holder;
        isogc_scope.last_bytes = slot_bytes(span_of(holder));
    } else if (may_be_pointer(value)) {
        request_publish(value);
    }
}

static void publish_object(Address object, void *context) {
    Trace *trace = context;
    reach(trace, object);
    trace->top = trace->thread->request->stack;
}

void request_publish_all(Thread *thread) {
    Trace trace = trace_begin(thread, true);
    for (BlockIndex first = thread->request->active; first; first = span_at(first)->next)
        span_visit(first, PRIVATE_COLOURS, publish_object, &trace);
    trace_finish(&trace, PUBLISH_SURVIVAL);
}
