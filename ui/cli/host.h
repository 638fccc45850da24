/* Tries out the kernel features that the collector uses, each in a child of its own, since a
 * seccomp filter may answer by killing. */
#ifndef ISOGC_UI_CLI_HOST_H
#define ISOGC_UI_CLI_HOST_H

#include <stdint.h>

typedef enum {
    TRACKING_WORKS,
    TRACKING_OLD_KERNEL,  /* before 6.12.11 it is missing, or loses dirty pages */
    TRACKING_DENIED,      /* userfaultfd is forbidden */
    TRACKING_NOT_BUILT,   /* there is no userfaultfd */
    TRACKING_NO_FEATURES, /* it lacks asynchronous write protection */
    TRACKING_NO_PAGEMAP,  /* /proc/self/pagemap cannot be opened */
    TRACKING_NO_SCAN,     /* PAGEMAP_SCAN fails, or misses a write */
    TRACKING_KILLED,      /* asking is fatal */
} Tracking;

Tracking host_try_tracking(void);

/* Returns 0 if a child can be made that sends no signal when it ends, or else an errno. */
int host_try_snapshot(void);

/* The least memory limit of our cgroup and those above it, or UINT64_MAX. */
uint64_t host_cgroup_limit(void);

#endif
