/* The event table. Each event is defined here once; the ring record, the USDT probe, the SQL
 * table and view, and the export columns are all expanded from it.
 *
 * Every field is a uint64_t. Its unit is COUNT, NS, BYTES, or the name of a word list below.
 * Histories store the numbers, so events, fields and words are only ever appended. */
#ifndef ISOGC_SCHEMA_EVENTS_H
#define ISOGC_SCHEMA_EVENTS_H

#include <stdint.h>

// clang-format off

/* Word lists: W(PREFIX, CONSTANT, "word", "meaning"). */

#define WORDS_PHASE(W, P) \
    W(P, IDLE,   "idle",   "no cycle is running") \
    W(P, MARK,   "mark",   "marking beside the program") \
    W(P, RESCUE, "rescue", "rescanning dirty pages beside the program") \
    W(P, PAUSE,  "pause",  "the program is stopped") \
    W(P, DELETE, "delete", "deleting the remaining candidates in batches")

#define WORDS_SCOPE(W, P) \
    W(P, GLOBAL,  "global",  "every object") \
    W(P, PRIVATE, "private", "objects that have not been published") \
    W(P, REQUEST, "request", "one thread's objects, inside a request scope")

#define WORDS_MODE(W, P) \
    W(P, COLLECT, "collect", "lost memory is reclaimed") \
    W(P, OBSERVE, "observe", "lost memory is only reported") \
    W(P, GUARD,   "guard",   "freed memory is reused only once nothing points to it")

#define WORDS_COLLECTOR(W, P) \
    W(P, STOP,  "stop",  "marks with the program stopped") \
    W(P, BASIC, "basic", "marks concurrently; the final rescue is unbounded") \
    W(P, BD,    "bd",    "bounds the dirty pages") \
    W(P, BDR,   "bdr",   "bounds the dirty pages and retries a final rescue that overruns")

#define WORDS_ROUTE(W, P) \
    W(P, UNKNOWN,  "unknown",  "no cycle has run yet") \
    W(P, TRACKING, "tracking", "the kernel reports dirty pages") \
    W(P, SNAPSHOT, "snapshot", "a hidden child marks a copy-on-write snapshot") \
    W(P, STOP,     "stop",     "marking stops the program")

#define WORDS_TRIGGER(W, P) \
    W(P, GROWTH,   "growth",   "the heap grew to its threshold") \
    W(P, TIMER,    "timer",    "the program allocated and a few seconds passed") \
    W(P, EXPLICIT, "explicit", "the program asked") \
    W(P, OPERATOR, "operator", "a tool asked") \
    W(P, MEMORY,   "memory",   "memory ran short") \
    W(P, STRESS,   "stress",   "ISOGC_STRESS is set") \
    W(P, WAITING,  "waiting",  "a thread was about to wait for its next request") \
    W(P, REQUEST,  "request",  "a request scope ended or reached its threshold") \
    W(P, EXIT,     "exit",     "the program is exiting under a recorder")

#define WORDS_PAUSE_KIND(W, P) \
    W(P, FINAL,    "final",    "a final rescue") \
    W(P, FULL,     "full",     "a whole marking with the program stopped") \
    W(P, SNAPSHOT, "snapshot", "taking a copy-on-write snapshot") \
    W(P, MOVE,     "move",     "moving objects out of sparse blocks")

#define WORDS_OUTCOME(W, P) \
    W(P, FINISHED,    "finished",    "the pause did its work") \
    W(P, OVER_BUDGET, "over_budget", "abandoned at the budget, to be retried") \
    W(P, NO_ANSWER,   "no_answer",   "abandoned because a thread did not stop in time")

#define WORDS_ASSIST(W, P) \
    W(P, ALLOCATION, "allocation", "the thread allocated faster than the marker marked") \
    W(P, DIRTYING,   "dirtying",   "the thread dirtied pages faster than they were cleaned")

#define WORDS_STAGE(W, P) \
    W(P, FIRST, "first", "a round beside the program") \
    W(P, FINAL, "final", "inside a pause") \
    W(P, GUARD, "guard", "freed objects that something still points to")

#define WORDS_PUBLISH(W, P) \
    W(P, BARRIER,  "barrier",        "stored in a public slot through the barrier") \
    W(P, SHARED,   "shared_memory",  "reached from shared memory") \
    W(P, THREAD,   "another_thread", "reached from another thread's stack") \
    W(P, SURVIVAL, "survival",       "still reached from its owner's stack")

#define WORDS_NOTICE(W, P) \
    W(P, NONE,            "none",            "nothing to report") \
    W(P, NO_TRACKING,     "no_tracking",     "the kernel gives no dirty pages; value is the errno") \
    W(P, NO_SNAPSHOT,     "no_snapshot",     "a snapshot could not be taken, so cycles stop the program; value is the errno") \
    W(P, BUDGET_THREADS,  "budget_threads",  "the pause budget rose to fit stopping the threads; value is the new budget in ns") \
    W(P, BUDGET_SCAN,     "budget_scan",     "the pause budget rose to fit the kernel's page-table scan; value is the new budget in ns") \
    W(P, BUDGET_ROOTS,    "budget_roots",    "the pause budget rose to fit stacks and untracked roots; value is the new budget in ns") \
    W(P, BUDGET_RETRIES,  "budget_retries",  "the pause budget rose so that the cycle ends; value is the new budget in ns") \
    W(P, HIDDEN_POINTER,  "hidden_pointer",  "stood down: the program freed or resized a lost object; value is its size") \
    W(P, IO_URING,        "io_uring",        "stood down: the program uses io_uring") \
    W(P, KERNEL_AIO,      "kernel_aio",      "stood down: the program uses kernel AIO") \
    W(P, BAD_SETTING,     "bad_setting",     "stood down: an ISOGC_* setting is not valid") \
    W(P, UNREADABLE,      "unreadable",      "a cycle was dropped because some roots could not be read; value is the errno") \
    W(P, THREAD_SILENT,   "thread_silent",   "a cycle was dropped because a thread never stopped; value is its id") \
    W(P, OUT_OF_MEMORY,   "out_of_memory",   "an allocation failed after a collection; value is its size") \
    W(P, PRIVATE_OFF,     "private_off",     "little dies young, so private cycles are suspended") \
    W(P, PRIVATE_ON,      "private_on",      "private cycles pay again")

/* L(LIST): the words of WORDS_LIST are the constants LIST_CONSTANT, counted by LIST_WORDS. */
#define WORD_LISTS(L) \
    L(PHASE) L(SCOPE) L(MODE) L(COLLECTOR) L(ROUTE) L(TRIGGER) L(PAUSE_KIND) L(OUTCOME) \
    L(ASSIST) L(STAGE) L(PUBLISH) L(NOTICE)

/* Fields: F(name, UNIT, "meaning"). Where an event has a duration_ns or a span_ns, its time is
 * when that interval ended. */

#define FIELDS_cycle(F) \
    F(cycle,             COUNT,     "number of the cycle in its process; 0 for request scopes") \
    F(scope,             SCOPE,     "which objects were collected") \
    F(duration_ns,       NS,        "from the start of marking to the last batch deleted") \
    F(reclaimed_bytes,   BYTES,     "made free again") \
    F(lost_bytes,        BYTES,     "newly found lost, whether reclaimed or kept") \
    F(marked_bytes,      BYTES,     "found reachable") \
    F(candidate_bytes,   BYTES,     "unmarked when marking first ran dry") \
    F(reclaimed_objects, COUNT,     "objects made free again") \
    F(cause,             TRIGGER,   "why the cycle started") \
    F(collector,         COLLECTOR, "the collector that ran") \
    F(rounds,            COUNT,     "rescue rounds") \
    F(pauses,            COUNT,     "pauses, abandoned ones included") \
    F(collections,       COUNT,     "collections summed in this event; above 1 only for request scopes")

#define FIELDS_phase(F) \
    F(cycle, COUNT, "the cycle") \
    F(phase, PHASE, "the phase that begins, and lasts until the next phase event") \
    F(scope, SCOPE, "the cycle's scope")

#define FIELDS_pause(F) \
    F(cycle,       COUNT,      "the cycle") \
    F(duration_ns, NS,         "from the first stop request to the resumption") \
    F(kind,        PAUSE_KIND, "what the pause was for") \
    F(outcome,     OUTCOME,    "how it ended") \
    F(budget_ns,   NS,         "the budget in force") \
    F(dirty_pages, COUNT,      "dirty pages rescanned") \
    F(stop_ns,     NS,         "spent waiting for threads to stop") \
    F(scan_ns,     NS,         "spent in the kernel, finding dirty pages or taking a snapshot") \
    F(roots_ns,    NS,         "spent on stacks and untracked roots") \
    F(mark_ns,     NS,         "spent on dirty pages and what they reach") \
    F(threads,     COUNT,      "running threads that were signalled") \
    F(last_thread, COUNT,      "id of the last thread to stop, or of the one that did not") \
    F(scope,       SCOPE,      "the cycle's scope")

#define FIELDS_assist(F) \
    F(cycle,      COUNT,  "the cycle") \
    F(busy_ns,    NS,     "time that this thread gave to the collector within the span") \
    F(span_ns,    NS,     "from the first slice's start to the last slice's end, about 10 ms at most") \
    F(longest_ns, NS,     "the longest slice") \
    F(slices,     COUNT,  "slices summed in this event") \
    F(reason,     ASSIST, "why the last slice was taken")

#define FIELDS_dirty(F) \
    F(cycle,       COUNT, "the cycle") \
    F(pages,       COUNT, "dirty pages found in this round") \
    F(limit_pages, COUNT, "the most that a pause can rescan within its budget") \
    F(round,       COUNT, "the round, from 1") \
    F(root_pages,  COUNT, "those of the pages that lie outside the heap") \
    F(stage,       STAGE, "where the round ran")

#define FIELDS_rescue(F) \
    F(cycle,           COUNT, "the cycle") \
    F(objects,         COUNT, "candidates found reachable after all") \
    F(bytes,           BYTES, "their size") \
    F(stage,           STAGE, "where they were found") \
    F(round,           COUNT, "the round, from 1") \
    F(candidate_bytes, BYTES, "candidates left afterwards")

#define FIELDS_delete(F) \
    F(cycle,       COUNT, "the cycle that condemned the objects") \
    F(objects,     COUNT, "objects deleted") \
    F(bytes,       BYTES, "their size") \
    F(batches,     COUNT, "batches summed in this event") \
    F(span_ns,     NS,    "from the first batch's start to the last batch's end")

#define FIELDS_publish(F) \
    F(cycle,   COUNT,   "the cycle, or 0 for the barrier and request scopes") \
    F(objects, COUNT,   "objects that became public") \
    F(bytes,   BYTES,   "their size") \
    F(reason,  PUBLISH, "what made them public") \
    F(owner,   COUNT,   "id of the thread that allocated them")

#define FIELDS_heap(F) \
    F(used_bytes,      BYTES, "in allocated objects, reachable or not") \
    F(live_bytes,      BYTES, "found reachable by the last global cycle") \
    F(committed_bytes, BYTES, "of heap that the kernel backs") \
    F(goal_bytes,      BYTES, "the size by which the pacer means to end the next cycle") \
    F(allocated_bytes, BYTES, "handed to threads since the process began") \
    F(lost_bytes,      BYTES, "found lost since the process began") \
    F(reclaimed_bytes, BYTES, "reclaimed since the process began") \
    F(kept_bytes,      BYTES, "lost but kept: the allowance, or everything when observing") \
    F(private_blocks,  COUNT, "32 KiB blocks holding only private objects") \
    F(mixed_blocks,    COUNT, "blocks holding both kinds") \
    F(public_blocks,   COUNT, "blocks holding only public objects") \
    F(moved_bytes,     BYTES, "moved by defragmentation since the process began")

#define FIELDS_thread(F) \
    F(owner,          COUNT, "id of the thread") \
    F(private_blocks, COUNT, "its blocks holding only private objects") \
    F(mixed_blocks,   COUNT, "its blocks holding both kinds") \
    F(public_blocks,  COUNT, "its blocks holding only public objects")

#define FIELDS_notice(F) \
    F(notice, NOTICE, "what happened") \
    F(value,  COUNT,  "a number that the notice explains")

/* E(probe and export type, CONSTANT, SQL view, "meaning"). */
#define EVENTS(E) \
    E(cycle,   CYCLE,   cycles,        "a cycle ended") \
    E(phase,   PHASE,   phases,        "the collector changed phase") \
    E(pause,   PAUSE,   pauses,        "the program was stopped") \
    E(assist,  ASSIST,  assists,       "a thread did collector work in bounded slices") \
    E(dirty,   DIRTY,   dirty_pages,   "a round read the dirty pages") \
    E(rescue,  RESCUE,  rescues,       "candidates gained a reference") \
    E(delete,  DELETE,  deletes,       "candidates were deleted") \
    E(publish, PUBLISH, publishes,     "private objects became public") \
    E(heap,    HEAP,    heap_samples,  "the size of the heap") \
    E(thread,  THREAD,  thread_blocks, "one thread's blocks") \
    E(notice,  NOTICE,  notices,       "the collector changed how it works, and why")

// clang-format on

#define SCHEMA_WORD_CONSTANT(list, constant, word, meaning) list##_##constant,
#define SCHEMA_WORD_ENUM(list) enum { WORDS_##list(SCHEMA_WORD_CONSTANT, list) list##_WORDS };
WORD_LISTS(SCHEMA_WORD_ENUM)

#define SCHEMA_EVENT_CONSTANT(name, constant, view, meaning) EVENT_##constant,
typedef enum { EVENTS(SCHEMA_EVENT_CONSTANT) EVENT_TYPES } EventType;

enum { EVENT_MAX_FIELDS = 13 };

/* struct cycle_event, struct pause_event and so on: the fields in order, with no padding. */
#define SCHEMA_MEMBER(name, unit, meaning) uint64_t name;
#define SCHEMA_STRUCT(name, constant, view, meaning)                                               \
    struct name##_event {                                                                          \
        FIELDS_##name(SCHEMA_MEMBER)                                                               \
    };                                                                                             \
    _Static_assert(sizeof(struct name##_event) <= EVENT_MAX_FIELDS * sizeof(uint64_t),             \
                   "the event fits a record");
EVENTS(SCHEMA_STRUCT)

/* One event, as the ring and the probes carry it. Fields past the event's own are zero. */
typedef struct {
    uint64_t sequence; /* from 1 in each instance; with the instance, it identifies the event */
    uint64_t time_ns;  /* CLOCK_BOOTTIME */
    uint32_t type;     /* an EventType */
    uint32_t tid;      /* the writing thread, in the process's own pid namespace */
    uint64_t fields[EVENT_MAX_FIELDS];
} Record;

/* Each event is the USDT probe isogc:NAME, behind a semaphore. Its arguments are the first
 * PROBE_FIELDS fields, then the address of the whole Record, then the instance. */
enum { PROBE_FIELDS = 6, PROBE_RECORD_ARGUMENT = 6, PROBE_INSTANCE_ARGUMENT = 7 };

#endif
