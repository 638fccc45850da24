/* A hidden child. */
#include "libisogc/os/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "libisogc/os/descriptors.h"
#include "libisogc/os/system.h"

enum { CLONE_HIDDEN_FROM_TRACERS = 0x00800000 };

static void close_everything(void) {
    descriptors_close_all();
    if (sys(close_range, 0, ~0U, 0) == 0)
        return;
    struct rlimit limit = {0};
    sys(getrlimit, RLIMIT_NOFILE, &limit);
    for (rlim_t fd = 0; fd < least(limit.rlim_cur, 1 << 20); fd++)
        sys(close, fd);
}

long child_start(void (*function)(void *), void *argument) {
    /* The low byte of the flags is the signal that its end would send. */
    long child = sys(clone, CLONE_HIDDEN_FROM_TRACERS, 0, NULL, NULL, 0);
    if (child != 0)
        return child;
    close_everything();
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
