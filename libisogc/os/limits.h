/* How much of the machine the process may use. */
#ifndef ISOGC_OS_LIMITS_H
#define ISOGC_OS_LIMITS_H

#include "libisogc/os/base.h"

unsigned os_cpu_count(void);
unsigned os_current_cpu(void);
/* Moves the calling thread to another processor, if it may use one. */
void os_leave_cpu(void);
/* From now on, the calling thread does not preempt another by waking. */
void os_become_background(void);

/* The least memory limit of the process's cgroup and those above it, or SIZE_MAX. */
size_t os_memory_limit(void);
/* The same, given the text of /proc/self/cgroup and where the hierarchies are mounted. */
size_t cgroup_memory_limit(const char *membership, const char *mount);

/* Resident memory that no file backs, in bytes. */
size_t os_anonymous_resident(void);

#endif
