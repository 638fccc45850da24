/* Copies and validates what one process shares. tests/fuzz/reader.c feeds it arbitrary memory. */
#include "agent/process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "agent/common/error.h"
#include "agent/common/text.h"
#include "agent/common/units.h"
#include "schema/ring.h"

#define WATCH_AHEAD_NS (4 * SECOND)
/* How long a writer may take over one record before the records behind it stop waiting. */
#define STALL_LIMIT_NS (500 * MILLISECOND)
/* How far a process's idea of Unix time may run ahead of ours, since clocks get stepped. */
#define CLOCK_SLACK_NS DAY

static uint64_t load(const _Atomic uint64_t *value) {
    return u64_min(atomic_load_explicit(value, memory_order_relaxed), INT64_MAX);
}

/* Keeps the compiler from replacing a use of the copy with a second read of the original. */
static void copy_once(void *to, const void *from, size_t bytes) {
    memcpy(to, from, bytes);
    __asm__ volatile("" : : "r"(to) : "memory");
}

/* A file that could shrink, or that huge pages back, could fault under the reader. Seals are asked
 * for first because no filesystem can make that call block. */
static bool is_safe_to_map(int memfd, struct stat *status) {
    int seals = fcntl(memfd, F_GET_SEALS);
    struct statfs filesystem;
    return seals >= 0 && (seals & F_SEAL_SHRINK) && fstatfs(memfd, &filesystem) == 0 &&
           filesystem.f_type == TMPFS_MAGIC && fstat(memfd, status) == 0;
}

/* Returns 0 or an errno. */
static int read_identity(const Shared *shared, Identity *identity) {
    if (atomic_load_explicit(&shared->magic, memory_order_acquire) != SHM_MAGIC)
        return EINVAL;
    if (shared->version != SHM_VERSION)
        return EPROTONOSUPPORT;
    uint64_t boot_ns;
    copy_once(&identity->instance, &shared->instance, sizeof(uint64_t));
    copy_once(&identity->parent_instance, &shared->parent_instance, sizeof(uint64_t));
    copy_once(&identity->namespace_pid, &shared->pid, sizeof(uint32_t));
    copy_once(&identity->started_ns, &shared->started_unix_ns, sizeof(uint64_t));
    copy_once(&boot_ns, &shared->started_ns, sizeof(uint64_t));
    copy_once(identity->command, shared->command, SHM_COMMAND_BYTES - 1);
    text_make_safe(identity->command);
    identity->parent_instance &= INT64_MAX;
    identity->started_ns = u64_min(identity->started_ns, now_unix_ns() + CLOCK_SLACK_NS);
    identity->clock_offset_ns = identity->started_ns - boot_ns;
    return identity->instance == 0 || identity->instance > INT64_MAX ? EINVAL : 0;
}

Process *process_map(int memfd, pid_t pid) {
    struct stat status;
    errno = EINVAL;
    if (!is_safe_to_map(memfd, &status))
        return NULL;
    if (status.st_size != sizeof(Shared)) {
        errno = status.st_size ? EPROTONOSUPPORT : EINVAL;
        return NULL;
    }
    Shared *shared = mmap(NULL, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
    if (shared == MAP_FAILED)
        return NULL;
    Process *process = checked(malloc(sizeof *process));
    *process = (Process){.identity = {.pid = pid, .uid = status.st_uid, .gid = status.st_gid},
                         .wait_status = STATUS_UNKNOWN,
                         .shared = shared,
                         .inode = status.st_ino,
                         .pidfd = -1,
                         .descriptor = SHM_USUAL_FD};
    int problem = read_identity(shared, &process->identity);
    if (problem) {
        process_close(process);
        errno = problem;
        return NULL;
    }
    process_release_pages(process);
    return process;
}

void process_close(Process *process) {
    if (!process)
        return;
    munmap(process->shared, sizeof(Shared));
    if (process->pidfd >= 0)
        close(process->pidfd);
    free(process);
}

void process_release_pages(const Process *process) {
    size_t page = (size_t)getpagesize();
    size_t header = (offsetof(Shared, ring) + page - 1) / page * page;
    madvise((char *)process->shared + header, sizeof(Shared) - header, MADV_DONTNEED);
}

void process_totals(const Process *process, Totals *totals) {
    const Shared *shared = process->shared;
#define LOAD_COUNTER(name, unit, meaning) totals->name = load(&shared->counters.name);
#define LOAD_GAUGE(name, unit, meaning) totals->name = load(&shared->gauges.name);
    SHM_COUNTERS(LOAD_COUNTER)
    SHM_GAUGES(LOAD_GAUGE)
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        totals->pause_histogram[i] = load(&shared->pause_histogram[i]);
}

uint64_t process_head(const Process *process) {
    return load(&process->shared->ring_head);
}

bool record_accept(const Identity *identity, Record *record, uint64_t unix_now_ns) {
    record->time_ns += identity->clock_offset_ns;
    if (record->type >= EVENT_TYPES || record->sequence == 0 || record->sequence > INT64_MAX ||
        record->time_ns < identity->started_ns || record->time_ns > unix_now_ns + CLOCK_SLACK_NS)
        return false;
    size_t used = catalog_events[record->type].field_count;
    for (size_t i = 0; i < EVENT_MAX_FIELDS; i++)
        record->fields[i] = i < used ? u64_min(record->fields[i], INT64_MAX) : 0;
    return true;
}

static bool should_wait_for_writer(Process *process) {
    if (process->ended)
        return false;
    uint64_t now = now_monotonic_ns();
    if (!process->stalled_since_ns)
        process->stalled_since_ns = now;
    return now - process->stalled_since_ns < STALL_LIMIT_NS;
}

size_t process_read(Process *process, Record *records, size_t most) {
    uint64_t head = process_head(process);
    if (head <= process->cursor)
        return 0;
    if (head - process->cursor > SHM_RING_RECORDS) {
        process->dropped += head - SHM_RING_RECORDS - process->cursor;
        process->cursor = head - SHM_RING_RECORDS;
    }
    uint64_t now = now_unix_ns();
    size_t count = 0;
    while (process->cursor < head && count < most) {
        RingResult result = ring_read(process->shared, process->cursor + 1, &records[count]);
        if (result == RING_PENDING && should_wait_for_writer(process))
            break;
        process->stalled_since_ns = 0;
        process->cursor++;
        if (result == RING_WHOLE && record_accept(&process->identity, &records[count], now))
            count++;
        else
            process->dropped++;
    }
    process_release_pages(process);
    return count;
}

size_t process_site_count(const Process *process) {
    return u64_min(atomic_load_explicit(&process->shared->site_count, memory_order_acquire),
                   SHM_SITES);
}

void process_site(const Process *process, size_t index, Site *site) {
    const Site *from = &process->shared->sites[index % SHM_SITES];
    *site = (Site){.allocated_bytes = load(&from->allocated_bytes),
                   .live_bytes = load(&from->live_bytes),
                   .lost_bytes = load(&from->lost_bytes),
                   .lost_objects = load(&from->lost_objects),
                   .reclaimed_bytes = load(&from->reclaimed_bytes),
                   .published_bytes = load(&from->published_bytes),
                   .collected = from->collected != 0};
    copy_once(&site->depth, &from->depth, sizeof site->depth);
    site->depth = u64_min(site->depth, SHM_SITE_FRAMES);
    copy_once(site->frames, from->frames, sizeof site->frames);
}

size_t process_module_count(const Process *process) {
    return u64_min(atomic_load_explicit(&process->shared->module_count, memory_order_acquire),
                   SHM_MODULES);
}

void process_modules(const Process *process, Module *modules, size_t count) {
    copy_once(modules, process->shared->modules, count * sizeof *modules);
    for (Module *module = modules; module < modules + count; module++) {
        module->path[SHM_PATH_BYTES - 1] = '\0';
        module->build_id_bytes = (uint16_t)u64_min(module->build_id_bytes, SHM_BUILD_ID_BYTES);
    }
}

void process_mark_watched(Process *process) {
    atomic_store_explicit(&process->shared->control.watched_until_ns,
                          now_monotonic_ns() + WATCH_AHEAD_NS, memory_order_relaxed);
}

uint64_t process_request_cycle(Process *process) {
    Control *control = &process->shared->control;
    uint64_t ticket = atomic_fetch_add(&control->collect_requests, 1) + 1;
    atomic_fetch_add(&control->doorbell, 1);
    syscall(SYS_futex, &control->doorbell, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
    return ticket;
}

bool process_cycle_served(const Process *process, uint64_t ticket) {
    return atomic_load(&process->shared->collect_served) >= ticket;
}

uint64_t totals_pause_percentile(const Totals *totals, double share) {
    double count = 0, seen = 0;
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        count += (double)totals->pause_histogram[i];
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS - 1; i++) {
        seen += (double)totals->pause_histogram[i];
        if (seen > 0 && seen >= share * count)
            return u64_min(histogram_limit_ns(i), totals->longest_pause_ns);
    }
    return totals->longest_pause_ns;
}

void totals_add(Totals *sum, const Totals *totals) {
    for (size_t i = 0; i < TOTAL_COUNT; i++)
        if (i < COUNTER_COUNT || catalog_totals[i].unit == UNIT_BYTES)
            sum->values[i] = u64_min(sum->values[i] + totals->values[i], INT64_MAX);
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        sum->pause_histogram[i] =
            u64_min(sum->pause_histogram[i] + totals->pause_histogram[i], INT64_MAX);
    u64_raise(&sum->longest_pause_ns, totals->longest_pause_ns);
}
