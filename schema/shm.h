/* The shared memory that each process writes and the tools read.
 *
 * It is a memfd named SHM_NAME, exactly sizeof(Shared) long, sealed against shrinking and
 * growing. A fork child and each exec make a new one: a new *instance*. The process keeps the
 * descriptor open, so a tool with the right to /proc/PID/fd can map it at any time. It is normally
 * descriptor SHM_USUAL_FD; under a lower RLIMIT_NOFILE, or when the program wants that number,
 * it is another.
 *
 * If SHM_SOCKET_VARIABLE is set, its value is a colon-separated list of abstract SOCK_SEQPACKET
 * socket names. A new instance connects to each without blocking, checks that the listener is
 * root or its own user, sends one byte with the memfd, and hangs up. So a recorder gets even a
 * process that lives for a millisecond.
 *
 * The process can write anything here, so readers copy first and validate after. Tools write only
 * to Control. */
#ifndef ISOGC_SCHEMA_SHM_H
#define ISOGC_SCHEMA_SHM_H

#include <stdatomic.h>
#include <stdint.h>

#include "schema/events.h"

#define SHM_NAME "isogc"
#define SHM_SOCKET_VARIABLE "ISOGC_RECORDER"
#define SHM_MAGIC UINT64_C(0x6d687363676f7369) /* "isogcshm" */

enum {
    SHM_VERSION = 1,
    SHM_USUAL_FD = 1023,
    SHM_COMMAND_BYTES = 1024,
    SHM_RING_RECORDS = 4096,
    SHM_SITES = 2048,
    SHM_SITE_FRAMES = 24,
    SHM_MODULES = 256,
    SHM_PATH_BYTES = 464,
    SHM_BUILD_ID_BYTES = 20,
};

// clang-format off

/* T(name, UNIT, "meaning"). Counters only grow, and are exact however many records were lost. */
#define SHM_COUNTERS(T) \
    T(global_cycles,     COUNT, "global cycles ended") \
    T(private_cycles,    COUNT, "private-scope cycles ended") \
    T(request_cycles,    COUNT, "request-scope collections") \
    T(pauses,            COUNT, "pauses, abandoned ones included") \
    T(abandoned_pauses,  COUNT, "pauses abandoned and retried") \
    T(overlong_pauses,   COUNT, "pauses longer than twice the budget in force") \
    T(pause_ns,          NS,    "time paused") \
    T(assist_ns,         NS,    "time that the program's threads gave to the collector outside pauses") \
    T(background_ns,     NS,    "time that the collector's own thread worked") \
    T(dirty_pages,       COUNT, "dirty pages rescanned") \
    T(rescued_objects,   COUNT, "candidates rescued") \
    T(rescued_bytes,     BYTES, "size of the candidates rescued") \
    T(published_objects, COUNT, "objects published") \
    T(published_bytes,   BYTES, "size of the objects published") \
    T(allocated_bytes,   BYTES, "memory handed to threads") \
    T(lost_bytes,        BYTES, "memory found lost") \
    T(reclaimed_bytes,   BYTES, "memory reclaimed") \
    T(moved_bytes,       BYTES, "memory moved by defragmentation")

/* Gauges hold the latest value. */
#define SHM_GAUGES(T) \
    T(phase,            PHASE,     "the current phase") \
    T(scope,            SCOPE,     "the scope of the current or last cycle") \
    T(mode,             MODE,      "the mode in force") \
    T(collector,        COLLECTOR, "the collector in force") \
    T(route,            ROUTE,     "how the collector sees the program's writes") \
    T(stood_down,       NOTICE,    "why the process went over to observing, if it did") \
    T(budget_ns,        NS,        "the pause budget in force") \
    T(longest_pause_ns, NS,        "the longest pause") \
    T(used_bytes,       BYTES,     "in allocated objects") \
    T(live_bytes,       BYTES,     "found reachable by the last global cycle") \
    T(committed_bytes,  BYTES,     "of heap that the kernel backs") \
    T(goal_bytes,       BYTES,     "the pacer's goal") \
    T(kept_bytes,       BYTES,     "lost but kept")

// clang-format on

#define SHM_MEMBER(name, unit, meaning) _Atomic uint64_t name;
typedef struct {
    SHM_COUNTERS(SHM_MEMBER)
} Counters;
typedef struct {
    SHM_GAUGES(SHM_MEMBER)
} Gauges;

/* Pause durations, in eight buckets to each doubling from 1,024 ns. Bucket 0 also takes everything
 * shorter and the last everything longer. */
enum { HISTOGRAM_BUCKETS = 208, HISTOGRAM_FIRST_BIT = 10, HISTOGRAM_STEP_BITS = 3 };

static inline unsigned histogram_bucket(uint64_t ns) {
    if (ns >> HISTOGRAM_FIRST_BIT == 0)
        return 0;
    unsigned top = 63U - (unsigned)__builtin_clzll(ns);
    unsigned step = (unsigned)(ns >> (top - HISTOGRAM_STEP_BITS)) % (1U << HISTOGRAM_STEP_BITS);
    unsigned bucket = ((top - HISTOGRAM_FIRST_BIT) << HISTOGRAM_STEP_BITS) + step;
    return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

/* The least duration that lies beyond the bucket. */
static inline uint64_t histogram_limit_ns(unsigned bucket) {
    uint64_t steps = (1U << HISTOGRAM_STEP_BITS) + bucket % (1U << HISTOGRAM_STEP_BITS) + 1;
    return steps << ((bucket >> HISTOGRAM_STEP_BITS) + HISTOGRAM_FIRST_BIT - HISTOGRAM_STEP_BITS);
}

/* Written by tools, read by the process. */
typedef struct {
    /* A tool keeps this a few seconds ahead of CLOCK_MONOTONIC while it watches. A watched process
     * that allocates runs a cycle every few seconds. */
    _Atomic uint64_t watched_until_ns;
    /* To ask for a cycle, add one here, add one to doorbell and FUTEX_WAKE it (a shared futex).
     * A process with no collector thread notices at one of its next allocations. */
    _Atomic uint64_t collect_requests;
    _Atomic uint32_t doorbell;
} Control;

/* An allocation site: one call stack, with estimates scaled up from its sampled objects. */
typedef struct {
    _Atomic uint64_t allocated_bytes;
    _Atomic uint64_t live_bytes;      /* neither freed nor lost */
    _Atomic uint64_t lost_bytes;      /* reclaimed or kept */
    _Atomic uint64_t lost_objects;    /* the objects behind lost_bytes */
    _Atomic uint64_t reclaimed_bytes; /* the part of lost_bytes that was reclaimed */
    _Atomic uint64_t published_bytes;
    uint64_t collected; /* 1 if the objects come from a collected API, so losing them is no leak */
    uint64_t depth;
    uint64_t frames[SHM_SITE_FRAMES]; /* return addresses; the allocator's caller is first */
} Site;

/* A loaded file that some site's frames lie in. It is listed before the first such site. Where
 * two overlap (dlclose, then dlopen), a site belongs to the last whose first_site is not above
 * the site's index. */
typedef struct {
    uint64_t start, end;
    uint64_t bias; /* an address in memory minus the same address in the ELF file */
    uint16_t first_site;
    uint16_t build_id_bytes;
    uint8_t build_id[SHM_BUILD_ID_BYTES];
    char path[SHM_PATH_BYTES];
} Module;

/* A ring slot is a Record whose sequence doubles as its lock: see ring.h. */
typedef struct {
    _Atomic uint64_t words[sizeof(Record) / sizeof(uint64_t)];
} Slot;

typedef struct {
    /* Constant once magic is stored (release; readers acquire it). */
    _Atomic uint64_t magic;
    uint32_t version;
    uint32_t pid;                    /* in the process's own pid namespace */
    uint64_t instance;               /* random, 63 bits, never 0 */
    uint64_t parent_instance;        /* of the process that forked this one, or 0 */
    uint64_t started_ns;             /* CLOCK_BOOTTIME */
    uint64_t started_unix_ns;        /* CLOCK_REALTIME at the same moment */
    char command[SHM_COMMAND_BYTES]; /* the arguments, joined by spaces, cut to fit */

    Counters counters;
    Gauges gauges;
    _Atomic uint64_t pause_histogram[HISTOGRAM_BUCKETS];
    /* The value of control.collect_requests when the latest finished global cycle began. */
    _Atomic uint64_t collect_served;
    /* Entries below these counts are complete (release; readers acquire). Tables only grow. */
    _Atomic uint32_t site_count, module_count;

    _Alignas(64) Control control;
    _Alignas(64) _Atomic uint64_t ring_head; /* the sequence of the newest record begun */
    _Alignas(128) Slot ring[SHM_RING_RECORDS];
    Site sites[SHM_SITES];
    Module modules[SHM_MODULES];
} Shared;

#endif
