/* The calls that may block. A thread inside one is parked, so it is never signalled: a pause does
 * not wake it, and the call never returns early because of us. */
#include "libisogc/interpose/blocking.h"

#include <pthread.h>

#include "libisogc/collect/assist.h"
#include "libisogc/collect/world.h"

/* glibc runs these when cancellation or longjmp passes the frame, with no help from libgcc. */
void _pthread_cleanup_push(Cleanup *, void (*)(void *), void *);
void _pthread_cleanup_pop(Cleanup *, int);

static void unpark(void *thread) {
    thread_unpark(thread);
}

static void do_nothing(void *unused) {
    (void)unused;
}

/* The handler may leave by setcontext or by a jump of its own. glibc would then keep our buffer in
 * its list, and at some later longjmp call whatever lay there. */
Cleanup *blocking_before_handler(void) {
    Cleanup probe;
    _pthread_cleanup_push(&probe, do_nothing, NULL);
    Cleanup *ours = probe.__prev && probe.__prev->__routine == unpark ? probe.__prev : NULL;
    _pthread_cleanup_pop(ours ? ours : &probe, false);
    return ours;
}

void blocking_after_handler(Cleanup *ours) {
    if (ours)
        _pthread_cleanup_push(ours, unpark, ours->__arg);
}

NOINLINE long call_parked(long a, long b, long c, long d, long e, long f, Real *real) {
    AnyFunction *function = real_function(real);
    Thread *thread = local.thread;
    /* A thread with no record is one of glibc's, and is signalled like any running thread. So is
     * one in another library's code, which may hold pointers of its own. */
    if (unlikely(!thread || local.in_allocator || thread_is_parked(thread) ||
                 peek(real->is_foreign) || thread_is_borrowed()))
        return function(ARGUMENTS);
    Context context = {
        .arguments = {(Address)a, (Address)b, (Address)c, (Address)d, (Address)e, (Address)f}};
    Cleanup cleanup;
    const Context *outer = peek(thread->context);
    context_capture(&context);
    _pthread_cleanup_push(&cleanup, unpark, thread);
    thread_park_for_call(thread, &context);
    long result = function(ARGUMENTS);
    thread_unpark(thread);
    /* This may be a signal handler that ran while the thread was about to park. */
    poke(thread->context, outer);
    _pthread_cleanup_pop(&cleanup, false);
    return result;
}

long call_waiting(long a, long b, long c, long d, long e, long f, Real *real) {
    if (likely(local.thread))
        assist_before_waiting(local.thread);
    return call_parked(ARGUMENTS, real);
}

#define PARKED(name)                                                                               \
    WRAPPER(name) {                                                                                \
        return CALL_PARKED(name);                                                                  \
    }

#define WAITING(name)                                                                              \
    WRAPPER(name) {                                                                                \
        return CALL_WAITING(name);                                                                 \
    }

/* A lock that is free costs one load more. If it is taken just after, the thread waits unparked:
 * a pause then wakes it, and it goes back to waiting. */
#define LOCKS_MUTEX(name)                                                                          \
    WRAPPER(name) {                                                                                \
        bool taken = __atomic_load_n(&((pthread_mutex_t *)a)->__data.__lock, __ATOMIC_RELAXED);    \
        return unlikely(taken) ? CALL_PARKED(name) : CALL_REAL(name);                              \
    }

WRAPPER(pthread_rwlock_rdlock) {
    return pthread_rwlock_tryrdlock((pthread_rwlock_t *)a) ? CALL_PARKED(pthread_rwlock_rdlock) : 0;
}

WRAPPER(pthread_rwlock_wrlock) {
    return pthread_rwlock_trywrlock((pthread_rwlock_t *)a) ? CALL_PARKED(pthread_rwlock_wrlock) : 0;
}

// clang-format off
LOCKS_MUTEX(pthread_mutex_lock) LOCKS_MUTEX(pthread_mutex_timedlock)
LOCKS_MUTEX(pthread_mutex_clocklock) LOCKS_MUTEX(mtx_lock) LOCKS_MUTEX(mtx_timedlock)

WAITING(accept) WAITING(accept4)
WAITING(epoll_wait) WAITING(epoll_pwait) WAITING(epoll_pwait2)
WAITING(poll) WAITING(ppoll) WAITING(__poll_chk) WAITING(__ppoll_chk)
WAITING(select) WAITING(pselect)
WAITING(nanosleep) WAITING(clock_nanosleep) WAITING(sleep) WAITING(usleep) WAITING(thrd_sleep)
WAITING(pause) WAITING(sigsuspend) WAITING(__xpg_sigpause)
WAITING(sem_wait) WAITING(sem_timedwait) WAITING(sem_clockwait)
WAITING(pthread_cond_wait) WAITING(pthread_cond_timedwait) WAITING(pthread_cond_clockwait)
WAITING(cnd_wait) WAITING(cnd_timedwait)

PARKED(pthread_barrier_wait) PARKED(semop) PARKED(semtimedop) PARKED(aio_suspend)
PARKED(connect) PARKED(flock) PARKED(lockf) PARKED(lockf64) PARKED(tcdrain)
PARKED(wait)
PARKED(fsync) PARKED(fdatasync) PARKED(msync) PARKED(sync) PARKED(syncfs) PARKED(sync_file_range)
PARKED(fallocate) PARKED(fallocate64) PARKED(posix_fallocate) PARKED(posix_fallocate64)
PARKED(pread) PARKED(pread64) PARKED(preadv) PARKED(preadv64) PARKED(__pread_chk) PARKED(__pread64_chk)
PARKED(pwrite) PARKED(pwrite64) PARKED(pwritev) PARKED(pwritev64)
PARKED(sendfile) PARKED(sendfile64) PARKED(splice) PARKED(tee) PARKED(copy_file_range)
PARKED(getrandom);
// clang-format on
