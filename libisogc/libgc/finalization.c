/* libgc's finalizers and disappearing links. */
#include "libisogc/collect/finalizers.h"
#include "libisogc/collect/links.h"
#include "libisogc/libgc/layer.h"

typedef void Function(void *object, void *data);

static void set_finalizer(void *object, Finalizer finalizer, Function **old_function,
                          void **old_data, Order order) {
    enlisted_thread();
    /* What is not the start of one of our objects never dies. */
    if (!object || gc_base(object) != object)
        finalizer = (Finalizer){0};
    else if (!finalizer_exchange(object, &finalizer, order))
        die("GC_register_finalizer: out of memory");
    if (old_function)
        *old_function = finalizer.function;
    if (old_data)
        *old_data = finalizer.data;
}

#define REGISTERS_FINALIZER(name, order)                                                           \
    void name(void *object, Function *function, void *data, Function **old_function,               \
              void **old_data) {                                                                   \
        set_finalizer(object, (Finalizer){function, data}, old_function, old_data, order);         \
    }

REGISTERS_FINALIZER(gc_register_finalizer, ORDER_BEFORE_REFERENTS)
REGISTERS_FINALIZER(gc_register_finalizer_ignore_self, ORDER_IGNORING_SELF)
REGISTERS_FINALIZER(gc_register_finalizer_no_order, ORDER_NONE)
REGISTERS_FINALIZER(gc_register_finalizer_unreachable, ORDER_LAST)

int gc_should_invoke_finalizers(void) {
    return finalizers_are_due();
}

int gc_invoke_finalizers(void) {
    if (!finalizers_are_due())
        return 0;
    enlisted_thread();
    return (int)finalizers_run(INT32_MAX);
}

void finalization_poll(size_t limit) {
    /* A finalizer that allocates must not start the next. One that leaves by longjmp never clears
     * this, so it also lapses when the stack is shallower. */
    static THREAD_LOCAL Address running_at;
    static _Atomic uint64_t notified;
    if (likely(!finalizers_are_due()) || holds_client_lock())
        return;
    Address here = (Address)__builtin_frame_address(0);
    if (!GC(finalize_on_demand) && running_at - here - 1 >= MIB) {
        running_at = here;
        finalizers_run(limit);
        running_at = 0;
    } else if (GC(finalize_on_demand) && GC(finalizer_notifier)) {
        uint64_t batches = finalizers_batches();
        if (peek(notified) != batches && atomic_exchange(&notified, batches) != batches)
            GC(finalizer_notifier)();
    }
}

static int to_result(LinkResult result) {
    static const int results[] = {[LINK_DONE] = GC_DONE,
                                  [LINK_EXISTS] = GC_DUPLICATE,
                                  [LINK_NO_MEMORY] = GC_NO_MEMORY,
                                  [LINK_NOT_FOUND] = GC_NOT_FOUND};
    return results[result];
}

static void require_aligned(void **link) {
    if (!link || (Address)link % sizeof *link)
        die("a disappearing link must be an aligned word, and %p is not", (void *)link);
}

/* Each takes the client lock, or it could take away a link that is about to be cleared. */
#define LINK_FUNCTIONS(length, add, move, remove)                                                  \
    int add(void **link, const void *object) {                                                     \
        require_aligned(link);                                                                     \
        enlisted_thread();                                                                         \
        gc_alloc_lock();                                                                           \
        LinkResult result = link_add(length, link, object, false);                                 \
        gc_alloc_unlock();                                                                         \
        return to_result(result);                                                                  \
    }                                                                                              \
    int move(void **from, void **to) {                                                             \
        require_aligned(to);                                                                       \
        enlisted_thread();                                                                         \
        gc_alloc_lock();                                                                           \
        LinkResult result = link_move(length, from, to);                                           \
        gc_alloc_unlock();                                                                         \
        return to_result(result);                                                                  \
    }                                                                                              \
    int remove(void **link) {                                                                      \
        enlisted_thread();                                                                         \
        gc_alloc_lock();                                                                           \
        bool removed = link_remove(length, link);                                                  \
        gc_alloc_unlock();                                                                         \
        return removed;                                                                            \
    }

LINK_FUNCTIONS(LINK_SHORT, gc_general_register_disappearing_link, gc_move_disappearing_link,
               gc_unregister_disappearing_link)
LINK_FUNCTIONS(LINK_LONG, gc_register_long_link, gc_move_long_link, gc_unregister_long_link)

/* The link is cleared when the object that it lies in dies. */
int gc_register_disappearing_link(void **link) {
    void *object = gc_base(link);
    if (!object)
        die("GC_register_disappearing_link: %p is not in the collected heap", (void *)link);
    return gc_general_register_disappearing_link(link, object);
}
