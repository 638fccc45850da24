/* A hidden child. */
#include "libisogc/os/child.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "libisogc/os/descriptors.h"
#include "libisogc/os/system.h"

/* While the child has a copy of a descriptor, the program's close of it does nothing: a pipe does
 * not end, and an epoll set goes on reporting a connection that has been freed. So the child starts
 * on our table and trades it for an empty one. Before Linux 5.9 it gets a copy, and we wait until
 * it has closed everything, which the end of a pipe tells us. */
static void close_everything(int last) {
    struct rlimit limit = {0};
    sys(getrlimit, RLIMIT_NOFILE, &limit);
    for (rlim_t fd = 0; fd < least(limit.rlim_cur, 1 << 20); fd++)
        if (fd != (rlim_t)last)
            sys(close, fd);
    sys(close, last);
}

long child_start(void (*function)(void *), void *argument) {
    int ends[2] = {-1, -1};
    bool shares = sys(close_range, ~0U, ~0U, 0) == 0;
    long error = shares ? 0 : sys(pipe2, ends, O_CLOEXEC);
    if (error)
        return error;
    /* The low byte of the flags is the signal that its end would send. */
    long child = sys(clone, CLONE_UNTRACED | (shares ? CLONE_FILES : 0), 0, NULL, NULL, 0);
    if (child != 0 && !shares) {
        char nothing;
        sys(close, ends[1]);
        while (sys(read, ends[0], &nothing, 1) == -EINTR)
            continue;
        sys(close, ends[0]);
    }
    if (child != 0)
        return child;
    if (!shares)
        close_everything(ends[1]);
    else if (sys(close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) != 0)
        return sys(exit_group, 1);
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
