/* Making a copy of the process at a moment when the collector is at rest. Any other copy could have
 * a pause under way, or a lock taken, with no thread to end it. */
#include "libisogc/interpose/forks.h"

#include <errno.h>
#include <linux/sched.h>
#include <sys/syscall.h>

#include "libisogc/collect/allocate.h"
#include "libisogc/collect/lifecycle.h"
#include "libisogc/collect/thread.h"
#include "libisogc/interpose/pins.h"
#include "libisogc/interpose/process.h"

void _IO_list_lock(void);
void _IO_list_unlock(void);
void _IO_list_resetlock(void);

/* The pins come second: a signal handler may need them while its thread is inside the heap. */
void forks_before(void) {
    lifecycle_before_fork();
    pins_before_fork();
}

void forks_after(bool in_child) {
    int saved_errno = errno;
    pins_after_fork();
    if (in_child)
        lifecycle_in_child();
    else
        lifecycle_in_parent();
    errno = saved_errno;
}

/* fork takes the list of streams after its handlers, and a thread may allocate while holding that
 * list. So it is taken first here; the lock is recursive. */
static void before_fork(void) {
    _IO_list_lock();
    forks_before();
}

static void in_parent(void) {
    forks_after(false);
    _IO_list_unlock();
}

static void in_child(void) {
    forks_after(true);
    _IO_list_resetlock();
}

DEFINE_REAL(__register_atfork);

/* Ours must be the first, so that they run closest to the fork: the others may allocate. */
void forks_hook(void) {
    static _Atomic bool hooked;
    if (!atomic_exchange(&hooked, true))
        real_function (&real___register_atfork)((long)before_fork, (long)in_parent, (long)in_child,
                                                0, 0, 0);
}

EXPORT int __register_atfork(long prepare, long parent, long child, long library) {
    forks_hook();
    return (int)real_function(&real___register_atfork)(prepare, parent, child, library, 0, 0);
}

/* The rest run no handlers. */

WRAPPER(_Fork) {
    forks_before();
    int child = (int)CALL_REAL(_Fork);
    forks_after(child == 0);
    return child;
}

DEFINE_REAL(vfork);

static __attribute__((used)) AnyFunction *before_vfork(void) {
    /* Otherwise the child might make the record, under its own id. */
    current_thread();
    local.lent = true;
    return real_function(&real_vfork);
}

/* It returns twice, so no frame of ours may be left around it. */
__asm__(".text\n"
        ".globl vfork\n"
        ".type vfork, @function\n"
        "vfork:\n"
        "    .cfi_startproc\n"
        "    pushq %rax\n"
        "    .cfi_adjust_cfa_offset 8\n"
        "    callq before_vfork\n"
        "    popq %rcx\n"
        "    .cfi_adjust_cfa_offset -8\n"
        "    jmpq *%rax\n"
        "    .cfi_endproc\n"
        ".size vfork, . - vfork\n");

/* A child that shares with its parent, holds it up, or has no record of ours never collects. */
static bool is_plain_copy(uint64_t flags) {
    return !(flags & (CLONE_VM | CLONE_FILES | CLONE_VFORK | CLONE_SETTLS));
}

bool forks_by_call(long number, const long *argument) {
    const struct clone_args *given = (const struct clone_args *)argument[0];
    return number == SYS_fork || (number == SYS_clone && is_plain_copy((uint64_t)argument[0])) ||
           (number == SYS_clone3 && given && argument[1] >= CLONE_ARGS_SIZE_VER0 &&
            is_plain_copy(given->flags));
}

typedef struct {
    int (*function)(void *);
    void *argument;
} Launch;

static int start_child(void *given) {
    const Launch *launch = given;
    forks_after(true);
    int status = launch->function(launch->argument);
    /* What follows ends only this thread. */
    process_become_single_threaded();
    return status;
}

typedef int Clone(int (*)(void *), void *, int, void *, int *, void *, int *);

DEFINE_REAL(clone);
EXPORT Clone wrap_clone __asm__("clone");

int wrap_clone(int (*function)(void *), void *stack, int flags, void *argument, int *parent_id,
               void *tls, int *child_id) {
    Clone *real = (Clone *)(void (*)(void))real_function(&real_clone);
    local.lent |= (flags & (CLONE_VM | CLONE_SETTLS)) == CLONE_VM;
    if (!function || !is_plain_copy((unsigned)flags))
        return real(function, stack, flags, argument, parent_id, tls, child_id);
    Launch launch = {function, argument};
    forks_before();
    int child = real(start_child, stack, flags, &launch, parent_id, tls, child_id);
    forks_after(false);
    return child;
}
