/* The program's signal handlers. One that runs in a parked thread leaves that state first, since it
 * may move pointers about like any other code. */
#include <errno.h>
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

static void run_handler(int number, siginfo_t *info, void *frame) {
    Thread *thread = local.thread;
    bool parked = thread && thread_is_parked(thread);
    const Context *context = thread ? peek(thread->context) : NULL;
    if (parked)
        thread_unpark(thread);
    peek(handlers[number])(number, info, frame);
    if (parked)
        thread_park_for_call(thread, context);
}

static void trampoline(int number, siginfo_t *info, void *frame) {
    run_handler(number, info, frame);
}

static void note_delivery(const siginfo_t *info) {
    if (info->si_code == SI_QUEUE || info->si_code == SI_ASYNCIO)
        pins_receive(NO_DESCRIPTOR, &info->si_value, sizeof info->si_value);
}

static void trampoline_with_info(int number, siginfo_t *info, void *frame) {
    note_delivery(info);
    run_handler(number, info, frame);
}

static bool is_trampoline(Handler *handler) {
    return handler == trampoline || handler == trampoline_with_info;
}

static bool is_function(Handler *handler) {
    return (Address)handler > (Address)SIG_HOLD && (Address)handler != (Address)SIG_ERR &&
           !is_trampoline(handler);
}

/* A vfork child has handlers of its own, but shares our table. */
static bool should_wrap(int number, Handler *handler) {
    return number > 0 && number < NSIG && is_function(handler) &&
           (!local.thread || worker_is_ours());
}

DEFINE_REAL(sigaction);

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    struct sigaction wrapped;
    Handler *before = number > 0 && number < NSIG ? peek(handlers[number]) : NULL;
    if (action && should_wrap(number, action->sa_sigaction)) {
        wrapped = *action;
        before = atomic_exchange(&handlers[number], action->sa_sigaction);
        wrapped.sa_sigaction = action->sa_flags & SA_SIGINFO ? trampoline_with_info : trampoline;
        /* A mask filled by memset would keep pauses waiting for as long as the handler runs. */
        *(uint64_t *)&wrapped.sa_mask &= ~((uint64_t)1 << (INTERRUPT_SIGNAL - 1));
        action = &wrapped;
    }
    int result = REAL(sigaction)(number, action, old);
    if (result == 0 && old && is_trampoline(old->sa_sigaction))
        old->sa_sigaction = before;
    return result;
}

static long set_handler(Real *real, int number, Handler *handler) {
    Handler *before = number > 0 && number < NSIG ? peek(handlers[number]) : NULL;
    if (should_wrap(number, handler)) {
        before = atomic_exchange(&handlers[number], handler);
        handler = trampoline;
    }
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
    *copy = (sigset_t){{*(const uint64_t *)set & ~((uint64_t)1 << (INTERRUPT_SIGNAL - 1))}};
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

WRAPPER(sigaltstack) {
    const stack_t *stack = (const stack_t *)a;
    if (stack && !(stack->ss_flags & SS_DISABLE) && stack->ss_size < ROOMY_SIGNAL_STACK)
        lifecycle_exclusively(avoid_signal_stacks, NULL);
    long result = CALL_REAL(sigaltstack);
    if ((int)result == 0 && stack && local.thread)
        pin_set(PIN_SIGNAL_STACK, local.thread->number, 0,
                stack->ss_flags & SS_DISABLE ? 0 : (Address)stack->ss_sp, false);
    return result;
}
