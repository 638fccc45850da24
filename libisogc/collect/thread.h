/* The program's threads: a record of each, and how one is seen to be out of the way.
 *
 * A thread is *parked* while it cannot touch the program's pointers: in a wrapped blocking call, in
 * our signal handler, or doing collector work. It says where its registers are on the way in, and
 * waits for any pause to end on the way out.
 *
 *                  the stopper                    the thread                 the stopper
 *        running --------------> signalled --------------------> parked <----------------> held
 *           ^  \------------------- the thread ------------------^  |
 *           \---------------------- the thread --------------------/
 *
 * Every change is a compare-and-swap, so a parked thread is never signalled and a held one never
 * runs. */
#ifndef ISOGC_COLLECT_THREAD_H
#define ISOGC_COLLECT_THREAD_H

#include "libisogc/collect/pacer.h"
#include "libisogc/heap/cache.h"

typedef enum { THREAD_RUNNING, THREAD_SIGNALLED, THREAD_PARKED, THREAD_HELD } ThreadState;

/* Collector work that a thread has done and not yet reported. */
typedef struct {
    uint64_t first_ns, busy_ns, longest_ns, slices;
    unsigned reason;
} AssistSum;

typedef struct Request Request;

typedef struct Thread {
    _Atomic uint32_t state;
    _Atomic bool in_heap;           /* it may hold a lock of ours: see heap_enter */
    const Context *_Atomic context; /* its own; valid while parked, released by the state */
    _Atomic Address last_sp;        /* when it last parked; a hint */
    _Atomic uint64_t parkings;      /* how often it has parked at a new place */

    /* Under the registry's lock. */
    _Atomic int tid;
    uint16_t number; /* from 1; reused */
    bool claimed;    /* the thread itself has registered, rather than been found by a pause */
    bool exiting, inert, is_main, is_collector;
    Range stack;           /* empty if unknown */
    Address stack_base;    /* its outermost frame is at or above this */
    Address control_block; /* which may be the only pointer to a stack from malloc */
    struct Thread *next_unused;

    /* A host's view of it: see client.h. */
    _Atomic Address host_stack_end; /* of the stack that it is said to be on; 0 for its own */
    bool host_knows_it;

    /* The stopper's, and so under that lock too. */
    Address live_from; /* nothing in the stack below this is live; 0 if that is not known */
    uint64_t parkings_when_unwound, parkings_at_verdict;
    bool stack_is_opaque; /* it could not be unwound when last stopped */

    /* Its own, though others read the atomic ones as hints. */
    _Atomic bool interrupted; /* parked by a signal, so anywhere in the program's code */
    _Atomic uint64_t polled_ns, rest_until_ns;
    _Atomic unsigned polled_cpu;
    uint64_t fingerprint, resumed_cpu_ns;
    uint64_t rested_ns, page_faults; /* as of its last rest's start */
    int64_t granted;                 /* what local.countdown started from */
    int64_t until_sample;
    bool samples_by_bytes;
    uint64_t random, poll_bytes, until_poll;
    uint64_t counted_bytes, unreported_bytes; /* allocated before the countdown started */
    Losses losses;
    AssistSum assists;
    Request *request;

    _Alignas(64) Cache cache;
} Thread;

/* What the fast paths need. */
typedef struct {
    Thread *thread;    /* NULL until the thread first needs a record */
    int64_t countdown; /* bytes to allocate before the slow path is due; starts below zero */
    bool stop_is_due;
    bool in_request;  /* isogc_alloc gives request objects */
    bool in_registry; /* it may hold the registry's lock, so cannot drive a cycle */
    bool lent;        /* it has made a child, such as vfork's, that runs on this storage */
    /* A stop that lands here is put off until the allocator returns. A store to it would delay
     * loads from the same word. */
    _Alignas(8) bool in_allocator;
} Local;

extern HIDDEN THREAD_LOCAL Local local;

INLINE uint64_t thread_allocated_bytes(const Thread *thread) {
    return thread->counted_bytes + (uint64_t)(thread->granted - local.countdown);
}

/* The registry. Threads are in order of their stacks' addresses. */

enum { MOST_THREADS = 65535 };

typedef struct {
    Lock lock; /* a pause holds it throughout; take it with the program's signals blocked */
    Thread **threads;
    size_t count;
} Registry;

extern HIDDEN Registry registry;

void threads_init(void);
/* Gives the calling thread its record. NULL if there is no memory for one. */
Thread *thread_register(void);
/* Says where the calling thread's stack is. */
void thread_set_stack(Thread *thread, Range stack, Address base);
/* From the stack pointer to the end of the calling thread's stack; empty if it is on another. */
Range thread_stack_from(const Thread *thread, Address sp);
/* The calling thread is ours, not the program's. */
void thread_becomes_collector(Thread *thread);
/* The id of the thread with this number, or 0. */
int thread_id_of(uint16_t number);
/* The program's threads that have not begun to exit. */
size_t threads_alive(void);
/* In a fork child, with the lock held. */
void threads_keep_only(Thread *survivor);

/* With the lock held. */
Thread *registry_find_or_add(int tid);
void registry_remove(size_t index);
/* The first thread whose stack ends above the address, or NULL. */
Thread *registry_stack_above(Address address);
void registry_note_main_stack(Address start);

#endif
