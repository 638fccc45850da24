/* The reader of one process's shared memory. The process can write anything there at any moment,
 * so every function copies first and validates the copy. What comes out is safe to use: numbers
 * fit an int64_t, types and counts are in range, and strings end. Words may lie past their list;
 * name them with catalog_word. */
#ifndef ISOGC_AGENT_PROCESS_H
#define ISOGC_AGENT_PROCESS_H

#include <sys/types.h>

#include "agent/common/numbers.h"
#include "schema/catalog.h"

/* Constant for an instance. */
typedef struct {
    uint64_t instance, parent_instance;
    pid_t pid, parent_pid; /* in the tool's pid namespace; parent_pid is 0 if unknown */
    uint32_t namespace_pid;
    uid_t uid; /* from the kernel, not from the process */
    gid_t gid;
    uint64_t started_ns;             /* Unix time */
    uint64_t clock_offset_ns;        /* Unix time minus the process's CLOCK_BOOTTIME, modulo 2^64 */
    char command[SHM_COMMAND_BYTES]; /* safe text */
} Identity;

#define TOTALS_MEMBER(name, unit, meaning) uint64_t name;
typedef struct {
    union {
        struct {
            SHM_COUNTERS(TOTALS_MEMBER) SHM_GAUGES(TOTALS_MEMBER)
        };
        uint64_t values[TOTAL_COUNT]; /* in the order of catalog_totals */
    };
    uint64_t pause_histogram[HISTOGRAM_BUCKETS];
} Totals;

enum { STATUS_UNKNOWN = -1 };

typedef struct {
    Identity identity;
    bool ended;       /* it exited or called exec; its memory can still be read */
    int wait_status;  /* as from waitpid, or STATUS_UNKNOWN */
    uint64_t cursor;  /* the sequence of the last record read or given up */
    uint64_t dropped; /* records up to the cursor that were overwritten, unfinished or invalid */
    void *user;       /* for the tool */

    /* Private to process.c and discovery.c. */
    Shared *shared;
    uint64_t stalled_since_ns;
    ino_t inode;
    int pidfd, descriptor;
} Process;

/* Maps a memfd that belongs to `pid`; the caller keeps the descriptor. NULL, with errno set, if it
 * is not a whole instance: EPROTONOSUPPORT for another version of the library. */
Process *process_map(int memfd, pid_t pid);
void process_close(Process *process);

void process_totals(const Process *process, Totals *totals);

/* Copies up to `most` new records, oldest first, and returns how many. Their time_ns is Unix time.
 * The first call starts at the oldest record that the ring still holds. */
size_t process_read(Process *process, Record *records, size_t most);

/* The validation that process_read applies, for records that came another way. */
bool record_accept(const Identity *identity, Record *record, uint64_t unix_now_ns);

/* The sequence of the newest record begun. */
uint64_t process_head(const Process *process);

size_t process_site_count(const Process *process);
void process_site(const Process *process, size_t index, Site *site);
size_t process_module_count(const Process *process);

/* Copies the first `count` modules, which is at most process_module_count. */
void process_modules(const Process *process, Module *modules, size_t count);

/* Unmaps the pages touched by reading sites and modules, so that the tool stays small. */
void process_release_pages(const Process *process);

/* Call about once a second while watching: the process then runs a cycle every few seconds. */
void process_mark_watched(Process *process);

/* Asks for a global cycle. The ticket is served when one that began afterwards has ended. */
uint64_t process_request_cycle(Process *process);
bool process_cycle_served(const Process *process, uint64_t ticket);

static inline uint64_t totals_cycles(const Totals *totals) {
    return totals->global_cycles + totals->private_cycles + totals->request_cycles;
}

/* The pause that this share (0 to 1) of the pauses do not exceed, at most 12.5% too high. */
uint64_t totals_pause_percentile(const Totals *totals, double share);

/* Adds counters, histogram and sizes, and keeps the longest pause. Other gauges are left alone. */
void totals_add(Totals *sum, const Totals *totals);

#endif
