/* Seccomp filters that kill for a system call that the program itself never makes. Such a call of
 * ours is not made, and fails with EPERM as it would under a gentler filter. */
#ifndef ISOGC_OS_SANDBOX_H
#define ISOGC_OS_SANDBOX_H

#include <linux/filter.h>

#include "libisogc/os/base.h"

/* A filter that came with the process cannot be read. This tries our unusual calls in a hidden
 * child, once, if there is one. With the program's signals blocked, by one thread at a time. */
void sandbox_probe(void);

/* Before the program installs a filter of its own. It is taken to apply to every thread. */
void sandbox_add_filter(const struct sock_filter *rules, size_t count);
/* A thread's start makes calls that we cannot hold back. */
bool sandbox_allows_threads(void);

#endif
