/* Request scopes, after Iso: objects that one thread allocates and collects alone.
 *
 * THE PRIVACY INVARIANT: a request object is pointed to only from its thread's stack and registers
 * and from that thread's other request objects. The barrier keeps it so, by publishing a value
 * before it is stored anywhere else.
 *
 * To cycles, request objects are black: never swept, and scanned whenever their pages are dirty.
 * So one can turn into a marked object at any moment without breaking the marking invariant. */
#include "libisogc/collect/request_parts.h"
#include "libisogc/collect/settings.h"
#include "libisogc/collect/stacks.h"
#include "libisogc/collect/world.h"
#include "libisogc/telemetry/telemetry.h"

EXPORT THREAD_LOCAL struct isogc_scope isogc_scope;

/* The inline barrier knows a request object by the highest set bit of its state. */
_Static_assert(COLOUR_ROOT == 3 && COLOUR_REQUEST == 4 && FIRST_ROTATING_COLOUR == 8, "isogc.h");

static void show_barrier(void) {
    /* It reads the seven states before the slot's, so the zone's first slots go the slow way. */
    Range zone = zone_mapped(ZONE_SCANNED);
    Address start = zone.start + 8 * GRANULE_BYTES;
    isogc_scope.negated_start = -start;
    isogc_scope.bytes = most(excess(zone.end, start), 1);
    isogc_scope.states = (const unsigned char *)state_of(start) - 7;
}

static void leave_scope(void) {
    local.in_request = false;
    isogc_scope.bytes = 0;
}

static void forget_unreported(Thread *thread) {
    Request *request = thread->request;
    request->unreported = (struct cycle_event){0};
    for (unsigned reason = 0; reason < PUBLISH_WORDS; reason++)
        request->published[reason] =
            (PublicationSum){.owner = thread->number, .reason = (uint16_t)reason};
    request->reported_ns = now_ns();
    request->reporting_thread = peek(thread->tid);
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
    for (unsigned reason = 0; reason < PUBLISH_WORDS; reason++)
        publications_add(request->published[reason]);
    publications_report(0);
    forget_unreported(thread);
    heap_leave(thread);
}

/* Returns the size of the survivors. */
static size_t collect_and_keep(Thread *thread, Range stack) {
    size_t survived = request_trace(thread, stack, false);
    if (survived && request_may_move(thread->request))
        request_move(thread, stack);
    request_sweep(thread);
    thread->request->private_bytes = survived;
    return survived;
}

static size_t collect_and_publish(Thread *thread, Range stack) {
    /* Once published, scattered survivors could be gathered only by a global cycle. */
    if (unlikely(request_may_move(thread->request)) && !collect_and_keep(thread, stack))
        return 0;
    size_t survived = request_trace(thread, stack, true);
    if (!request_rewind(thread))
        request_sweep(thread);
    return survived;
}

static void collect(Thread *thread, Range stack, bool ending) {
    Request *request = thread->request;
    uint64_t start = now_ns();
    heap_enter(thread);
    if (unlikely(settings.verify))
        request_verify(thread);
    size_t survived = ending ? collect_and_publish(thread, stack) : collect_and_keep(thread, stack);
    heap_leave(thread);
    request->threshold = (ending ? 0 : survived) + THRESHOLD_BYTES;
    uint64_t now = now_ns();
    request->unreported.collections++;
    request->unreported.marked_bytes += survived;
    request->unreported.duration_ns += now - start;
    if (now - request->reported_ns > EVENT_SPAN_NS)
        request_report(thread);
}

/* With no request object left, the rest of the scope needs neither barrier nor local collection. */
void request_publish_everything(Thread *thread) {
    heap_enter(thread);
    request_publish_all(thread);
    request_sweep(thread);
    heap_leave(thread);
    thread->request->threshold = THRESHOLD_BYTES;
    leave_scope();
}

static NOINLINE void collect_at_threshold(Thread *thread, size_t bytes) {
    Context context = {0};
    context_capture(&context);
    bool can_collect = bytes <= THRESHOLD_BYTES && stacks_runs_on_own(thread, &context);
    if (can_collect)
        collect(thread, thread_stack_from(thread, context.sp), false);
    if (!can_collect || thread->request->private_bytes > MOST_SURVIVING_BYTES)
        request_publish_everything(thread);
    /* The registers that it holds are roots until here. */
    keep_visible(&context);
}

bool request_make_room(Thread *thread, size_t bytes) {
    show_barrier(); /* The heap may have grown. */
    if (thread->request->private_bytes + bytes >= thread->request->threshold)
        collect_at_threshold(thread, bytes);
    return local.in_request;
}

static NOINLINE void prepare(Thread *thread) {
    if (!thread->request) {
        size_t most_objects = MOST_PRIVATE_BYTES / GRANULE_BYTES;
        thread->request = arena_alloc(sizeof(Request) + most_objects * sizeof(Address));
        if (!thread->request || !request_make_logs(thread->request))
            die("isogc_request_begin: out of memory");
        thread->request->threshold = THRESHOLD_BYTES;
    }
    forget_unreported(thread);
}

void request_begin(Thread *thread) {
    /* In a fork child, what has not been reported is the parent's. */
    if (unlikely(!thread->request || thread->request->reporting_thread != peek(thread->tid)))
        prepare(thread);
    if (thread->request->depth++ > 0)
        return;
    thread->request->allocated_at_begin = thread_allocated_bytes(thread);
    local.in_request = true;
    show_barrier();
    if (unlikely(settings.verify)) {
        heap_enter(thread);
        thread->request->stale.count = 0;
        request_verify_note_stale(thread);
        heap_leave(thread);
    }
}

static void end_from(Address sp) {
    Thread *thread = local.thread;
    Range stack = thread_stack_from(thread, sp);
    if (range_empty(stack))
        request_publish_everything(thread);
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
    if (!thread->request)
        return;
    /* It may have been cancelled in mid-request, and its result may be a request object. */
    thread->request->depth = 0;
    request_publish_everything(thread);
    heap_enter(thread);
    request_give_up_spans(thread);
    heap_leave(thread);
    request_report(thread);
}
