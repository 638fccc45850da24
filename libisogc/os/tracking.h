/* Dirty pages, from userfaultfd's asynchronous write protection and PAGEMAP_SCAN.
 *
 * A page of a tracked mapping is *armed* or *dirty*. A write, by the program or by the kernel for
 * it, makes it dirty. Everything in a newly tracked mapping is dirty, and disarming is always
 * safe. Functions that can fail return minus the error. */
#ifndef ISOGC_OS_TRACKING_H
#define ISOGC_OS_TRACKING_H

#include "libisogc/os/base.h"

/* Opens the userfaultfd unless it is open. The descriptors of /proc must be. */
int tracking_open(void);
/* Afterwards no mapping is tracked. */
void tracking_close(void);
/* Whether a kernel of this release ("6.12.11-amd64") has the fixes for lost dirty bits. */
bool tracking_trusts_release(const char *release);

int tracking_add(Range mapping);
void tracking_remove(Range mapping);
/* If some of the pages are not tracked, it fails and may leave the others armed. */
int tracking_disarm(Range pages);

typedef enum {
    /* Dirty pages, touched or not, where all must be tracked. The kernel's fastest scan. */
    FIND_DIRTY,
    /* Dirty pages that hold data. Passes over untracked mappings and builds no page tables. */
    FIND_DIRTY_DATA,
    /* Dirty pages that are only a file's contents. */
    FIND_DIRTY_FILE,
    /* Pages of any mapping that hold data, and those of them that are not a file's contents. */
    FIND_DATA,
    FIND_OWN_DATA,
    FIND_UNTRACKED,
} PageQuery;

typedef struct {
    PageQuery query;
    bool rearm;        /* arm the pages as they are found */
    size_t most_pages; /* stop after this many; 0 for no limit */
} PageScan;

/* One system call's worth: visits runs of pages from the front of *remaining, and takes what it
 * has covered off it. The visitor may be NULL. Only the queries for dirty pages need the
 * userfaultfd. */
int pages_find(Range *remaining, PageScan scan, RangeVisitor *visit, void *context);

#endif
