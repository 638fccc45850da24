/* What the wrappers do around the calls that change the process under the collector, so that
 * syscall() can do it too. A function's first word names its file. */
#ifndef ISOGC_INTERPOSE_PROCESS_H
#define ISOGC_INTERPOSE_PROCESS_H

#include "libisogc/interpose/real.h"
#include "libisogc/os/tasks.h"

/* Before the process may lose the right or the way to open /proc. */
void process_before_losing_access(void);
/* Around a change of the thread's rights, and around unshare and setns, which the kernel allows
 * only to a process with one thread. */
void process_become_single_threaded(void);
void process_allow_threads(void);
void process_before_changing_namespace(bool joins, long flags);
void process_before_prctl(int option, long second, long third);
/* Before it installs a seccomp filter, or goes into strict mode. */
void process_before_filtering(bool strict, long filter);
void process_before_exec(void);

/* Before the program does what a hidden child would spoil, or be misled by. */
void process_forgo_snapshots(void);
/* Before it waits for one child, or for any. */
void process_before_waiting(bool for_any, long options);

/* Before the program changes the protection of these pages, maps over them, or gives advice. */
void memory_before_protecting(Address start, size_t bytes, int protection);
void memory_before_mapping(Address start, size_t bytes, long flags);
void memory_before_advising(Address start, size_t bytes, int advice);
/* Whether this system call may make or move a mapping that a snapshot does not capture. */
bool memory_may_escape_snapshots(long number, const long *argument);
/* Before it registers memory with a userfaultfd of its own. */
void memory_before_userfault(void);

/* A set filled by memset includes our signal, which the program must neither block nor be given.
 * Returns the address of a copy without it. */
long signals_without_ours(long set, sigset_t *copy);
/* rt_sigaction and sigaltstack. They return minus the error. */
long signals_set_action(int number, const KernelAction *action, KernelAction *old, long set_bytes);
long signals_set_stack(const stack_t *stack, stack_t *old);

/* Closes the program's descriptors in a range, with the result of close_range. */
long files_close_range(unsigned first, unsigned last, int flags);
/* Before dup2 or dup3. Returns false, with errno set, if the source is one of ours. */
bool files_before_duplicating(int from, int to);
/* Whether the descriptor is ours. If so, errno says that it is not open. */
bool files_hides(int fd);

#endif
