/* Synthetic events through the real protocol. */
#include "tests/producer/producer.h"

#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define _SDT_HAS_SEMAPHORES 1
#define STAP_SDT_ARG_CONSTRAINT nr
#include <sys/sdt.h>

#include "agent/common/units.h"
#include "schema/ring.h"

#define SEMAPHORE(name, constant, view, meaning)                                                   \
    volatile unsigned short isogc_##name##_semaphore __attribute__((section(".probes")));
EVENTS(SEMAPHORE)

static __thread uint32_t thread_id;

Producer producer_open(const char *command, int descriptor, uint64_t parent_instance) {
    int memfd = memfd_create(SHM_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (ftruncate(memfd, sizeof(Shared)) != 0 ||
        fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        abort();
    Shared *shared = mmap(NULL, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
    uint64_t instance;
    if (shared == MAP_FAILED || getrandom(&instance, sizeof instance, 0) != sizeof instance)
        abort();
    thread_id = 0;
    shared->version = SHM_VERSION;
    shared->pid = (uint32_t)getpid();
    shared->instance = instance >> 1 | 1;
    shared->parent_instance = parent_instance;
    shared->started_ns = now_monotonic_ns();
    shared->started_unix_ns = now_unix_ns();
    snprintf(shared->command, sizeof shared->command, "%s", command);
    shared->gauges.collector = COLLECTOR_BDR;
    shared->gauges.route = ROUTE_TRACKING;
    shared->gauges.budget_ns = 500000;
    shared->magic = SHM_MAGIC;
    if (descriptor >= 0 && dup3(memfd, descriptor, O_CLOEXEC) == descriptor) {
        close(memfd);
        memfd = descriptor;
    }
    return (Producer){shared, memfd, 1};
}

void producer_close(Producer *producer) {
    munmap(producer->shared, sizeof(Shared));
    close(producer->memfd);
}

static void send_memfd(int memfd, const char *name, size_t length) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + 1, name, length);
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &memfd, sizeof memfd);
    struct iovec byte = {"", 1};
    struct msghdr message = {.msg_iov = &byte,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    int peer = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    if (connect(peer, (struct sockaddr *)&address,
                offsetof(struct sockaddr_un, sun_path) + 1 + length) == 0)
        sendmsg(peer, &message, MSG_NOSIGNAL);
    close(peer);
}

void producer_announce(const Producer *producer) {
    for (const char *names = getenv(SHM_SOCKET_VARIABLE); names && *names;) {
        size_t length = strcspn(names, ":");
        if (length < 100)
            send_memfd(producer->memfd, names, length);
        names += length + (names[length] == ':');
    }
}

void producer_emit(Producer *producer, EventType type, const void *event, unsigned bytes) {
    if (!thread_id)
        thread_id = (uint32_t)gettid();
    Record record = {.time_ns = now_monotonic_ns(), .type = type, .tid = thread_id};
    memcpy(record.fields, event, bytes);
    ring_write(producer->shared, &record);
    const uint64_t *f = record.fields;
#define FIRE(name, constant, view, meaning)                                                        \
    if (type == EVENT_##constant && isogc_##name##_semaphore)                                      \
        STAP_PROBE8(isogc, name, f[0], f[1], f[2], f[3], f[4], f[5], &record,                      \
                    producer->shared->instance);
    EVENTS(FIRE)
}

static uint64_t below(Producer *producer, uint64_t limit) {
    producer->random = producer->random * 6364136223846793005U + 1442695040888963407U;
    return (producer->random >> 33) % limit;
}

static void enter(Producer *producer, uint64_t cycle, uint64_t phase) {
    producer->shared->gauges.phase = phase;
    EMIT(producer, phase, PHASE, cycle, phase, SCOPE_GLOBAL);
}

static void pause_once(Producer *producer, uint64_t cycle, uint64_t pages) {
    Shared *shared = producer->shared;
    uint64_t ns = 40000 + below(producer, 300000) + (below(producer, 50) ? 0 : 900000);
    enter(producer, cycle, PHASE_PAUSE);
    EMIT(producer, pause, PAUSE, .cycle = cycle, .duration_ns = ns, .budget_ns = 500000,
         .dirty_pages = pages, .stop_ns = ns / 8, .scan_ns = ns / 4, .roots_ns = ns / 8,
         .mark_ns = ns / 2, .threads = 2, .last_thread = thread_id);
    shared->counters.pauses++;
    shared->counters.overlong_pauses += ns > 1000000;
    shared->counters.pause_ns += ns;
    shared->pause_histogram[histogram_bucket(ns)]++;
    if (ns > shared->gauges.longest_pause_ns)
        shared->gauges.longest_pause_ns = ns;
}

void producer_cycle(Producer *producer, uint64_t lost) {
    Shared *shared = producer->shared;
    Counters *counters = &shared->counters;
    uint64_t cycle = counters->global_cycles + 1, requests = shared->control.collect_requests;
    uint64_t live = (48 + below(producer, 16)) * MEBIBYTE, pages = 1 + below(producer, 400);
    uint64_t objects = 1 + below(producer, 100), began = now_monotonic_ns();
    enter(producer, cycle, PHASE_MARK);
    EMIT(producer, assist, ASSIST, cycle, 90000, 1000000, 50000, 3, ASSIST_ALLOCATION);
    enter(producer, cycle, PHASE_RESCUE);
    EMIT(producer, dirty, DIRTY, cycle, pages, 512, 1, pages / 8, STAGE_FIRST);
    EMIT(producer, rescue, RESCUE, cycle, objects, objects * 64, STAGE_FIRST, 1, lost);
    pause_once(producer, cycle, pages / 4);
    enter(producer, cycle, PHASE_DELETE);
    EMIT(producer, delete, DELETE, cycle, lost / 64, lost, 4, 200000);
    EMIT(producer, publish, PUBLISH, cycle, objects, objects * 32, below(producer, PUBLISH_WORDS),
         thread_id);
    EMIT(producer, thread, THREAD, thread_id, 12, 3, 40);
    counters->assist_ns += 90000;
    counters->dirty_pages += pages;
    counters->rescued_objects += objects;
    counters->rescued_bytes += objects * 64;
    counters->published_objects += objects;
    counters->published_bytes += objects * 32;
    counters->allocated_bytes += 8 * MEBIBYTE + lost;
    counters->lost_bytes += lost;
    counters->reclaimed_bytes += lost;
    counters->global_cycles++;
    shared->gauges.live_bytes = live;
    shared->gauges.used_bytes = live + 4 * MEBIBYTE;
    shared->gauges.committed_bytes = shared->gauges.goal_bytes = 2 * live;
    EMIT(producer, heap, HEAP, live + 4 * MEBIBYTE, live, 2 * live, 2 * live,
         counters->allocated_bytes, counters->lost_bytes, counters->reclaimed_bytes, 0, 12, 3, 40);
    EMIT(producer, cycle, CYCLE, cycle, SCOPE_GLOBAL, now_monotonic_ns() - began, lost, lost, live,
         lost + objects * 64, lost / 64, TRIGGER_GROWTH, COLLECTOR_BDR, 1, 1, 1);
    enter(producer, cycle, PHASE_IDLE);
    shared->collect_served = requests;
}

static int add_module(struct dl_phdr_info *info, size_t size, void *data) {
    Shared *shared = data;
    Module *module = &shared->modules[shared->module_count];
    module->start = module->bias = info->dlpi_addr;
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum;
         header++) {
        const ElfW(Nhdr) *note = (const void *)(info->dlpi_addr + header->p_vaddr);
        if (header->p_type == PT_LOAD)
            module->end = info->dlpi_addr + header->p_vaddr + header->p_memsz;
        if (header->p_type == PT_NOTE && note->n_type == NT_GNU_BUILD_ID) {
            module->build_id_bytes = SHM_BUILD_ID_BYTES;
            memcpy(module->build_id, (const char *)(note + 1) + 4, SHM_BUILD_ID_BYTES);
        }
    }
    if (*info->dlpi_name)
        snprintf(module->path, sizeof module->path, "%s", info->dlpi_name);
    else if (readlink("/proc/self/exe", module->path, sizeof module->path - 1) < 0)
        abort();
    shared->module_count++;
    return 0;
}

Site *producer_site(Producer *producer) {
    Shared *shared = producer->shared;
    if (shared->module_count == 0)
        dl_iterate_phdr(add_module, shared);
    void *frames[SHM_SITE_FRAMES];
    int depth = backtrace(frames, SHM_SITE_FRAMES);
    Site *site = &shared->sites[shared->site_count];
    for (int i = 1; i < depth; i++)
        site->frames[site->depth++] = (uintptr_t)frames[i];
    shared->site_count++;
    return site;
}
