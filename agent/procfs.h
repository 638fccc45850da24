/* What discovery asks of /proc. */
#ifndef ISOGC_AGENT_PROCFS_H
#define ISOGC_AGENT_PROCFS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    pid_t tgid, parent_pid;
    uint32_t namespace_pid; /* in the process's innermost pid namespace */
} ProcStatus;

bool procfs_status(pid_t pid, ProcStatus *status);
bool procfs_is_kernel_thread(pid_t pid);
bool procfs_is_exiting(pid_t pid);

/* The number of the process's descriptor that is named like our memfd, or -1 with errno. Without
 * `search`, only the usual number is tried. */
int procfs_find_memfd(pid_t pid, bool search);

/* Opens that descriptor's file for reading and writing, if it really is a memfd. */
int procfs_open_memfd(pid_t pid, int descriptor);

/* Whether the process still holds or maps this memfd; true when we may not look. *descriptor is
 * where it was last seen. */
bool procfs_still_shares(pid_t pid, ino_t inode, int *descriptor);

/* The status of a process that has exited, as from waitpid, or -1 if the kernel does not tell. */
int procfs_wait_status(pid_t pid, int pidfd);

#endif
