/* A hidden child. */
#include "libisogc/os/child.h"

#include <errno.h>
#include <linux/close_range.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "libisogc/os/descriptors.h"
#include "libisogc/os/memory.h"
#include "libisogc/os/system.h"

static bool close_everything(bool shared) {
    if (shared)
        return sys(close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) == 0;
    struct rlimit limit = {0};
    sys(getrlimit, RLIMIT_NOFILE, &limit);
    for (rlim_t fd = 0; fd < least(limit.rlim_cur, 1 << 20); fd++)
        sys(close, fd);
    return true;
}

/* While the child has a copy of a descriptor, the program's close of it does nothing: a pipe does
 * not end, and an epoll set goes on reporting a connection that has been freed. So we wait until it
 * has closed them all. From Linux 5.9 it starts on our table and trades that for an empty one, for
 * which the kernel copies only the first 64. */
long child_start(void (*function)(void *), void *argument) {
    static _Atomic uint32_t *closed;
    if (!closed)
        closed = (_Atomic uint32_t *)arena_region(PAGE_BYTES).start;
    if (!child_share((Range){(Address)closed, (Address)closed + PAGE_BYTES}))
        return -ENOMEM;
    bool shares = sys(close_range, ~0U, ~0U, 0) == 0;
    /* The low byte of the flags is the signal that its end would send. */
    long child = sys(clone, CLONE_UNTRACED | (shares ? CLONE_FILES : 0), 0, NULL, NULL, 0);
    if (child != 0) {
        while (child > 0 && !atomic_load(closed) && !child_has_ended((int)child))
            shared_word_wait(closed, false, MILLISECOND);
        memory_unmap((void *)closed, PAGE_BYTES);
        return child;
    }
    if (!close_everything(shares))
        return sys(exit_group, 1);
    atomic_store(closed, true);
    shared_word_wake(closed);
    descriptors_close_all();
    sys(prctl, PR_SET_NAME, "isogc-mark");
    function(argument);
    return sys(exit_group, 0);
}

bool child_is_orphan(int parent) {
    return sys(getppid) != parent;
}

bool child_has_ended(int child) {
    return sys(wait4, child, NULL, WNOHANG | __WCLONE, NULL) != 0;
}

void child_kill(int child) {
    /* Only while it is still ours to reap is the id sure to be its. */
    if (child_has_ended(child))
        return;
    sys(kill, child, SIGKILL);
    while (sys(wait4, child, NULL, __WCLONE, NULL) == -EINTR)
        continue;
}

bool child_share(Range pages) {
    return (Address)sys(mmap, pages.start, range_bytes(pages), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_NORESERVE, -1,
                        0) == pages.start;
}
