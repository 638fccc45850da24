/* The program's signal handlers. One that runs in a parked thread leaves that state first, since it
 * may move pointers about like any other code. */
#include <signal.h>

#include "libisogc/collect/lifecycle.h"
#include "libisogc/collect/worker.h"
#include "libisogc/collect/world.h"
#include "libisogc/interpose/blocking.h"
#include "libisogc/interpose/pins.h"
#include "libisogc/interpose/process.h"
#include "libisogc/os/tasks.h"

typedef void Handler(int, siginfo_t *, void *);

/* What the program asked for, where the kernel has one of the two trampolines. Which of them says
 * whether the kernel fills in the siginfo. */
static Handler *_Atomic handlers[NSIG];

static void note_delivery(const siginfo_t *info) {
    if (info->si_code == SI_QUEUE || info->si_code == SI_ASYNCIO)
        pins_receive(NO_DESCRIPTOR, &info->si_value, sizeof info->si_value);
}

static void run_handler(int number, siginfo_t *info, void *frame, bool info_is_filled) {
    Thread *thread = thread_is_borrowed() ? NULL : local.thread;
    bool parked = thread && thread_is_parked(thread);
    const Context *context = thread ? peek(thread->context) : NULL;
    if (parked)
        thread_unpark(thread);
    /* Only now does a pause see the signal's frame. */
    if (info_is_filled)
        note_delivery(info);
    Cleanup *interrupted = thread ? blocking_before_handler() : NULL;
    peek(handlers[number])(number, info, frame);
    blocking_after_handler(interrupted);
    if (parked)
        thread_park_for_call(thread, context);
    else if (thread) /* It may have been about to park, and the handler have parked meanwhile. */
        poke(thread->context, context);
}

static void trampoline(int number, siginfo_t *info, void *frame) {
    run_handler(number, info, frame, false);
}

static void trampoline_with_info(int number, siginfo_t *info, void *frame) {
    run_handler(number, info, frame, true);
}

static bool is_trampoline(Handler *handler) {
    return handler == trampoline || handler == trampoline_with_info;
}

static bool is_function(Handler *handler) {
    return (Address)handler > (Address)SIG_HOLD && (Address)handler != (Address)SIG_ERR &&
           !is_trampoline(handler);
}

/* Puts a trampoline in the place of *handler, if that is a function. Returns what a trampoline
 * stood for until now. A vfork child has handlers of its own, but shares our table. */
static Handler *wrap(int number, Handler **handler, bool with_info) {
    if (number <= 0 || number >= NSIG)
        return NULL;
    if (!is_function(*handler) || (local.thread && !worker_is_ours()))
        return peek(handlers[number]);
    Handler *before = atomic_exchange(&handlers[number], *handler);
    *handler = with_info ? trampoline_with_info : trampoline;
    return before;
}

DEFINE_REAL(sigaction);

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    struct sigaction wrapped = action ? *action : (struct sigaction){0};
    Handler *before = wrap(number, &wrapped.sa_sigaction, wrapped.sa_flags & SA_SIGINFO);
    /* A mask filled by memset would keep pauses waiting for as long as the handler runs. */
    *(uint64_t *)&wrapped.sa_mask &= ~INTERRUPT_BIT;
    int result = REAL(sigaction)(number, action ? &wrapped : NULL, old);
    if (result == 0 && old && is_trampoline(old->sa_sigaction))
        old->sa_sigaction = before;
    return result;
}

long signals_set_action(int number, const KernelAction *action, KernelAction *old, long set_bytes) {
    KernelAction wrapped = action ? *action : (KernelAction){0};
    Handler *before = wrap(number, &wrapped.handler, wrapped.flags & SA_SIGINFO);
    wrapped.mask &= ~INTERRUPT_BIT;
    long error = raw_syscall(SYS_rt_sigaction, number, action ? (long)&wrapped : 0, (long)old,
                             set_bytes, 0, 0);
    if (!error && old && is_trampoline(old->handler))
        old->handler = before;
    return error;
}

static long set_handler(Real *real, int number, Handler *handler) {
    Handler *before = wrap(number, &handler, false);
    long old = real_function(real)(number, (long)handler, 0, 0, 0, 0);
    return is_trampoline((Handler *)old) ? (long)before : old;
}

#define SETS_HANDLER(name)                                                                         \
    WRAPPER(name) {                                                                                \
        (void)c, (void)d, (void)e, (void)f;                                                        \
        return set_handler(&real_##name, (int)a, (Handler *)b);                                    \
    }

// clang-format off
SETS_HANDLER(signal) SETS_HANDLER(bsd_signal) SETS_HANDLER(ssignal)
SETS_HANDLER(sysv_signal) SETS_HANDLER(__sysv_signal) SETS_HANDLER(sigset);
// clang-format on

long signals_without_ours(long set, sigset_t *copy) {
    if (!set)
        return set;
    /* The kernel's own sets are only this one word. */
    *copy = (sigset_t){{*(const uint64_t *)set & ~INTERRUPT_BIT}};
    return (long)copy;
}

static long note_if_delivered(long result, long info) {
    if ((int)result > 0 && info)
        note_delivery((const siginfo_t *)info);
    return result;
}

WRAPPER(sigwait) {
    sigset_t set;
    a = signals_without_ours(a, &set);
    return CALL_WAITING(sigwait);
}

WRAPPER(sigwaitinfo) {
    sigset_t set;
    a = signals_without_ours(a, &set);
    return note_if_delivered(CALL_WAITING(sigwaitinfo), b);
}

WRAPPER(sigtimedwait) {
    sigset_t set;
    a = signals_without_ours(a, &set);
    return note_if_delivered(CALL_WAITING(sigtimedwait), b);
}

WRAPPER(signalfd) {
    sigset_t set;
    b = signals_without_ours(b, &set);
    return CALL_REAL(signalfd);
}

/* What SIGSTKSZ was for decades. MINSIGSTKSZ was less than a signal's frame takes today. */
#define ROOMY_SIGNAL_STACK (8 * KIB)

static void avoid_signal_stacks(void *unused) {
    (void)unused;
    interrupt_avoid_signal_stacks();
}

long signals_set_stack(const stack_t *stack, stack_t *old) {
    bool enables = stack && !(stack->ss_flags & SS_DISABLE);
    if (enables && stack->ss_size < ROOMY_SIGNAL_STACK)
        lifecycle_exclusively(avoid_signal_stacks, NULL);
    /* The two may be the same. */
    Address start = enables ? (Address)stack->ss_sp : 0;
    long error = raw_syscall(SYS_sigaltstack, (long)stack, (long)old, 0, 0, 0, 0);
    if (!error && stack && local.thread)
        pin_set(PIN_SIGNAL_STACK, local.thread->number, 0, start, false);
    return error;
}

EXPORT int sigaltstack(const stack_t *stack, stack_t *old) {
    return (int)with_errno(signals_set_stack(stack, old));
}
