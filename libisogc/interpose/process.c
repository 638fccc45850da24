/* Calls that change the process under the collector: exec, namespaces and privileges. */
#include "libisogc/interpose/process.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libisogc/collect/background.h"
#include "libisogc/collect/cycle.h"
#include "libisogc/collect/lifecycle.h"
#include "libisogc/collect/route.h"
#include "libisogc/collect/worker.h"
#include "libisogc/interpose/blocking.h"
#include "libisogc/os/descriptors.h"
#include "libisogc/os/sandbox.h"
#include "libisogc/telemetry/telemetry.h"

static void open_proc(void *unused) {
    (void)unused;
    descriptors_open_proc();
}

void process_before_losing_access(void) {
    if (descriptor(FD_PAGEMAP) < 0)
        lifecycle_exclusively(open_proc, NULL);
}

#define MAY_LOSE_ACCESS(name)                                                                      \
    WRAPPER(name) {                                                                                \
        process_before_losing_access();                                                            \
        return CALL_REAL(name);                                                                    \
    }

// clang-format off
MAY_LOSE_ACCESS(setfsuid) MAY_LOSE_ACCESS(setfsgid) MAY_LOSE_ACCESS(chroot);
// clang-format on

/* Our thread may be waiting for the allocator that a signal handler has interrupted. */
static bool may_stop_our_thread(void) {
    return worker_is_ours() && !local.in_allocator;
}

void process_become_single_threaded(void) {
    process_before_losing_access();
    if (may_stop_our_thread())
        background_stop();
}

void process_allow_threads(void) {
    if (may_stop_our_thread())
        background_allow();
}

static long call_alone(long a, long b, long c, long d, long e, long f, Real *real) {
    process_become_single_threaded();
    long result = real_function(real)(ARGUMENTS);
    process_allow_threads();
    return result;
}

/* Capabilities belong to a thread, and ours must not keep what the program gives up. Besides, glibc
 * has every thread change its ids, and aborts if only some of them may. */
#define CHANGES_RIGHTS(name)                                                                       \
    WRAPPER(name) {                                                                                \
        return call_alone(ARGUMENTS, &real_##name);                                                \
    }

// clang-format off
CHANGES_RIGHTS(setuid) CHANGES_RIGHTS(seteuid) CHANGES_RIGHTS(setreuid) CHANGES_RIGHTS(setresuid)
CHANGES_RIGHTS(setgid) CHANGES_RIGHTS(setegid) CHANGES_RIGHTS(setregid) CHANGES_RIGHTS(setresgid)
CHANGES_RIGHTS(setgroups) CHANGES_RIGHTS(initgroups) CHANGES_RIGHTS(capset);
// clang-format on

static void note_filter(void *argument) {
    const struct sock_fprog *filter = argument;
    sandbox_add_filter(filter->filter, filter->len);
}

/* libseccomp asks what the kernel supports by passing no filter. */
void process_before_filtering(bool strict, long argument) {
    static struct sock_filter refusal = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD);
    struct sock_fprog *filter = (struct sock_fprog *)argument;
    if (!strict && (!filter || !filter->filter || filter->len > BPF_MAXINSNS))
        return;
    /* Our thread might be caught between asking the old filters and making its call. */
    process_become_single_threaded();
    lifecycle_exclusively(note_filter, strict ? &(struct sock_fprog){1, &refusal} : filter);
    process_allow_threads();
}

void process_before_prctl(int option, long second, long third) {
    if (option == PR_SET_SECCOMP)
        process_before_filtering(second == SECCOMP_MODE_STRICT, third);
    if (option == PR_SET_DUMPABLE)
        process_before_losing_access();
}

WRAPPER(prctl) {
    process_before_prctl((int)a, b, c);
    return CALL_REAL(prctl);
}

static void forgo_snapshots(void *done) {
    /* That takes a child too. */
    sandbox_probe();
    if (peek(shared->gauges.route) == ROUTE_SNAPSHOT)
        cycle_drop(false);
    route_give_up_snapshots(-EBUSY);
    poke(*(_Atomic bool *)done, true);
}

void process_forgo_snapshots(void) {
    static _Atomic bool done;
    if (!peek(done))
        lifecycle_exclusively(forgo_snapshots, &done);
}

/* Debuggers ask for children of every kind. */
void process_before_waiting(bool for_any, long options) {
    if (for_any && (unsigned)options & (__WALL | __WCLONE))
        process_forgo_snapshots();
}

#define WAITS_FOR_CHILD(name, for_any, options)                                                    \
    WRAPPER(name) {                                                                                \
        process_before_waiting(for_any, options);                                                  \
        return CALL_PARKED(name);                                                                  \
    }

WAITS_FOR_CHILD(waitpid, (int)a <= 0, c);
WAITS_FOR_CHILD(wait3, true, b);
WAITS_FOR_CHILD(wait4, (int)a <= 0, c);
WAITS_FOR_CHILD(waitid, (int)a == P_ALL || (int)a == P_PGID, d);

/* A hidden child would be the first process of a new pid namespace, and take it along as it ends.
 */
void process_before_changing_namespace(bool joins, long flags) {
    if (flags & CLONE_NEWPID || (joins && !(int)flags))
        process_forgo_snapshots();
}

WRAPPER(unshare) {
    process_before_changing_namespace(false, a);
    return call_alone(ARGUMENTS, &real_unshare);
}

WRAPPER(setns) {
    process_before_changing_namespace(true, b);
    return call_alone(ARGUMENTS, &real_setns);
}

/* The next program would inherit a hidden child. Dropping the cycle is not enough, since another
 * thread could start the next one. */
void process_before_exec(void) {
    if (worker_is_ours() && peek(shared->gauges.route) == ROUTE_SNAPSHOT)
        process_forgo_snapshots();
}

/* Parked even in another library's wrapper, since a signal of ours that was still pending would
 * kill the next program. A child that is not ours is never signalled. */
static long exec(long a, long b, long c, long d, long e, long f, Real *real) {
    if (!worker_is_ours())
        return real_function(real)(ARGUMENTS);
    process_before_exec();
    return call_parked(ARGUMENTS, &(Real){.function = real_function(real)});
}

#define EXECS(name)                                                                                \
    WRAPPER(name) {                                                                                \
        return exec(ARGUMENTS, &real_##name);                                                      \
    }

// clang-format off
EXECS(execve) EXECS(execv) EXECS(execvp) EXECS(execvpe) EXECS(fexecve) EXECS(execveat);
// clang-format on

/* The forms that take a list. execle's environment follows the list's end. */
static int exec_list(Real *real, const char *path, const char *first, va_list rest) {
    va_list counting;
    size_t count = 1;
    va_copy(counting, rest);
    for (const char *argument = first; argument; count++)
        argument = va_arg(counting, const char *);
    va_end(counting);
    const char *arguments[count];
    arguments[0] = first;
    for (size_t i = 1; i < count; i++)
        arguments[i] = va_arg(rest, const char *);
    char **environment = real == &real_execve ? va_arg(rest, char **) : NULL;
    return (int)exec((long)path, (long)arguments, (long)environment, 0, 0, 0, real);
}

#define EXECS_LIST(name, vector_form)                                                              \
    EXPORT int name(const char *path, const char *first, ...) {                                    \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_list(&real_##vector_form, path, first, rest);                            \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

EXECS_LIST(execl, execv)
EXECS_LIST(execlp, execvp)
EXECS_LIST(execle, execve)
