/* The stacks of a host's threads. They are not tracked: each pause scans what is live of them.
 *
 * A thread may be on a stack that is not its own: a coroutine's, or a signal handler's. If the host
 * has said where that ends, the rest is the host's to push. If not, we take all of the memory that
 * the stack lies in, and all of the thread's own. */
#include "libisogc/collect/client.h"
#include "libisogc/collect/gather.h"
#include "libisogc/collect/host_roots.h"
#include "libisogc/collect/table.h"
#include "libisogc/os/mappings.h"

/* The kernel's frame, with the largest vector state, and our handler's below it. */
#define SIGNAL_FRAME_BYTES (16 * KIB)

static void note_if_holding(const Mapping *mapping, void *context) {
    Range *found = context;
    if (range_empty(*found) && range_holds(mapping->range, found->start))
        *found = mapping->range;
}

/* The object or the mapping. A failure goes to queue_fail, and the range is then empty. */
static Range memory_holding(Address address) {
    if (heap_holds(address)) {
        Address object = slot_of(address);
        return (Range){object, object + slot_bytes(span_of(object))};
    }
    Range found = {address, address};
    Mapping mapping;
    int error = mapping_at(address, &mapping);
    if (error)
        error = mappings_list(false, note_if_holding, &found);
    else
        note_if_holding(&mapping, &found);
    if (error)
        queue_fail(error);
    return found;
}

static void gather_foreign_stack(const Thread *thread, Address from, Address sp) {
    Range memory = memory_holding(sp);
    Address end = peek(thread->host_stack_end);
    bool declared = end > sp && end <= memory.end;
    gather_range((Range){most(from, memory.start), declared ? end : memory.end}, NULL);
    if (declared || !thread->stack.end || !client_owns_roots())
        return;
    Range own = thread->is_main ? memory_holding(thread->stack.end) : thread->stack;
    pages_with_own_data((Range){round_up(own.start, PAGE_BYTES), round_up(own.end, PAGE_BYTES)},
                        gather_range, NULL);
}

static void gather_thread(const Thread *thread, const Context *context) {
    gather_range((Range){(Address)context, (Address)(context + 1)}, NULL);
    Address from = context->sp;
    if (peek(thread->interrupted)) {
        /* The registers are in the signal's frame, just above the context. */
        Address frame = (Address)context;
        from -= RED_ZONE_BYTES;
        if (from - frame < SIGNAL_FRAME_BYTES)
            from = frame;
        else
            gather_range(
                (Range){frame, least(frame + SIGNAL_FRAME_BYTES, memory_holding(frame).end)}, NULL);
    }
    Range live = thread_stack_from(thread, context->sp);
    if (range_empty(live))
        gather_foreign_stack(thread, from, context->sp);
    else
        gather_range((Range){from, live.end}, NULL);
}

void host_stacks_gather(void) {
    for (size_t i = 0; i < registry.count; i++) {
        const Thread *thread = registry.threads[i];
        const Context *context = peek(thread->context);
        /* One that has left the host is parked with no stack pointer. */
        if (thread->inert || thread->is_collector || !context->sp)
            continue;
        /* Otherwise every stack is a root already, but for one in an object that is not scanned. */
        if (!client_owns_roots() && !heap_holds(context->sp))
            continue;
        gather_set_source(thread->number);
        gather_thread(thread, context);
    }
    gather_set_source(0);
}
