/* Request scopes, after Iso: objects that one thread allocates and collects alone.
 *
 * THE PRIVACY INVARIANT: a request object is pointed to only from its thread's stack and registers
 * and from that thread's other request objects. The barrier keeps it so, by publishing a value
 * before it is stored anywhere else. A span holds the request objects of at most one thread.
 *
 * To cycles, request objects are black: never swept, and scanned whenever their pages are dirty.
 * So one can turn into a marked object at any moment without breaking the marking invariant. */
#include "libisogc/collect/request.h"

#include "isogc.h"
#include "libisogc/collect/lost.h"
#include "libisogc/collect/scan.h"
#include "libisogc/collect/settings.h"
#include "libisogc/collect/stacks.h"
#include "libisogc/collect/world.h"
#include "libisogc/heap/groups.h"
#include "libisogc/os/tracking.h"
#include "libisogc/telemetry/sites.h"
#include "libisogc/telemetry/telemetry.h"

/* A local collection cannot be interrupted, so these keep it well within a pause: one runs after
 * this much allocation, and a request that keeps more than that alive goes on without them. */
#define THRESHOLD_BYTES (2 * MIB)
#define MOST_SURVIVING_BYTES (2 * MIB)
#define MOST_PRIVATE_BYTES (THRESHOLD_BYTES + MOST_SURVIVING_BYTES + 4 * LARGEST_SLOT)
#define MOST_SPARE_BYTES (3 * MIB)
#define EVENT_SPAN_NS (10 * MILLISECOND)

static const ColourSet PRIVATE = 1 << COLOUR_REQUEST | 1 << COLOUR_REQUEST_MARKED;

EXPORT THREAD_LOCAL struct isogc_scope isogc_scope;

/* The inline barrier knows a request object by the highest set bit of its state. */
_Static_assert(COLOUR_ROOT == 3 && COLOUR_REQUEST == 4 && FIRST_ROTATING_COLOUR == 8, "isogc.h");

static void show_barrier(void) {
    /* It reads the seven states before the slot's, so the zone's first slots go the slow way. */
    Range zone = zone_mapped(ZONE_SCANNED);
    Address start = zone.start + 8 * GRANULE_BYTES;
    isogc_scope = (struct isogc_scope){.negated_start = -start,
                                       .bytes = most(excess(zone.end, start), 1),
                                       .states = (const unsigned char *)state_of(start) - 7};
}

static void leave_scope(void) {
    local.in_request = false;
    isogc_scope.bytes = 0;
}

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
    return private_object(local.thread, address, PRIVATE);
}

typedef struct {
    Thread *thread;
    Address *top;
    bool publishing;
    uint8_t colour;
    size_t objects, bytes;
} Trace;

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

void request_publish(Address word) {
    Thread *thread = local.thread;
    word &= ((Address)1 << 8 * ADDRESS_BYTES) - 1;
    if (!private_object(thread, word, PRIVATE))
        return;
    heap_enter(thread);
    Trace trace = trace_begin(thread, true);
    reach(&trace, word);
    trace_finish(&trace, PUBLISH_BARRIER);
    heap_leave(thread);
}

static Bin *bin_for(Thread *thread, BlockIndex first) {
    const Block *block = block_at(first);
    return &thread->cache
                .bins[BINS_REQUEST + (peek(block->kind) == KIND_BYTES)][peek(block->size_class)];
}

static void push_span(BlockIndex *list, BlockIndex first) {
    span_at(first)->next = *list;
    *list = first;
}

static void adopt(Request *request, BlockIndex first) {
    poke(span_at(first)->place, PLACE_OWNED);
    atomic_store(&span_at(first)->in_request, true);
    if (zone_of_kind(peek(block_at(first)->kind)) == ZONE_SCANNED)
        span_note_black(first);
    span_at(first)->prev = 0;
    push_span(&request->active, first);
}

/* Unlocks the span. */
static void let_go(BlockIndex first) {
    /* The watch goes by the note from here on, which must be for the colour now in use. */
    if (zone_of_kind(peek(block_at(first)->kind)) == ZONE_SCANNED)
        span_note_black(first);
    atomic_store(&span_at(first)->in_request, false);
    poke(span_at(first)->place, PLACE_FULL);
    span_settle(first);
}

void request_adopt_large(Thread *thread, BlockIndex first) {
    adopt(thread->request, first);
    thread->request->private_bytes += slot_bytes(first);
}

bool request_refill(Thread *thread, Kind kind, unsigned class) {
    Request *request = thread->request;
    Bin *bin = &thread->cache.bins[BINS_REQUEST + (kind == KIND_BYTES)][class];
    BlockIndex *spare = &request->spare[kind == KIND_BYTES][class];
    while (!cache_refill_from_span(&thread->cache, bin, class)) {
        BlockIndex first = *spare;
        if (first) {
            *spare = span_at(first)->next;
            request->spare_bytes -= range_bytes(span_range(first));
            push_span(&request->active, first);
        } else if ((first = span_acquire(kind, class, thread->number))) {
            adopt(request, first);
            show_barrier();
        } else {
            return false;
        }
        if (bin->span)
            span_at(bin->span)->prev = 0;
        bin->span = first;
        bin->cursor = 0;
    }
    span_at(bin->span)->prev = 0;
    request->private_bytes += (size_t)(bin->end - bin->top) * size_classes[class].bytes;
    return true;
}

static void recolour_all(Trace *trace, BlockIndex first, ColourSet from, uint8_t to) {
    Range states = states_of_span(first);
    for (Address at = states.start; at < states.end; at += GROUP) {
        _Atomic uint8_t *group = (_Atomic uint8_t *)at;
        for (uint64_t found = group_select(group, from); found; found &= found - 1) {
            _Atomic uint8_t *state = &group[__builtin_ctzll(found)];
            if (trace)
                reach(trace, object_of(state));
            else
                poke(*state, recoloured(peek(*state), to));
        }
    }
}

/* Span.prev remembers how full the bin was when its span last held no request object. */
static BlockIndex bin_mark(const Bin *bin) {
    return (BlockIndex)(bin->end - bin->top) + 1;
}

/* Frees what the trace did not reach, and sorts the spans. */
static void sweep_spans(Thread *thread) {
    Request *request = thread->request;
    Sweep sweep = lost_sweep();
    BlockIndex next = request->active;
    request->active = 0;
    for (BlockIndex first; (first = next);) {
        Span *span = span_at(first);
        Bin *bin = bin_for(thread, first);
        next = span->next;
        if (bin->span == first && span->prev == bin_mark(bin)) {
            push_span(&request->active, first);
            continue;
        }
        lock_take(&span->lock);
        bool has_private = span_sweep_locked(first, colour_set(COLOUR_REQUEST), &sweep) & PRIVATE;
        unsigned class = peek(block_at(first)->size_class);
        size_t bytes = range_bytes(span_range(first));
        if (has_private)
            recolour_all(NULL, first, PRIVATE, COLOUR_REQUEST);
        if (has_private || bin->span == first) {
            span->prev = has_private ? 0 : bin_mark(bin);
            push_span(&request->active, first);
        } else if (class != CLASS_LARGE && span->free_slots > size_classes[class].slots / 4 &&
                   request->spare_bytes + bytes <= MOST_SPARE_BYTES) {
            push_span(&request->spare[peek(block_at(first)->kind) == KIND_BYTES][class], first);
            request->spare_bytes += bytes;
        } else {
            let_go(first);
            continue;
        }
        lock_drop(&span->lock);
    }
    cache_report(&thread->cache, -(int64_t)sweep.freed_bytes);
    request->unreported.reclaimed_bytes += sweep.freed_bytes;
    request->unreported.reclaimed_objects += sweep.freed_objects;
}

void request_report(Thread *thread) {
    Request *request = thread->request;
    if (!request)
        return;
    heap_enter(thread);
    struct cycle_event *event = &request->unreported;
    event->scope = SCOPE_REQUEST;
    event->cause = TRIGGER_REQUEST;
    event->collector = settings.collector;
    event->candidate_bytes = event->reclaimed_bytes;
    telemetry_prepare();
    if (event->collections)
        emit_cycle(event);
    COUNT(request_cycles, event->collections);
    COUNT(reclaimed_bytes, event->reclaimed_bytes);
    *event = (struct cycle_event){0};
    for (uint16_t reason = 0; reason < PUBLISH_WORDS; reason++) {
        publications_add(request->published[reason]);
        request->published[reason] = (PublicationSum){.owner = thread->number, .reason = reason};
    }
    publications_report(0);
    request->reported_ns = now_ns();
    heap_leave(thread);
}

/* Survivors are published if the request is ending. Returns their size. */
static size_t collect(Thread *thread, Range stack, bool ending) {
    Request *request = thread->request;
    uint64_t start = now_ns();
    heap_enter(thread);
    Trace trace = trace_begin(thread, ending);
    for (Address at = stack.start; at < stack.end; at += sizeof(Address))
        if (((const uint8_t *)at)[ADDRESS_BYTES - 1] == HEAP_TOP_BYTE)
            reach_pointer(&trace, (const uint8_t *)at + ADDRESS_BYTES - 1);
    trace_finish(&trace, PUBLISH_SURVIVAL);
    if (unlikely(settings.verify))
        request_verify(thread);
    sweep_spans(thread);
    heap_leave(thread);
    request->private_bytes = ending ? 0 : trace.bytes;
    request->threshold = request->private_bytes + THRESHOLD_BYTES;
    uint64_t now = now_ns();
    request->unreported.collections++;
    request->unreported.marked_bytes += trace.bytes;
    request->unreported.duration_ns += now - start;
    if (now - request->reported_ns > EVENT_SPAN_NS)
        request_report(thread);
    return trace.bytes;
}

/* With no request object left, the rest of the scope needs neither barrier nor local collection. */
static void publish_everything(Thread *thread) {
    heap_enter(thread);
    Trace trace = trace_begin(thread, true);
    for (BlockIndex first = thread->request->active; first; first = span_at(first)->next) {
        recolour_all(&trace, first, PRIVATE, 0);
        trace.top = thread->request->stack;
    }
    trace_finish(&trace, PUBLISH_SURVIVAL);
    sweep_spans(thread);
    heap_leave(thread);
    thread->request->private_bytes = 0;
    thread->request->threshold = THRESHOLD_BYTES;
    leave_scope();
}

bool request_make_room(Thread *thread, size_t bytes) {
    Request *request = thread->request;
    if (request->private_bytes + bytes < request->threshold)
        return true;
    Context context = {0};
    context_capture(&context);
    if (bytes > THRESHOLD_BYTES || !stacks_runs_on_own(thread, &context) ||
        collect(thread, thread_stack_from(thread, context.sp), false) > MOST_SURVIVING_BYTES)
        publish_everything(thread);
    return local.in_request;
}

static Request *make_request(void) {
    /* Bins may hold slots that are not yet counted in private_bytes. */
    size_t most_objects = MOST_PRIVATE_BYTES / GRANULE_BYTES + CACHE_SLOTS;
    Request *request = arena_alloc(sizeof *request + most_objects * sizeof(Address));
    if (request) {
        request->stack = (Address *)(request + 1);
        request->threshold = THRESHOLD_BYTES;
    }
    return request;
}

void request_begin(Thread *thread) {
    if (unlikely(!thread->request)) {
        if (!(thread->request = make_request()))
            die("isogc_request_begin: out of memory");
        request_report(thread);
    }
    if (thread->request->depth++ > 0)
        return;
    thread->request->allocated_at_begin = thread_allocated_bytes(thread);
    local.in_request = true;
    show_barrier();
}

static void end_from(Address sp) {
    Thread *thread = local.thread;
    Range stack = thread_stack_from(thread, sp);
    if (range_empty(stack))
        publish_everything(thread);
    else
        collect(thread, stack, true);
    leave_scope();
}

void request_end(void) {
    Thread *thread = local.thread;
    if (unlikely(!thread || !thread->request || !thread->request->depth))
        die("isogc_request_end: this thread has no request scope to end");
    if (--thread->request->depth > 0 || !local.in_request)
        return;
    if (thread->request->allocated_at_begin == thread_allocated_bytes(thread))
        leave_scope();
    else
        call_with_registers(end_from);
}

void request_thread_exits(Thread *thread) {
    Request *request = thread->request;
    if (!request)
        return;
    /* It may have been cancelled in mid-request, and its result may be a request object. */
    request->depth = 0;
    publish_everything(thread);
    heap_enter(thread);
    for (unsigned bytes_only = 0; bytes_only < 2; bytes_only++) {
        for (unsigned class = 1; class <= LAST_SLOT_CLASS; class ++) {
            Bin *bin = &thread->cache.bins[BINS_REQUEST + bytes_only][class];
            cache_empty_bin(&thread->cache, bin, class);
            bin->span = 0;
            for (BlockIndex first; (first = request->spare[bytes_only][class]);) {
                request->spare[bytes_only][class] = span_at(first)->next;
                push_span(&request->active, first);
            }
        }
    }
    for (BlockIndex first; (first = request->active);) {
        request->active = span_at(first)->next;
        lock_take(&span_at(first)->lock);
        let_go(first);
    }
    request->spare_bytes = 0;
    heap_leave(thread);
    request_report(thread);
}
