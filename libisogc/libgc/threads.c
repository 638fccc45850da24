/* The host's threads. One that has never registered or allocated is neither stopped nor scanned.
 * One that has left, or is in GC_do_blocking, is parked, so no pause signals it. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>

#include "libisogc/collect/allocate.h"
#include "libisogc/collect/gather.h"
#include "libisogc/libgc/layer.h"
#include "libisogc/os/tasks.h"

typedef struct {
    Address end;
} StackBase;

/* It is a root from the thread's creation until nobody can ask for its result. */
typedef struct Launch {
    void *(*function)(void *);
    void *argument, *result;
    pthread_t id;
    bool detached, ended;
    struct Launch *next, **previous;
} Launch;

static Launch *launches; /* under the client lock */

static THREAD_LOCAL struct {
    Launch *launch;
    const Context *blocked_at;
    bool
        registered; /* as the host sees it: allocating enlists a thread, but does not register it */
} self;

static Range find_own_stack(void) {
    Range stack = task_own_stack();
    if (range_empty(stack))
        die("the bounds of a thread's stack cannot be found");
    return stack;
}

Address own_stack_end(const Thread *thread) {
    return thread && thread->stack.end ? thread->stack.end : find_own_stack().end;
}

Thread *enlist_slowly(void) {
    if (gather_is_open())
        die("a mark procedure or a root callback must not allocate or collect");
    gc_init();
    Thread *thread = current_thread();
    if (!thread)
        die("out of memory for a thread's record");
    thread_unpark(thread);
    if (layer.alone && !thread->stack.end && !thread->exiting) {
        Range stack = find_own_stack();
        thread_set_stack(thread, stack, stack.start);
    }
    thread->host_knows_it = true;
    return thread;
}

/* With libisogc, the thread may go on using malloc, and its blocking calls park it anyway. */
static void park(const Context *context) {
    if (!layer.alone)
        return;
    /* If it allocates after all, the slow path brings it back. */
    local.thread->granted -= local.countdown + 1;
    local.countdown = -1;
    thread_park_for_call(local.thread, context);
}

int gc_thread_is_registered(void) {
    return self.registered || (local.thread && local.thread == layer.first_thread);
}

int gc_register_my_thread(const StackBase *base) {
    (void)base;
    enlisted_thread();
    bool known = gc_thread_is_registered();
    self.registered = true;
    return known ? GC_DUPLICATE : GC_DONE;
}

int gc_unregister_my_thread(void) {
    static const Context nowhere;
    enlisted_thread();
    self.registered = false;
    park(&nowhere);
    return GC_DONE;
}

int gc_get_stack_base(StackBase *base) {
    base->end = own_stack_end(local.thread);
    return GC_DONE;
}

void *gc_call_with_stack_base(void *(*function)(StackBase *, void *), void *argument) {
    StackBase base = {(Address)__builtin_frame_address(0)};
    void *result = function(&base, argument);
    keep_visible(&base);
    return result;
}

void *gc_get_my_stackbottom(StackBase *base) {
    Thread *thread = enlisted_thread();
    Address end = thread == layer.first_thread ? GC(stackbottom) : peek(thread->host_stack_end);
    base->end = end ? end : own_stack_end(thread);
    return thread;
}

void gc_set_stackbottom(Thread *thread, const StackBase *base) {
    if (!thread)
        thread = local.thread;
    if (!thread || thread == layer.first_thread)
        GC(stackbottom) = base->end;
    if (thread)
        poke(thread->host_stack_end, base->end);
}

static void unpark(void *unused) {
    (void)unused;
    thread_unpark(local.thread);
}

NOINLINE void *gc_do_blocking(void *(*function)(void *), void *argument) {
    enlisted_thread();
    const Context *outer = self.blocked_at;
    Context context = {.arguments = {(Address)argument}};
    context_capture(&context);
    park(self.blocked_at = &context);
    void *result;
    pthread_cleanup_push(unpark, NULL);
    result = function(argument);
    pthread_cleanup_pop(true);
    self.blocked_at = outer;
    return result;
}

void *gc_call_with_gc_active(void *(*function)(void *), void *argument) {
    const Context *blocked_at = self.blocked_at;
    bool was_parked = local.thread && thread_is_parked(local.thread);
    enlisted_thread();
    void *result = function(argument);
    if (was_parked && blocked_at)
        park(blocked_at);
    return result;
}

static void forget_if_over(Launch *launch) {
    if (!launch->detached || !launch->ended)
        return;
    *launch->previous = launch->next;
    if (launch->next)
        launch->next->previous = launch->previous;
    release(launch);
}

static void end_launch(void *launch) {
    gc_alloc_lock();
    ((Launch *)launch)->ended = true;
    forget_if_over(launch);
    self.launch = NULL;
    gc_alloc_unlock();
}

static void *run_launch(void *given) {
    Launch *launch = self.launch = given;
    void *result;
    gc_register_my_thread(NULL);
    pthread_cleanup_push(end_launch, launch);
    void *argument = launch->argument;
    launch->argument = NULL;
    result = launch->result = launch->function(argument);
    pthread_cleanup_pop(true);
    return result;
}

int gc_pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*function)(void *),
                      void *argument) {
    enlisted_thread();
    Launch *launch = allocate(KIND_ROOT, sizeof *launch);
    if (!launch)
        return EAGAIN;
    int state = PTHREAD_CREATE_JOINABLE;
    if (attributes)
        pthread_attr_getdetachstate(attributes, &state);
    *launch = (Launch){function, argument, .detached = state == PTHREAD_CREATE_DETACHED};
    /* Held throughout, so that the thread cannot end or be joined before it is listed. */
    gc_alloc_lock();
    int error = pthread_create(id, attributes, run_launch, launch);
    if (error) {
        release(launch);
    } else {
        launch->id = *id;
        launch->previous = &launches;
        launch->next = launches;
        if (launches)
            launches->previous = &launch->next;
        launches = launch;
    }
    gc_alloc_unlock();
    return error;
}

static Launch *find_launch(pthread_t id) {
    gc_alloc_lock();
    Launch *launch = launches;
    while (launch && (launch->detached || !pthread_equal(launch->id, id)))
        launch = launch->next;
    gc_alloc_unlock();
    return launch;
}

static int let_go(Launch *launch, int error) {
    if (launch && !error) {
        gc_alloc_lock();
        launch->detached = true;
        forget_if_over(launch);
        gc_alloc_unlock();
    }
    return error;
}

/* It is looked for first, since afterwards its id may be another thread's. */
int gc_pthread_join(pthread_t id, void **result) {
    Launch *launch = find_launch(id);
    return let_go(launch, pthread_join(id, result));
}

int gc_pthread_detach(pthread_t id) {
    Launch *launch = find_launch(id);
    return let_go(launch, pthread_detach(id));
}

void gc_pthread_exit(void *result) {
    if (self.launch)
        self.launch->result = result;
    pthread_exit(result);
}

int gc_pthread_cancel(pthread_t id) {
    return pthread_cancel(id);
}

int gc_pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    return pthread_sigmask(how, set, old);
}
