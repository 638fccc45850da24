/* Keeping our system calls within what seccomp lets the process survive. */
#include "libisogc/os/sandbox.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "libisogc/os/memory.h"
#include "libisogc/os/system.h"

/* systemd's @system-service lacks the first, and units commonly take out the next two. */
static const int unusual[] = {SYS_mincore,     SYS_sched_setaffinity, SYS_sched_setscheduler,
                              SYS_userfaultfd, SYS_process_vm_readv,  SYS_close_range};

typedef struct Filter {
    const struct Filter *next;
    size_t count;
    struct sock_filter rules[];
} Filter;

static _Atomic unsigned fatal; /* a bit for each unusual call */
static const Filter *_Atomic filters;

static bool kills(unsigned calls) {
    /* It shares our descriptors rather than hold copies of them. */
    long child = sys(clone, CLONE_UNTRACED | CLONE_FILES, 0, NULL, NULL, 0);
    if (child == 0) {
        sys(prctl, PR_SET_DUMPABLE, 0);
        /* Each of them refuses these arguments. */
        for (size_t i = 0; i < COUNT_OF(unusual); i++)
            if (calls >> i & 1)
                raw_syscall(unusual[i], -1, 0, 0, 0, 0, 0);
        sys(exit_group, 0);
    }
    int status = 0;
    while (child > 0 && sys(wait4, child, &status, __WCLONE, NULL) == -EINTR)
        continue;
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS;
}

void sandbox_probe(void) {
    static bool probed;
    if (!probed && sys(prctl, PR_GET_SECCOMP) == SECCOMP_MODE_FILTER && kills(~0U))
        for (size_t i = 0; i < COUNT_OF(unusual); i++)
            atomic_fetch_or(&fatal, (unsigned)kills(1U << i) << i);
    probed = true;
}

void sandbox_add_filter(const struct sock_filter *rules, size_t count) {
    Filter *filter = arena_alloc(sizeof *filter + count * sizeof *rules);
    if (!filter)
        return;
    filter->count = count;
    memcpy(filter->rules, rules, count * sizeof *rules);
    filter->next = peek(filters);
    while (!atomic_compare_exchange_weak(&filters, &filter->next, filter))
        continue;
}

bool sandbox_allows_threads(void) {
    return !peek(filters);
}

static bool jumps(const struct sock_filter *rule, uint32_t value) {
    switch (BPF_OP(rule->code)) {
    case BPF_JEQ:
        return value == rule->k;
    case BPF_JGT:
        return value > rule->k;
    case BPF_JGE:
        return value >= rule->k;
    default:
        return value & rule->k;
    }
}

/* Runs the filter as the kernel would. What libseccomp never emits counts as fatal. */
static uint32_t verdict(const Filter *filter, const struct seccomp_data *call) {
    uint32_t value = 0;
    for (size_t at = 0; at < filter->count; at++) {
        const struct sock_filter *rule = &filter->rules[at];
        if (rule->code == (BPF_LD | BPF_W | BPF_ABS) && rule->k <= sizeof *call - sizeof value)
            memcpy(&value, (const char *)call + rule->k, sizeof value);
        else if (rule->code == (BPF_ALU | BPF_AND | BPF_K))
            value &= rule->k;
        else if (rule->code == (BPF_JMP | BPF_JA))
            at += rule->k;
        else if (BPF_CLASS(rule->code) == BPF_JMP && BPF_SRC(rule->code) == BPF_K)
            at += jumps(rule, value) ? rule->jt : rule->jf;
        else if (rule->code == (BPF_RET | BPF_K))
            return rule->k & SECCOMP_RET_ACTION_FULL;
        else
            break;
    }
    return SECCOMP_RET_KILL_PROCESS;
}

static NOINLINE bool is_fatal(const struct seccomp_data *call) {
    for (size_t i = 0; i < COUNT_OF(unusual); i++)
        if (unusual[i] == call->nr && peek(fatal) >> i & 1)
            return true;
    for (const Filter *filter = atomic_load(&filters); filter; filter = filter->next) {
        uint32_t action = verdict(filter, call);
        if (action == SECCOMP_RET_KILL_PROCESS || action == SECCOMP_RET_KILL_THREAD ||
            action == SECCOMP_RET_TRAP)
            return true;
    }
    return false;
}

long guarded_syscall(long number, long a, long b, long c, long d, long e, long f) {
    /* Threads that could not be told apart would share a cache, which is worse than dying. */
    if (unlikely(peek(fatal) || peek(filters)) && number != SYS_gettid &&
        number != SYS_exit_group &&
        is_fatal(&(struct seccomp_data){
            .nr = (int)number,
            .arch = AUDIT_ARCH_X86_64,
            .args = {(Address)a, (Address)b, (Address)c, (Address)d, (Address)e, (Address)f}}))
        return -EPERM;
    return raw_syscall(number, a, b, c, d, e, f);
}
