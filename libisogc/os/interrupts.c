/* The signal that interrupts a thread, and blocking signals. */
#include <errno.h>
#include <sys/socket.h>
#include <ucontext.h>
#include <unistd.h>

#include "libisogc/os/system.h"
#include "libisogc/os/tasks.h"

enum { HAS_RESTORER = 0x04000000, OUR_MARK = 0x150c };

static _Atomic bool avoids_signal_stacks;
static void (*our_handler)(Interruption *);
static void (*glibc_handler)(int, siginfo_t *, void *);

/* Debuggers and unwinders know a signal's frame by exactly these instructions, where the byte
 * before them belongs to no function. */
void return_from_interrupt(void);
__asm__(".text\n"
        "    nop\n"
        ".globl return_from_interrupt\n"
        ".hidden return_from_interrupt\n"
        "return_from_interrupt:\n"
        "    movq $15, %rax\n"
        "    syscall\n");

static void on_signal(int number, siginfo_t *info, void *frame) {
    if (info->si_code != SI_QUEUE || info->si_errno != OUR_MARK) {
        if ((Address)glibc_handler > (Address)SIG_IGN)
            glibc_handler(number, info, frame);
        return;
    }
    const greg_t *registers = ((ucontext_t *)frame)->uc_mcontext.gregs;
    Interruption interruption = {.token = info->si_ptr, .frame = frame};
    Context *context = &interruption.context;
    context->pc = (Address)registers[REG_RIP];
    context->sp = (Address)registers[REG_RSP];
    context->registers[0] = (Address)registers[REG_RBP];
    for (int i = 0; i <= REG_RIP; i++)
        interruption.fingerprint = interruption.fingerprint * 1000003 + (uint64_t)registers[i];
    /* The syscall instruction leaves the address after itself in rcx; a restart backs up by two. */
    Address after_call = (Address)registers[REG_RCX];
    interruption.in_system_call = after_call == context->pc || after_call == context->pc + 2;
    our_handler(&interruption);
}

void interrupt_install(void (*handler)(Interruption *)) {
    /* glibc installs its handler when the first thread is made, which may be after we did. */
    KernelAction action = {0};
    sys(rt_sigaction, INTERRUPT_SIGNAL, NULL, &action, sizeof action.mask);
    unsigned long flags =
        SA_SIGINFO | SA_RESTART | HAS_RESTORER | (peek(avoids_signal_stacks) ? 0 : SA_ONSTACK);
    if (action.handler == on_signal && action.flags == flags)
        return;
    our_handler = handler;
    if (action.handler != on_signal)
        glibc_handler = action.handler;
    action = (KernelAction){on_signal, flags, return_from_interrupt, UINT64_MAX};
    sys(rt_sigaction, INTERRUPT_SIGNAL, &action, NULL, sizeof action.mask);
}

void interrupt_avoid_signal_stacks(void) {
    poke(avoids_signal_stacks, true);
    if (our_handler)
        interrupt_install(our_handler);
}

/* The kernel does not say which call it was. The instruction before it does. */
static bool was_loaded(Address after_call, const char *code, size_t bytes) {
    return after_call % PAGE_BYTES >= bytes &&
           memcmp((const void *)(after_call - bytes), code, bytes) == 0;
}

void interrupt_finish_call(const Interruption *interruption) {
    ucontext_t *frame = interruption->frame;
    greg_t *registers = frame->uc_mcontext.gregs;
    Address pc = interruption->context.pc;
    if (registers[REG_RAX] != -EINTR || (Address)registers[REG_RCX] != pc)
        return;
    bool reads = was_loaded(pc, "\x31\xc0\x0f\x05", 4);
    int fd = (int)registers[REG_RDI];
    struct timeval timeout = {0};
    if ((!reads && !was_loaded(pc, "\xb8\x01\0\0\0\x0f\x05", 7)) ||
        sys(getsockopt, fd, SOL_SOCKET, reads ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout,
            &(socklen_t){sizeof timeout}) != 0 ||
        (!timeout.tv_sec && !timeout.tv_usec))
        return;
    int saved_errno = errno;
    void *buffer = (void *)registers[REG_RSI];
    size_t bytes = (size_t)registers[REG_RDX];
    signals_restore(*(const uint64_t *)&frame->uc_sigmask);
    /* Our wrapper parks the thread. Where there is none, the next pause does not recognise this
     * call, so handlers never pile up on the stack. */
    long result = syscall(reads ? SYS_read : SYS_write, fd, buffer, bytes);
    registers[REG_RAX] = result < 0 ? -errno : result;
    errno = saved_errno;
}

int interrupt_send(int tid, void *token) {
    siginfo_t info = {.si_signo = INTERRUPT_SIGNAL, .si_errno = OUR_MARK, .si_code = SI_QUEUE};
    info.si_pid = os_process_id();
    info.si_ptr = token;
    return (int)sys(rt_tgsigqueueinfo, info.si_pid, tid, INTERRUPT_SIGNAL, &info);
}

void interrupt_receive(void) {
    sys(getpid);
}

static uint64_t block(uint64_t signals) {
    uint64_t before = 0;
    sys(rt_sigprocmask, SIG_BLOCK, &signals, &before, sizeof signals);
    return before;
}

uint64_t signals_block_all(void) {
    return block(UINT64_MAX);
}

uint64_t signals_block_programs(void) {
    return block(~INTERRUPT_BIT);
}

void signals_restore(uint64_t mask) {
    sys(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}
