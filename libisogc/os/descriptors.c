/* The descriptors that the library keeps open. */
#include "libisogc/os/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "libisogc/os/system.h"
#include "schema/shm.h"

static struct {
    _Atomic int number; /* plus one, so that zero means closed */
    dev_t device;       /* with the inode, tells ours from a later one of the same number */
    ino_t inode;
} held[FD_ROLES];

int descriptor(DescriptorRole role) {
    return peek(held[role].number) - 1;
}

/* The highest free number up to SHM_USUAL_FD. Higher would grow the kernel's table for nothing. */
static long copy_high(int fd) {
    struct rlimit limit = {0};
    sys(getrlimit, RLIMIT_NOFILE, &limit);
    long top = (long)least(excess(limit.rlim_cur, 1), SHM_USUAL_FD), copy = -EMFILE;
    for (long from = top; from > 2 && from > top - 64 && copy < 0; from--)
        if (!descriptor_is_ours((int)from))
            copy = sys(fcntl, fd, F_DUPFD_CLOEXEC, from);
    return copy;
}

int descriptor_adopt(DescriptorRole role, long fd) {
    if (fd < 0)
        return (int)fd;
    struct stat status = {0};
    long error = sys(fstat, fd, &status), high = error ? error : copy_high((int)fd);
    sys(close, fd);
    if (high < 0)
        return (int)high;
    held[role].device = status.st_dev;
    held[role].inode = status.st_ino;
    atomic_store(&held[role].number, (int)high + 1);
    return 0;
}

static bool still_ours(DescriptorRole role) {
    struct stat status = {0};
    return sys(fstat, descriptor(role), &status) == 0 && status.st_dev == held[role].device &&
           status.st_ino == held[role].inode;
}

void descriptor_close(DescriptorRole role) {
    int fd = descriptor(role);
    bool ours = fd >= 0 && still_ours(role);
    poke(held[role].number, 0);
    if (ours)
        sys(close, fd);
}

bool descriptors_intact(void) {
    bool intact = true;
    for (DescriptorRole role = FD_TASKS; role < FD_ROLES; role++)
        intact &= descriptor(role) < 0 || still_ours(role);
    return intact;
}

static int open_if_missing(DescriptorRole role, const char *path) {
    if (descriptor(role) >= 0)
        return 0;
    return descriptor_adopt(role, sys(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC));
}

/* A descriptor of a thread's own files stops working when that thread exits, while the main
 * thread's go on working if they were opened before it did. */
static int open_proc(DescriptorRole role, const char *of_process, const char *of_thread) {
    char first[2];
    if (descriptor(role) >= 0)
        return 0;
    bool main_is_alive = read_small_file(AT_FDCWD, "/proc/self/maps", first, sizeof first) > 0;
    return open_if_missing(role, main_is_alive ? of_process : of_thread);
}

int descriptors_open_proc(void) {
    for (DescriptorRole role = 0; role < FD_ROLES; role++)
        if (descriptor(role) >= 0 && !still_ours(role))
            poke(held[role].number, 0);
    int error = open_if_missing(FD_TASKS, "/proc/self/task");
    if (!error)
        error = open_proc(FD_MAPS, "/proc/self/maps", "/proc/thread-self/maps");
    open_proc(FD_PAGEMAP, "/proc/self/pagemap", "/proc/thread-self/pagemap");
    open_proc(FD_MEMORY, "/proc/self/mem", "/proc/thread-self/mem");
    return error;
}

int descriptors_open_detailed_maps(void) {
    return open_proc(FD_DETAILED_MAPS, "/proc/self/smaps", "/proc/thread-self/smaps");
}

void descriptors_close_all(void) {
    for (DescriptorRole role = 0; role < FD_ROLES; role++)
        descriptor_close(role);
}

int descriptor_next(unsigned from) {
    int lowest = -1;
    for (DescriptorRole role = 0; role < FD_ROLES; role++) {
        int fd = descriptor(role);
        if (fd >= 0 && (unsigned)fd >= from && (lowest < 0 || fd < lowest) && still_ours(role))
            lowest = fd;
    }
    return lowest;
}

bool descriptor_is_ours(int fd) {
    for (DescriptorRole role = 0; role < FD_ROLES; role++)
        if (fd >= 0 && descriptor(role) == fd)
            return still_ours(role);
    return false;
}

void descriptor_vacate(int fd) {
    for (DescriptorRole role = 0; role < FD_ROLES; role++) {
        if (descriptor(role) != fd)
            continue;
        long copy = copy_high(fd);
        poke(held[role].number, copy < 0 ? 0 : (int)copy + 1);
        sys(close, fd);
    }
}

long read_small_file(int directory, const char *path, char *text, size_t capacity) {
    text[0] = '\0';
    long fd = sys(openat, directory, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fd;
    long length = sys(read, fd, text, capacity - 1);
    sys(close, fd);
    if (length >= 0)
        text[length] = '\0';
    return length;
}
