/* Loads the BPF programs and keeps their probes attached.
 *
 * A probe belongs to a file, and the kernel plants it in every process that maps the file. Two
 * rules keep that safe. The file must be one that only root or the agent's user can change, since
 * libbpf parses it with the agent's rights. And the agent holds a lease on it, so that whoever
 * overwrites it in place waits until the probes are gone; else they would land in the new code. */
#include "agent/kernel.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/common/units.h"
#include "isogc.skel.h"
#include "schema/catalog.h"

enum {
    COPIES = 32,
    PLAIN_FILES = 1024,     /* remembered as having no probes */
    MAPPINGS_READ = 20000,  /* of one process */
    DRAIN_LIMIT = 1 << 16,  /* messages in one call, so that a flood cannot hold the agent */
    EVENT_BUFFER = 8 << 20, /* 45,000 messages */
    CAUSE_BUFFER = 1 << 20,
};

typedef struct {
    uint64_t device, inode, changed_ns;
} FileId;

struct Copy {
    FileId id;
    int file;
    unsigned users;
    uint64_t attached_ns; /* 0 in a free slot */
    struct bpf_link *links[EVENT_TYPES];
};

struct Kernel {
    struct isogc_bpf *programs;
    struct ring_buffer *messages;
    bool all_events, said_unattached;
    Copy copies[COPIES];
    FileId plain_files[PLAIN_FILES]; /* by inode, each displacing the last */

    MessageHandler *handler;
    void *context;
    size_t drained;
};

static int deliver(void *context, void *data, size_t size) {
    Kernel *kernel = context;
    if (size >= sizeof(Message))
        kernel->handler(kernel->context, data);
    return ++kernel->drained < DRAIN_LIMIT ? 0 : -EAGAIN;
}

static bool load(Kernel *kernel) {
    struct stat namespace;
    struct isogc_bpf *programs = kernel->programs = isogc_bpf__open();
    if (!programs || stat("/proc/self/ns/pid", &namespace) != 0)
        return false;
    programs->rodata->all_events = kernel->all_events;
    programs->rodata->agent_namespace = (uint32_t) namespace.st_ino;
    bpf_map__set_max_entries(programs->maps.messages,
                             kernel->all_events ? EVENT_BUFFER : CAUSE_BUFFER);
    if (isogc_bpf__load(programs) != 0 || isogc_bpf__attach(programs) != 0)
        return false;
    kernel->messages =
        ring_buffer__new(bpf_map__fd(programs->maps.messages), deliver, kernel, NULL);
    return kernel->messages;
}

Kernel *kernel_open(bool all_events, Error *error) {
    Kernel *kernel = checked(calloc(1, sizeof *kernel));
    kernel->all_events = all_events;
    if (!getenv("ISOGC_BPF_DEBUG"))
        libbpf_set_print(NULL);
    if (load(kernel))
        return kernel;
    if (errno == EPERM)
        error_set(error, "not permitted; it needs root");
    else if (access("/sys/kernel/btf/vmlinux", R_OK) != 0)
        error_set(error, "the kernel has no BTF (CONFIG_DEBUG_INFO_BTF)");
    else
        error_set(error, "the programs did not load; ISOGC_BPF_DEBUG=1 shows why");
    kernel_close(kernel);
    return NULL;
}

static void detach(Copy *copy) {
    for (size_t type = 0; type < EVENT_TYPES; type++) {
        bpf_link__destroy(copy->links[type]);
        copy->links[type] = NULL;
    }
    close(copy->file);
    copy->attached_ns = 0;
}

void kernel_close(Kernel *kernel) {
    for (Copy *copy = kernel->copies; copy < kernel->copies + COPIES; copy++)
        if (copy->attached_ns)
            detach(copy);
    ring_buffer__free(kernel->messages);
    isogc_bpf__destroy(kernel->programs);
    free(kernel);
}

/* A free slot, or else one whose file nobody uses. */
static Copy *spare_slot(Kernel *kernel) {
    Copy *spare = NULL;
    for (Copy *copy = kernel->copies; copy < kernel->copies + COPIES; copy++)
        if (copy->users == 0 && (!spare || copy->attached_ns < spare->attached_ns))
            spare = copy;
    return spare;
}

/* Returns 0 or an errno: ENOENT if the file has no probes. */
static int attach_links(Kernel *kernel, Copy *copy) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", copy->file);
    /* A lease is broken with a signal; this one is ignored by default. */
    if (fcntl(copy->file, F_SETSIG, SIGURG) != 0 || fcntl(copy->file, F_SETLEASE, F_RDLCK) != 0)
        return errno;
    size_t attached = 0;
    for (size_t type = 0; type < EVENT_TYPES; type++) {
        if (!kernel->all_events && type != EVENT_PHASE && type != EVENT_PAUSE)
            continue;
        copy->links[type] = bpf_program__attach_usdt(kernel->programs->progs.on_event, -1, path,
                                                     "isogc", catalog_events[type].name, NULL);
        /* An older library lacks the later probes, but none lacks the first. */
        if (!copy->links[type] && (errno != ENOENT || attached == 0))
            return errno;
        attached++;
    }
    return 0;
}

static Copy *attach_new(Kernel *kernel, int handle, FileId id) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    Copy *slot = spare_slot(kernel);
    if (!slot)
        return NULL;
    Copy copy = {.id = id, .file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    int problem = copy.file < 0 ? errno : attach_links(kernel, &copy);
    if (problem) {
        if (problem != EAGAIN)
            kernel->plain_files[id.inode % PLAIN_FILES] = id;
        detach(&copy);
        return NULL;
    }
    if (slot->attached_ns)
        detach(slot);
    *slot = copy;
    slot->attached_ns = now_unix_ns();
    return slot;
}

static Copy *find_or_attach(Kernel *kernel, int handle) {
    struct statx file;
    if (statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &file) != 0 ||
        !S_ISREG(file.stx_mode) || (file.stx_uid != 0 && file.stx_uid != geteuid()) ||
        (file.stx_mode & S_IWOTH) || ((file.stx_mode & S_IWGRP) && file.stx_gid != 0))
        return NULL;
    FileId id = {(uint64_t)file.stx_dev_major << 32 | file.stx_dev_minor, file.stx_ino,
                 (uint64_t)file.stx_ctime.tv_sec * SECOND + file.stx_ctime.tv_nsec};
    for (Copy *copy = kernel->copies; copy < kernel->copies + COPIES; copy++)
        if (copy->attached_ns && copy->id.device == id.device && copy->id.inode == id.inode)
            return copy;
    if (memcmp(&kernel->plain_files[id.inode % PLAIN_FILES], &id, sizeof id) == 0)
        return NULL;
    return attach_new(kernel, handle, id);
}

static Copy *use_file(Kernel *kernel, const char *path) {
    int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return NULL;
    Copy *copy = find_or_attach(kernel, handle);
    close(handle);
    if (copy)
        copy->users++;
    return copy;
}

bool kernel_attach_path(Kernel *kernel, const char *path) {
    return use_file(kernel, path) != NULL;
}

/* map_files leads to the very file, even if it is deleted or in another mount namespace. */
Copy *kernel_attach_process(Kernel *kernel, pid_t pid) {
    char path[96], line[PATH_MAX + 128];
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return NULL;
    Copy *copy = NULL;
    int lines = 0;
    for (; !copy && lines < MAPPINGS_READ && fgets(line, sizeof line, maps); lines++) {
        char *rest;
        unsigned long start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);
        if (strncmp(rest, " r-xp", 5) != 0 || !strchr(rest, '/'))
            continue;
        snprintf(path, sizeof path, "/proc/%d/map_files/%lx-%lx", pid, start, end);
        copy = use_file(kernel, path);
    }
    bool still_there = fseek(maps, 0, SEEK_SET) == 0 && fgets(line, sizeof line, maps);
    fclose(maps);
    if (!copy && still_there && !kernel->said_unattached) {
        complain("no probes for process %d, whose libisogc must be a file that only root can "
                 "change; such processes are recorded through shared memory alone",
                 pid);
        kernel->said_unattached = true;
    }
    return copy;
}

void copy_release(Copy *copy) {
    copy->users--;
}

uint64_t copy_attached_ns(const Copy *copy) {
    return copy->attached_ns;
}

bool kernel_detach_stale(Kernel *kernel) {
    bool any = false;
    for (Copy *copy = kernel->copies; copy < kernel->copies + COPIES; copy++) {
        if (copy->attached_ns && fcntl(copy->file, F_GETLEASE) != F_RDLCK) {
            detach(copy);
            any = true;
        }
    }
    return any;
}

int kernel_descriptor(const Kernel *kernel) {
    return ring_buffer__epoll_fd(kernel->messages);
}

size_t kernel_drain(Kernel *kernel, MessageHandler *handler, void *context) {
    kernel->handler = handler;
    kernel->context = context;
    kernel->drained = 0;
    ring_buffer__consume(kernel->messages);
    return kernel->drained;
}

uint64_t kernel_losses(const Kernel *kernel) {
    return __atomic_load_n(&kernel->programs->bss->losses, __ATOMIC_RELAXED);
}
