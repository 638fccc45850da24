/* Keeps the list of instances in step with /proc.
 *
 * Every scan tries the usual descriptor of every unknown process, which is one system call. Going
 * through all of a process's descriptors is done while it is new, and later in turns. */
#include "agent/discovery.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "agent/common/units.h"
#include "agent/procfs.h"

enum { NEW_SCANS = 3, SEARCHES_PER_SCAN = 8, POLL_MICROSECONDS = 2000 };

struct Stranger {
    pid_t pid;
    ino_t inode; /* of /proc/PID: another one means that the pid was reused */
    unsigned scans;
    bool is_kernel, is_known;
};

static void raise_descriptor_limit(void) {
    static bool raised;
    struct rlimit limit;
    if (raised || getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    raised = true;
}

/* The pidfd comes first: if it has not fired later on, /proc/PID was the same process throughout.
 */
static Process *open_instance(pid_t pid, int descriptor) {
    int pidfd = pidfd_open(pid, 0);
    int memfd = procfs_open_memfd(pid, descriptor);
    Process *process = memfd < 0 ? NULL : process_map(memfd, pid);
    int problem = errno;
    if (memfd >= 0)
        close(memfd);
    ProcStatus status;
    if (process) {
        process->pidfd = pidfd;
        process->descriptor = descriptor;
        /* Until it has its own, a child holds its parent's instance. */
        if (procfs_status(pid, &status) && status.tgid == pid &&
            status.namespace_pid == process->identity.namespace_pid) {
            process->identity.parent_pid = status.parent_pid;
            return process;
        }
        process_close(process);
        problem = ENOENT;
    } else if (pidfd >= 0) {
        close(pidfd);
    }
    errno = problem;
    return NULL;
}

static Process *find_instance(pid_t pid, bool search) {
    int descriptor = procfs_find_memfd(pid, search);
    return descriptor < 0 ? NULL : open_instance(pid, descriptor);
}

Process *discovery_open(pid_t pid, Error *error) {
    Process *process = find_instance(pid, true);
    int problem = errno;
    ProcStatus status;
    if (process)
        return process;
    if (!procfs_status(pid, &status))
        error_set(error, "there is no process %d", pid);
    else if (status.tgid != pid)
        error_set(error, "%d is a thread of process %d", pid, status.tgid);
    else if (problem == EACCES || problem == EPERM)
        error_set(error, "permission denied: process %d is not yours", pid);
    else if (problem == EPROTONOSUPPORT)
        error_set(error, "process %d uses another version of libisogc", pid);
    else
        error_set(error, "process %d does not use isogc", pid);
    return NULL;
}

bool discovery_has_ended(Process *process) {
    if (process->ended)
        return true;
    pid_t pid = process->identity.pid;
    if (poll(&(struct pollfd){.fd = process->pidfd, .events = POLLIN}, 1, 0) > 0) {
        process->wait_status = procfs_wait_status(pid, process->pidfd);
        return process->ended = true;
    }
    if (procfs_still_shares(pid, process->inode, &process->descriptor))
        return false;
    /* A process gives up its memory some time before it has an exit status. */
    return process->ended = process->pidfd < 0 || !procfs_is_exiting(pid);
}

bool discovery_await_cycle(Process *process, uint64_t timeout_ns) {
    uint64_t ticket = process_request_cycle(process), began = now_monotonic_ns();
    while (!process_cycle_served(process, ticket) && !discovery_has_ended(process)) {
        Totals totals;
        process_totals(process, &totals);
        uint64_t usual = totals.phase == PHASE_IDLE ? 5 * SECOND : 2 * MINUTE;
        if (now_monotonic_ns() - began >= (timeout_ns == DISCOVERY_USUAL_WAIT ? usual : timeout_ns))
            break;
        usleep(POLL_MICROSECONDS);
    }
    return process_cycle_served(process, ticket);
}

void discovery_check(Discovery *discovery) {
    for (size_t i = 0; i < discovery->count; i++)
        discovery_has_ended(discovery->processes[i]);
}

static Process *add(Discovery *discovery, Process *process) {
    if (!process) {
        discovery->refused += errno == EPROTONOSUPPORT;
        return NULL;
    }
    const Identity *identity = &process->identity;
    size_t of_user = 0;
    bool known = false;
    for (size_t i = 0; i < discovery->count && !known; i++) {
        const Identity *other = &discovery->processes[i]->identity;
        of_user += other->uid == identity->uid;
        known = other->uid == identity->uid && other->instance == identity->instance;
    }
    if (known || of_user >= DISCOVERY_USER_LIMIT) {
        discovery->refused += !known;
        process_close(process);
        return NULL;
    }
    discovery->processes = reserve(discovery->processes, &discovery->capacity, discovery->count + 1,
                                   sizeof(Process *));
    return discovery->processes[discovery->count++] = process;
}

Process *discovery_adopt(Discovery *discovery, int memfd, pid_t pid) {
    raise_descriptor_limit();
    Process *process = add(discovery, process_map(memfd, pid));
    ProcStatus status;
    if (process) {
        process->pidfd = pidfd_open(pid, 0);
        if (procfs_status(pid, &status))
            process->identity.parent_pid = status.parent_pid;
        else if (process->pidfd < 0)
            process->ended = true;
    }
    return process;
}

Process *discovery_look_at(Discovery *discovery, pid_t pid) {
    return add(discovery, find_instance(pid, true));
}

static int compare_strangers(const void *left, const void *right) {
    return ((const Stranger *)left)->pid - ((const Stranger *)right)->pid;
}

static Stranger *find_stranger(const Discovery *discovery, pid_t pid) {
    Stranger key = {.pid = pid};
    return !discovery->strangers ? NULL
                                 : bsearch(&key, discovery->strangers, discovery->stranger_count,
                                           sizeof key, compare_strangers);
}

/* /proc lists pids in rising order. */
static void list_strangers(Discovery *discovery) {
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    Stranger *list = NULL;
    size_t count = 0, capacity = 0;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0)
            continue;
        const Stranger *old = find_stranger(discovery, pid);
        list = reserve(list, &capacity, count + 1, sizeof *list);
        if (old && old->inode == entry->d_ino)
            list[count] = *old;
        else
            list[count] = (Stranger){pid, entry->d_ino, .is_kernel = procfs_is_kernel_thread(pid)};
        /* A process that was known has called exec, and is as good as new. */
        if (list[count].is_known)
            list[count].scans = 0;
        list[count++].is_known = false;
    }
    closedir(proc);
    free(discovery->strangers);
    discovery->strangers = list;
    discovery->stranger_count = count;
}

void discovery_scan(Discovery *discovery) {
    raise_descriptor_limit();
    discovery_check(discovery);
    list_strangers(discovery);
    for (size_t i = 0; i < discovery->count; i++) {
        Stranger *stranger = find_stranger(discovery, discovery->processes[i]->identity.pid);
        if (stranger && !discovery->processes[i]->ended)
            stranger->is_known = true;
    }
    discovery->refused = 0;
    unsigned searches = 0;
    for (size_t i = 0; i < discovery->stranger_count; i++) {
        Stranger *stranger = &discovery->strangers[i];
        if (stranger->is_kernel || stranger->is_known)
            continue;
        bool search = stranger->scans < NEW_SCANS;
        stranger->scans += search;
        if (!search && searches < SEARCHES_PER_SCAN && stranger->pid > discovery->search_from) {
            search = true;
            searches++;
            discovery->search_from = stranger->pid;
        }
        stranger->is_known = add(discovery, find_instance(stranger->pid, search)) != NULL;
    }
    if (searches < SEARCHES_PER_SCAN)
        discovery->search_from = 0;
}

void discovery_remove(Discovery *discovery, size_t index) {
    process_close(discovery->processes[index]);
    discovery->count--;
    memmove(&discovery->processes[index], &discovery->processes[index + 1],
            (discovery->count - index) * sizeof(Process *));
}

void discovery_close(Discovery *discovery) {
    while (discovery->count)
        discovery_remove(discovery, discovery->count - 1);
    free(discovery->processes);
    free(discovery->strangers);
    *discovery = (Discovery){0};
}
