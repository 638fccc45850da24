/* What the files that implement libgc's interface share. */
#ifndef ISOGC_LIBGC_LAYER_H
#define ISOGC_LIBGC_LAYER_H

#include "libisogc/collect/client.h"
#include "libisogc/libgc/interface.h"

/* libgc's results. */
enum { GC_DONE, GC_DUPLICATE, GC_NO_MEMORY, GC_UNIMPLEMENTED, GC_NOT_FOUND };

typedef struct {
    Variables variables; /* constant once attached */
    bool alone;          /* libisogc is not loaded: malloc is not ours, and the roots are libgc's */

    /* Constant once started. */
    _Atomic bool started;
    bool prints_statistics;
    Thread *first_thread; /* the one that GC_stackbottom speaks of */
    Address first_bottom; /* what that was set to */

    _Atomic size_t least_heap;
} Layer;

extern HIDDEN Layer layer;

/* One of libgc's variables. */
#define GC(name) (*layer.variables.name)

/* start.c */

void gc_init(void);
size_t gc_nothing(void);

/* threads.c */

/* Starts the library, and makes the calling thread one whose stack is scanned. */
Thread *enlist_slowly(void);

INLINE Thread *enlisted_thread(void) {
    Thread *thread = local.thread;
    bool ready = thread && thread->host_knows_it && peek(thread->state) < THREAD_PARKED;
    return likely(ready) ? thread : enlist_slowly();
}

/* The end of the calling thread's own stack. */
Address own_stack_end(const Thread *thread);

/* allocation.c */

void *gc_base(void *pointer);

/* collecting.c */

void collecting_start(void);
/* The client lock. While a thread holds it there is no pause, and no link to a dead object. */
void gc_alloc_lock(void);
void gc_alloc_unlock(void);
bool holds_client_lock(void);

/* roots.c */

/* Calls the function while no library can be loaded or unloaded, and their data are roots. */
void with_static_roots(void (*function)(void *), void *argument);
/* With the world stopped and a gathering open. */
void roots_gather(void);

/* finalization.c */

/* For a thread that is allocating: calls some finalizers that are due, or the notifier. */
void finalization_poll(size_t limit);

/* statistics.c */

size_t gc_get_heap_size(void);
/* With the client lock, after a verdict. */
void statistics_count_collection(bool global);

#endif
