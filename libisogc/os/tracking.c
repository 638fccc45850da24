/* Dirty pages, from userfaultfd's asynchronous write protection and PAGEMAP_SCAN. */
#include "libisogc/os/tracking.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>

#include "libisogc/os/descriptors.h"
#include "libisogc/os/system.h"

/* Linux 6.7's interface, which Debian 12's headers lack. */
enum { FEATURE_WP_UNPOPULATED = 1 << 13, FEATURE_WP_ASYNC = 1 << 15 };
enum { IS_TRACKED = 1, IS_WRITTEN = 2, IS_FILE = 4, IS_PRESENT = 8, IS_SWAPPED = 16 };
enum { SCAN_ARM_MATCHING = 1, SCAN_FAIL_IF_UNTRACKED = 2 };

typedef struct {
    uint64_t start, end, categories;
} FoundRun;

typedef struct {
    uint64_t size, flags, start, end, walk_end, runs, run_capacity, most_pages;
    uint64_t inverted, all_of, any_of, reported;
} ScanRequest;

#define SCAN_IOCTL _IOWR('f', 16, ScanRequest)

/* Past 512 runs in one call, the kernel reports a stale walk_end. */
enum { RUNS_PER_CALL = 256 };

bool tracking_trusts_release(const char *release) {
    unsigned version[3] = {0};
    for (unsigned part = 0; part < COUNT_OF(version); part++) {
        for (; *release >= '0' && *release <= '9'; release++)
            version[part] = version[part] * 10 + (unsigned)(*release - '0');
        if (*release++ != '.')
            break;
    }
    return version[0] * 1000000 + version[1] * 1000 + version[2] >= 6012011;
}

int tracking_open(void) {
    if (descriptor(FD_USERFAULT) >= 0)
        return 0;
    struct utsname system = {0};
    sys(uname, &system);
    if (!tracking_trusts_release(system.release))
        return -ENOSYS;
    if (descriptor(FD_PAGEMAP) < 0)
        return -EACCES;
    int error = descriptor_adopt(FD_USERFAULT, sys(userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
    if (error)
        return error;
    struct uffdio_api api = {UFFD_API, FEATURE_WP_ASYNC | FEATURE_WP_UNPOPULATED, 0};
    error = (int)sys(ioctl, descriptor(FD_USERFAULT), UFFDIO_API, &api);
    if (error)
        tracking_close();
    return error;
}

void tracking_close(void) {
    descriptor_close(FD_USERFAULT);
}

static struct uffdio_range as_uffd_range(Range range) {
    return (struct uffdio_range){range.start, range_bytes(range)};
}

int tracking_add(Range mapping) {
    struct uffdio_register request = {as_uffd_range(mapping), UFFDIO_REGISTER_MODE_WP, 0};
    return (int)sys(ioctl, descriptor(FD_USERFAULT), UFFDIO_REGISTER, &request);
}

void tracking_remove(Range mapping) {
    struct uffdio_range request = as_uffd_range(mapping);
    sys(ioctl, descriptor(FD_USERFAULT), UFFDIO_UNREGISTER, &request);
}

int tracking_disarm(Range pages) {
    struct uffdio_writeprotect request = {as_uffd_range(pages), UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
    return (int)sys(ioctl, descriptor(FD_USERFAULT), UFFDIO_WRITEPROTECT, &request);
}

int pages_find(Range *remaining, PageScan scan, RangeVisitor *visit, void *context) {
    enum { HAS_DATA = IS_PRESENT | IS_SWAPPED };
    static const ScanRequest queries[] = {
        [FIND_DIRTY] = {.flags = SCAN_FAIL_IF_UNTRACKED,
                        .all_of = IS_WRITTEN,
                        .reported = IS_WRITTEN},
        [FIND_DIRTY_DATA] = {.all_of = IS_TRACKED | IS_WRITTEN, .any_of = HAS_DATA},
        [FIND_DIRTY_FILE] = {.all_of = IS_TRACKED | IS_WRITTEN | IS_FILE, .any_of = HAS_DATA},
        [FIND_DATA] = {.any_of = HAS_DATA},
        [FIND_OWN_DATA] = {.inverted = IS_FILE, .all_of = IS_FILE, .any_of = HAS_DATA},
        [FIND_UNTRACKED] = {.inverted = IS_TRACKED, .all_of = IS_TRACKED},
    };
    FoundRun runs[RUNS_PER_CALL];
    ScanRequest request = queries[scan.query];
    request.size = sizeof request;
    request.flags |= scan.rearm ? SCAN_ARM_MATCHING : 0;
    request.start = remaining->start;
    request.end = remaining->end;
    request.runs = (Address)runs;
    request.run_capacity = RUNS_PER_CALL;
    request.most_pages = scan.most_pages;
    long found = sys(ioctl, descriptor(FD_PAGEMAP), SCAN_IOCTL, &request);
    if (found < 0)
        return (int)found;
    remaining->start = request.walk_end;
    for (long i = 0; visit && i < found; i++) // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage)
        visit((Range){runs[i].start, runs[i].end}, context);
    return 0;
}
