/* Reads /proc. A process chooses what its descriptors point to, so none is opened or asked for its
 * attributes in a way that could block or have an effect until it is known to be a memfd. */
#include "agent/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/common/paths.h"
#include "schema/shm.h"

#define MEMFD_LINK "/memfd:" SHM_NAME " (deleted)"

enum { SEARCH_LIMIT = 4096 };                        /* descriptors examined in one process */
enum { STAT_FLAGS = 9, STAT_EXIT_CODE = 52 };        /* fields of /proc/PID/stat */
enum { TASK_EXITING = 0x4, TASK_KERNEL = 0x200000 }; /* PF_EXITING and PF_KTHREAD */

typedef struct {
    char text[64];
} ProcPath;

bool procfs_status(pid_t pid, ProcStatus *status) {
    char text[16384];
    if (!read_small_file(text, sizeof text, "/proc/%d/status", pid))
        return false;
    const char *tgid = strstr(text, "\nTgid:"), *parent = strstr(text, "\nPPid:");
    if (!tgid || !parent)
        return false;
    status->tgid = (pid_t)strtol(tgid + 6, NULL, 10);
    status->parent_pid = (pid_t)strtol(parent + 6, NULL, 10);
    status->namespace_pid = (uint32_t)pid;
    char *at = strstr(text, "\nNSpid:");
    for (at = at ? at + 7 : NULL; at && *at == '\t';)
        status->namespace_pid = (uint32_t)strtoul(at, &at, 10);
    return true;
}

/* A numeric field of /proc/PID/stat, counted from 1, or -1. */
static long stat_field(pid_t pid, int field) {
    char text[2048];
    read_small_file(text, sizeof text, "/proc/%d/stat", pid);
    const char *at = strrchr(text, ')');
    for (int i = 2; at && i < field; i++)
        at = strchr(at + 1, ' ');
    return at ? strtol(at, NULL, 10) : -1;
}

bool procfs_is_kernel_thread(pid_t pid) {
    long flags = stat_field(pid, STAT_FLAGS);
    return flags >= 0 && (flags & TASK_KERNEL);
}

bool procfs_is_exiting(pid_t pid) {
    return stat_field(pid, STAT_FLAGS) & TASK_EXITING;
}

/* Once the main thread has exited, /proc/PID shows no descriptors or mappings; a live thread does.
 */
static pid_t live_thread(pid_t pid) {
    if (!procfs_is_exiting(pid))
        return pid;
    ProcPath path;
    snprintf(path.text, sizeof path.text, "/proc/%d/task", pid);
    DIR *tasks = opendir(path.text);
    pid_t found = pid;
    for (const struct dirent *entry; tasks && found == pid && (entry = readdir(tasks));)
        if (entry->d_name[0] != '.')
            found = (pid_t)strtol(entry->d_name, NULL, 10);
    if (tasks)
        closedir(tasks);
    return found;
}

static ProcPath descriptor_path(pid_t thread, int descriptor) {
    ProcPath path;
    snprintf(path.text, sizeof path.text, "/proc/%d/fd/%d", thread, descriptor);
    return path;
}

static bool is_named_like_ours(int folder, const char *name) {
    char link[sizeof MEMFD_LINK];
    errno = ENOENT;
    return readlinkat(folder, name, link, sizeof link) == sizeof link - 1 &&
           memcmp(link, MEMFD_LINK, sizeof link - 1) == 0;
}

int procfs_find_memfd(pid_t pid, bool search) {
    if (is_named_like_ours(AT_FDCWD, descriptor_path(pid, SHM_USUAL_FD).text))
        return SHM_USUAL_FD;
    if (!search)
        return -1;
    ProcPath path;
    snprintf(path.text, sizeof path.text, "/proc/%d/fd", live_thread(pid));
    DIR *folder = opendir(path.text);
    if (!folder)
        return -1;
    int found = -1, examined = 0;
    for (const struct dirent *entry;
         found < 0 && examined < SEARCH_LIMIT && (entry = readdir(folder)); examined++)
        if (entry->d_name[0] != '.' && is_named_like_ours(dirfd(folder), entry->d_name))
            found = (int)strtol(entry->d_name, NULL, 10);
    closedir(folder);
    errno = ENOENT;
    return found;
}

/* The inode, if the file lies on the kernel's own filesystem for memfds; otherwise 0. */
static ino_t memfd_inode(int folder, const char *name) {
    static struct statx model;
    if (!model.stx_ino) {
        int own = memfd_create("model", MFD_CLOEXEC);
        statx(own, "", AT_EMPTY_PATH, STATX_INO, &model);
        close(own);
    }
    struct statx file;
    errno = ENOENT;
    bool ours = statx(folder, name, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &file) == 0 &&
                file.stx_dev_major == model.stx_dev_major &&
                file.stx_dev_minor == model.stx_dev_minor;
    return ours ? file.stx_ino : 0;
}

int procfs_open_memfd(pid_t pid, int descriptor) {
    int handle = open(descriptor_path(live_thread(pid), descriptor).text, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return -1;
    ProcPath path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", handle);
    int memfd = memfd_inode(handle, "") ? open(path.text, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    close(handle);
    return memfd;
}

static bool is_mapped(pid_t thread, ino_t inode) {
    ProcPath path;
    snprintf(path.text, sizeof path.text, "/proc/%d/maps", thread);
    FILE *maps = fopen(path.text, "re");
    if (!maps)
        return errno != ENOENT && errno != ESRCH;
    char line[512], number[32];
    snprintf(number, sizeof number, " %lu ", inode);
    bool found = false;
    while (!found && fgets(line, sizeof line, maps))
        found = strstr(line, MEMFD_LINK) && strstr(line, number);
    fclose(maps);
    return found;
}

bool procfs_still_shares(pid_t pid, ino_t inode, int *descriptor) {
    if (memfd_inode(AT_FDCWD, descriptor_path(pid, *descriptor).text) == inode)
        return true;
    int moved = procfs_find_memfd(pid, true);
    if (moved >= 0)
        *descriptor = moved;
    pid_t thread = live_thread(pid);
    return memfd_inode(AT_FDCWD, descriptor_path(thread, *descriptor).text) == inode ||
           is_mapped(thread, inode);
}

/* The first version of struct pidfd_info, from Linux 6.15; Debian 12's headers lack it. */
typedef struct {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t exit_code;
} PidfdInfo;
enum { PIDFD_INFO_HAS_EXIT = 1 << 3 };

int procfs_wait_status(pid_t pid, int pidfd) {
    /* A zombie has its status in /proc. Once it is reaped, only the pidfd knows. */
    long of_zombie = stat_field(pid, STAT_EXIT_CODE);
    ProcPath path;
    snprintf(path.text, sizeof path.text, "/proc/%d/ns/pid", pid);
    bool permitted = access(path.text, F_OK) == 0; /* otherwise the field reads as 0 */
    bool same_process = syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0) == 0;
    PidfdInfo info = {.mask = PIDFD_INFO_HAS_EXIT};
    if (ioctl(pidfd, _IOWR(0xff, 11, PidfdInfo), &info) == 0 && (info.mask & PIDFD_INFO_HAS_EXIT))
        return info.exit_code;

    return permitted && same_process ? (int)of_zombie : -1;
}
