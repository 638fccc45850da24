/* syscall(), by which runtimes make the calls that glibc has no wrapper for, and some that it has.
 */
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "libisogc/collect/lifecycle.h"
#include "libisogc/collect/lost.h"
#include "libisogc/collect/roots.h"
#include "libisogc/collect/worker.h"
#include "libisogc/interpose/blocking.h"
#include "libisogc/interpose/forks.h"
#include "libisogc/interpose/messages.h"
#include "libisogc/interpose/pins.h"
#include "libisogc/interpose/process.h"
#include "schema/events.h"

static bool may_block(long number, long second) {
    switch (number) {
    case SYS_futex:
        return (second & FUTEX_CMD_MASK) == FUTEX_WAIT ||
               (second & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    case SYS_execve:
    case SYS_execveat:
        process_before_exec();
        return worker_is_ours();
    // clang-format off
    case SYS_read: case SYS_readv: case SYS_write: case SYS_writev:
    case SYS_preadv2: case SYS_pwritev2:
    case SYS_recvfrom: case SYS_recvmsg: case SYS_recvmmsg:
    case SYS_sendto: case SYS_sendmsg: case SYS_sendmmsg:
    case SYS_accept: case SYS_accept4: case SYS_connect:
    case SYS_poll: case SYS_ppoll: case SYS_select: case SYS_pselect6:
    case SYS_epoll_wait: case SYS_epoll_pwait: case SYS_epoll_pwait2:
    case SYS_nanosleep: case SYS_clock_nanosleep: case SYS_pause: case SYS_futex_waitv:
    case SYS_rt_sigsuspend: case SYS_rt_sigtimedwait: case SYS_wait4: case SYS_waitid:
    case SYS_semop: case SYS_semtimedop: case SYS_msgrcv: case SYS_msgsnd:
    case SYS_mq_timedsend: case SYS_mq_timedreceive:
    case SYS_io_getevents: case SYS_io_pgetevents: case SYS_io_uring_enter:
        // clang-format on
        return true;
    default:
        return false;
    }
}

static bool needs_one_thread(long number) {
    switch (number) {
        // clang-format off
    case SYS_setuid: case SYS_setreuid: case SYS_setresuid:
    case SYS_setgid: case SYS_setregid: case SYS_setresgid: case SYS_setgroups:
    case SYS_capset: case SYS_landlock_restrict_self: case SYS_unshare: case SYS_setns:
        // clang-format on
        return true;
    default:
        return false;
    }
}

/* It has one argument too many for call_parked, so the six come by address. */
static long make_call(long number, long arguments, long c, long d, long e, long f) {
    (void)c, (void)d, (void)e, (void)f;
    const long *given = (const long *)arguments;
    return with_errno(
        raw_syscall(number, given[0], given[1], given[2], given[3], given[4], given[5]));
}

/* Returns false, with errno set, if the call is to fail. */
static bool prepare(long number, long *argument, sigset_t *set) {
    switch (number) {
    case SYS_close:
        pins_descriptor_closed((int)argument[0]);
        return !files_hides((int)argument[0]);
    case SYS_dup2:
    case SYS_dup3:
        return files_before_duplicating((int)argument[0], (int)argument[1]);
    case SYS_dup:
        return files_before_duplicating((int)argument[0], -1);
    case SYS_fcntl:
        return argument[1] == F_DUPFD || argument[1] == F_DUPFD_CLOEXEC
                   ? files_before_duplicating((int)argument[0], -1)
                   : !files_hides((int)argument[0]);
    case SYS_rt_sigprocmask:
        /* Some runtimes probe an address by giving it to this call with a bad first argument. */
        if ((int)argument[0] == SIG_BLOCK || (int)argument[0] == SIG_SETMASK)
            argument[1] = signals_without_ours(argument[1], set);
        break;
    case SYS_signalfd:
    case SYS_signalfd4:
        argument[1] = signals_without_ours(argument[1], set);
        break;
    case SYS_mprotect:
        memory_before_protecting((Address)argument[0], (size_t)argument[1], (int)argument[2]);
        break;
    case SYS_pkey_mprotect:
        memory_before_protecting((Address)argument[0], (size_t)argument[1], PROT_NONE);
        break;
    case SYS_prctl:
        process_before_prctl((int)argument[0], argument[1], argument[2]);
        break;
    case SYS_ioctl:
        if ((unsigned)argument[1] == UFFDIO_REGISTER)
            memory_before_userfault();
        break;
    case SYS_mmap:
        memory_before_mapping((Address)argument[0], (size_t)argument[1], argument[3]);
        break;
    case SYS_madvise:
        memory_before_advising((Address)argument[0], (size_t)argument[1], (int)argument[2]);
        break;
    case SYS_seccomp:
        /* Strict mode with flags is only a way to ask whether the call exists. */
        if (argument[0] == SECCOMP_SET_MODE_FILTER ||
            (argument[0] == SECCOMP_SET_MODE_STRICT && !(unsigned)argument[1]))
            process_before_filtering(argument[0] == SECCOMP_SET_MODE_STRICT, argument[2]);
        break;
    case SYS_wait4:
        process_before_waiting((int)argument[0] <= 0, argument[2]);
        break;
    case SYS_waitid:
        process_before_waiting((int)argument[0] == P_ALL || (int)argument[0] == P_PGID,
                               argument[3]);
        break;
    case SYS_unshare:
    case SYS_setns:
        process_before_changing_namespace(number == SYS_setns, argument[number == SYS_setns]);
        break;
    case SYS_chroot:
    case SYS_pivot_root:
        process_before_losing_access();
        break;
    default:
        break;
    }
    return true;
}

EXPORT long wrap_syscall(long number, long a, long b, long c, long d, long e,
                         long f) __asm__("syscall");

long wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
    static Real raw = {.function = make_call};
    long arguments[] = {ARGUMENTS};
    sigset_t set;
    if (number == SYS_close_range)
        return files_close_range((unsigned)a, (unsigned)b, (int)c);
    if (number == SYS_rt_sigaction)
        return with_errno(signals_set_action((int)a, (KernelAction *)b, (KernelAction *)c, d));
    if (number == SYS_sigaltstack)
        return with_errno(signals_set_stack((stack_t *)a, (stack_t *)b));
    if (!prepare(number, arguments, &set))
        return -1;
    bool forks = forks_by_call(number, arguments);
    bool escapes = memory_may_escape_snapshots(number, arguments);
    if (forks)
        forks_before();
    if (escapes)
        roots_change_begins();
    if (needs_one_thread(number))
        process_become_single_threaded();
    long result = may_block(number, b) ? call_parked(number, (long)arguments, 0, 0, 0, 0, &raw)
                                       : make_call(number, (long)arguments, 0, 0, 0, 0);
    if (escapes)
        roots_change_ends();
    if (forks)
        forks_after(result == 0);
    if (needs_one_thread(number))
        process_allow_threads();
    if (result >= 0 && (number == SYS_io_uring_setup || number == SYS_io_setup)) {
        lifecycle_start();
        lost_stand_down(number == SYS_io_setup ? NOTICE_KERNEL_AIO : NOTICE_IO_URING, 0);
    }
    return messages_after_syscall(number, result, arguments);
}
