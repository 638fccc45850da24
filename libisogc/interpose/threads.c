/* Starting and joining threads. A thread that starts here has a known stack and a record from its
 * first instruction; any other is found by the first pause. */
#include <errno.h>
#include <pthread.h>
#include <threads.h>

#include "libisogc/collect/allocate.h"
#include "libisogc/interpose/blocking.h"
#include "libisogc/interpose/pins.h"
#include "libisogc/os/tasks.h"

typedef struct {
    void *(*function)(void *);
    void *argument;
} Launch;

/* A join moves the result while its thread is parked, where a pause could miss it. */
static void pin_result(void *result) {
    pin_set(PIN_THREAD_RESULT, (uint64_t)pthread_self(), 0, (Address)result, false);
}

static NOINLINE Launch settle_in(Launch *given, Address base) {
    Thread *thread = current_thread();
    Launch launch = *given;
    release(given);
    if (thread)
        thread_set_stack(thread, task_own_stack(), base);
    /* An earlier thread of the same name may have been detached after it ended. */
    pin_result(NULL);
    return launch;
}

static void *start_thread(void *given) {
    Launch launch = settle_in(given, (Address)__builtin_frame_address(0));
    void *result = launch.function(launch.argument);
    pin_result(result);
    return result;
}

/* Does for a C11 thread too: its int is the low half of the same register. */
static Launch *prepare(long function, long argument) {
    int saved_errno = errno;
    Launch *launch = allocate(KIND_ROOT, sizeof *launch);
    errno = saved_errno;
    if (launch)
        *launch = (Launch){(void *(*)(void *))function, (void *)argument};
    return launch;
}

static long started(long result, Launch *launch) {
    if ((int)result != 0)
        release(launch);
    return result;
}

WRAPPER(pthread_create) {
    Launch *launch = prepare(c, d);
    c = (long)start_thread;
    d = (long)launch;
    return launch ? started(CALL_REAL(pthread_create), launch) : EAGAIN;
}

WRAPPER(thrd_create) {
    Launch *launch = prepare(b, c);
    b = (long)start_thread;
    c = (long)launch;
    return launch ? started(CALL_REAL(thrd_create), launch) : thrd_nomem;
}

WRAPPER(pthread_exit) {
    pin_result((void *)a);
    return CALL_REAL(pthread_exit);
}

#define JOINS(name)                                                                                \
    WRAPPER(name) {                                                                                \
        long result = CALL_PARKED(name);                                                           \
        if ((int)result == 0)                                                                      \
            pins_drop(PIN_THREAD_RESULT, (uint64_t)a, false);                                      \
        return result;                                                                             \
    }

// clang-format off
JOINS(pthread_join) JOINS(pthread_tryjoin_np) JOINS(pthread_timedjoin_np)
JOINS(pthread_clockjoin_np) JOINS(thrd_join);
// clang-format on
