/* The process's threads as the kernel sees them. */
#include "libisogc/os/tasks.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include "libisogc/os/descriptors.h"
#include "libisogc/os/system.h"

long tasks_count(void) {
    struct stat status = {0};
    long error = sys(fstat, descriptor(FD_TASKS), &status);
    return error ? error : (long)status.st_nlink - 2;
}

int tasks_list(void (*visit)(int tid)) {
    _Alignas(struct dirent64) char entries[4096] = {0};
    long got = sys(lseek, descriptor(FD_TASKS), 0, SEEK_SET);
    while (got >= 0 && (got = sys(getdents64, descriptor(FD_TASKS), entries, sizeof entries)) > 0) {
        for (long at = 0; at < got; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            int tid = 0;
            for (const char *digit = ((struct dirent64 *)(entries + at))->d_name; *digit >= '0';)
                tid = tid * 10 + (*digit++ - '0');
            if (tid)
                visit(tid);
        }
    }
    return (int)got;
}

long task_open(int tid, const char *name) {
    enum { DIGITS = 10 };
    char path[32], *start = path + DIGITS;
    *start = '/';
    memcpy(start + 1, name, strlen(name) + 1);
    for (int rest = tid; rest; rest /= 10)
        *--start = (char)('0' + rest % 10);
    long fd = sys(openat, descriptor(FD_TASKS), start, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 || tid != os_thread_id())
        return fd;
    /* In a pid namespace without its own /proc, our ids are not the ones listed there. */
    memcpy(stpcpy(path, "/proc/thread-self/"), name, strlen(name) + 1);
    return sys(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

bool task_exists(int tid) {
    return sys(tgkill, os_process_id(), tid, 0) != -ESRCH;
}

bool task_is_inert(int tid) {
    enum { FLAGS_FIELD = 7, IS_EXITING = 0x4, IS_IO_WORKER = 0x10 };
    char text[256] = {0};
    long fd = task_open(tid, "stat");
    if (fd < 0)
        return false;
    sys(read, fd, text, sizeof text - 1);
    sys(close, fd);
    const char *at = strrchr(text, ')');
    for (int field = 0; at && field < FLAGS_FIELD; field++)
        at = strchr(at + 1, ' ');
    unsigned flags = 0;
    while (at && *++at >= '0')
        flags = flags * 10 + (unsigned)(*at - '0');
    return flags & (IS_EXITING | IS_IO_WORKER);
}

Range task_own_stack(void) {
    pthread_attr_t attributes;
    void *start = NULL;
    size_t bytes = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &start, &bytes);
        pthread_attr_destroy(&attributes);
    }
    return (Range){(Address)start, (Address)start + bytes};
}
