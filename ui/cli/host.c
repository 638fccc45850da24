/* Each trial does the real thing on a small scale, rather than infer it from versions. */
#include "ui/cli/host.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/common/paths.h"

/* From Linux 6.7's headers, which Debian 12 lacks. */
enum { WP_UNPOPULATED = 1 << 13, WP_ASYNC = 1 << 15, PAGE_WRITTEN = 2, REARM_AND_CHECK = 3 };
struct pagemap_scan {
    uint64_t size, flags, start, end, walk_end, vec, vec_len, max_pages;
    uint64_t category_inverted, category_mask, category_anyof_mask, return_mask;
};

/* The trial's result, or `if_killed`. */
static int in_child(int (*trial)(void), int if_killed) {
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0) {
        _exit(trial());
    }
    int status;
    if (child < 0)
        return trial();
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status)
                                                                    : if_killed;
}

/* The first written page, after which all count as clean again; 0 if none. */
static uint64_t first_written(int pagemap, struct uffdio_range range) {
    uint64_t found[3 * 4] = {0};
    struct pagemap_scan scan = {.size = sizeof scan,
                                .flags = REARM_AND_CHECK,
                                .start = range.start,
                                .end = range.start + range.len,
                                .vec = (uintptr_t)found,
                                .vec_len = 4,
                                .category_mask = PAGE_WRITTEN,
                                .return_mask = PAGE_WRITTEN};
    return ioctl(pagemap, _IOWR('f', 16, struct pagemap_scan), &scan) > 0 ? found[0] : 0;
}

static int try_tracking(void) {
    int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    if (faults < 0)
        return errno == ENOSYS && prctl(PR_GET_SECCOMP) == 0 ? TRACKING_NOT_BUILT : TRACKING_DENIED;
    size_t page = (size_t)getpagesize();
    volatile char *memory =
        mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct uffdio_register watch = {{(uintptr_t)memory, 2 * page}, UFFDIO_REGISTER_MODE_WP, 0};
    if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API, WP_ASYNC | WP_UNPOPULATED, 0}) ||
        ioctl(faults, UFFDIO_REGISTER, &watch))
        return TRACKING_NO_FEATURES;
    int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (pagemap < 0)
        return TRACKING_NO_PAGEMAP;
    memory[0] = memory[page] = 1;
    first_written(pagemap, watch.range);
    memory[page] = 2;
    return first_written(pagemap, watch.range) == watch.range.start + page ? TRACKING_WORKS
                                                                           : TRACKING_NO_SCAN;
}

Tracking host_try_tracking(void) {
    struct utsname system;
    uname(&system);
    system.release[strspn(system.release, "0123456789.")] = '\0';
    if (strverscmp(system.release, "6.12.11") < 0)
        return TRACKING_OLD_KERNEL;
    return (Tracking)in_child(try_tracking, TRACKING_KILLED);
}

static int try_snapshot(void) {
    long child = syscall(SYS_clone, 0, NULL, NULL, NULL, 0);
    if (child == 0)
        _exit(0);
    return child < 0 || waitpid((pid_t)child, NULL, __WALL) < 0 ? errno : 0;
}

int host_try_snapshot(void) {
    return in_child(try_snapshot, EPERM);
}

static uint64_t lower_limit(uint64_t limit, const char *mount, const char *group,
                            const char *file) {
    char text[32];
    read_small_file(text, sizeof text, "%s%s/%s", mount, group, file);
    /* No limit is "max" in version 2, and nearly 2^63 in version 1. */
    uint64_t bytes = strtoull(text, NULL, 10);
    return bytes > 0 && bytes < limit && bytes >> 60 == 0 ? bytes : limit;
}

uint64_t host_cgroup_limit(void) {
    char groups[4096];
    read_small_file(groups, sizeof groups, "/proc/self/cgroup");
    char *line = strstr(groups, ":memory:");
    line = line ? line : strstr(groups, "0::");
    char *group = line ? strchr(line, '/') : NULL;
    uint64_t limit = UINT64_MAX;
    for (char *end = group ? strchrnul(group, '\n') : NULL; end; end = strrchr(group, '/')) {
        *end = '\0';
        limit = lower_limit(limit, "/sys/fs/cgroup", group, "memory.max");
        limit = lower_limit(limit, "/sys/fs/cgroup", group, "memory.high");
        limit = lower_limit(limit, "/sys/fs/cgroup/memory", group, "memory.limit_in_bytes");
    }
    return limit;
}
