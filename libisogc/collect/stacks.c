/* Which part of each thread's stack is live. */
#include "libisogc/collect/stacks.h"

#include "libisogc/collect/client.h"
#include "libisogc/os/unwind.h"

/* Deeper than this, unwinding would take too much of the pause. */
enum { MOST_FRAMES = 512 };

bool stacks_runs_on_own(const Thread *thread, const Context *context) {
    Range live = thread_stack_from(thread, context->sp);
    if (range_empty(live))
        return false;
    Frame frame = frame_of(context);
    UnwindStep step = UNWIND_CALLER;
    for (int depth = 0; depth < MOST_FRAMES && step == UNWIND_CALLER; depth++)
        step = unwind_step(&frame, live);
    return step == UNWIND_OUTERMOST && frame.sp >= thread->stack_base;
}

static void find_live_part(Thread *thread, const Context *context) {
    /* A thread that has stayed in one blocking call need not be unwound again. */
    uint64_t parkings = peek(thread->parkings);
    bool interrupted = peek(thread->interrupted);
    if (parkings == thread->parkings_when_unwound && thread->live_from && !interrupted)
        return;
    thread->parkings_when_unwound = interrupted ? 0 : parkings;
    thread->stack_is_opaque = !stacks_runs_on_own(thread, context);
    /* An interrupted thread's registers are in the signal's frame, which lies between its context
     * and its red zone, unless that is on an alternate stack. */
    Address from = context->sp - (interrupted ? RED_ZONE_BYTES : 0);
    if (!range_empty(thread_stack_from(thread, (Address)context)))
        from = least(from, (Address)context);
    thread->live_from = thread->stack_is_opaque ? 0 : from;
}

void stacks_inspect(Marker *marker) {
    if (client_owns_roots())
        return;
    for (size_t i = 0; i < registry.count; i++) {
        Thread *thread = registry.threads[i];
        if (thread->inert)
            continue;
        const Context *context = peek(thread->context);
        find_live_part(thread, context);
        /* These may be all that points to a stack from malloc. */
        struct {
            Context context;
            Address context_address, control_block;
        } words = {*context, (Address)context, thread->control_block};
        mark_words(marker, (const Address *)&words, sizeof words / sizeof(Address), thread->number);
    }
}

static size_t queue_roots(Range roots, uint16_t source) {
    if (range_empty(roots))
        return 0;
    queue_add_range(WORK_ROOTS, roots, source);
    return round_up(range_bytes(roots), PAGE_BYTES) / PAGE_BYTES;
}

size_t stacks_queue_live(Range roots) {
    size_t pages = 0;
    for (Thread *thread; !range_empty(roots) && (thread = registry_stack_above(roots.start));) {
        Range stack = thread->stack;
        pages += queue_roots((Range){roots.start, least(roots.end, stack.start)}, 0);
        stack.start = most(stack.start, thread->live_from);
        pages += queue_roots(range_overlap(roots, stack), thread->number);
        roots.start = stack.end;
    }
    return pages + queue_roots(roots, 0);
}
