/* The registry of threads. A record outlives its thread's exit handlers, which may still allocate,
 * and is reused once the kernel no longer knows the thread. */
#include "libisogc/collect/thread.h"

#include <pthread.h>

#include "libisogc/collect/assist.h"
#include "libisogc/collect/background.h"
#include "libisogc/collect/request.h"
#include "libisogc/collect/world.h"
#include "libisogc/os/tasks.h"

extern void *__libc_stack_end;

/* The kernel places no mapping this near the top of the main thread's stack. */
#define MAIN_STACK_GAP (128 * MIB)

THREAD_LOCAL Local local = {.countdown = -1};
Registry registry;

/* Under the registry's lock, but for the key. */
static struct {
    Region list, by_number;
    Thread *unused, *main;
    _Atomic uint16_t made;
    _Atomic size_t alive;
    pthread_key_t exit_key;
} records;

static uint64_t lock_registry(void) {
    uint64_t mask = signals_block_programs();
    local.in_registry = true;
    signal_fence();
    lock_take(&registry.lock);
    return mask;
}

static void unlock_registry(uint64_t mask) {
    lock_drop(&registry.lock);
    signal_fence();
    local.in_registry = false;
    signals_restore(mask);
}

static size_t first_stack_above(Address address) {
    size_t low = 0, high = registry.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the list is empty until it exists
        if (registry.threads[middle]->stack.end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

Thread *registry_stack_above(Address address) {
    size_t index = first_stack_above(address);
    return index < registry.count ? registry.threads[index] : NULL;
}

static void list_insert(Thread *thread) {
    size_t index = first_stack_above(thread->stack.end);
    memmove(&registry.threads[index + 1], &registry.threads[index],
            (registry.count++ - index) * sizeof(void *));
    registry.threads[index] = thread;
}

static void list_remove(size_t index) {
    memmove(&registry.threads[index], &registry.threads[index + 1],
            (--registry.count - index) * sizeof(void *));
}

static void set_stack(Thread *thread, Range stack, Address base) {
    size_t index = 0;
    while (registry.threads[index] != thread)
        index++;
    list_remove(index);
    /* A stack inside another thread's is left to be scanned whole, as part of that one. */
    Thread *above = registry_stack_above(stack.start);
    bool overlaps = above && !range_empty(range_overlap(above->stack, stack));
    thread->stack = overlaps ? (Range){0, 0} : stack;
    thread->stack_base = base;
    list_insert(thread);
}

void thread_set_stack(Thread *thread, Range stack, Address base) {
    uint64_t mask = lock_registry();
    set_stack(thread, stack, base);
    unlock_registry(mask);
}

Range thread_stack_from(const Thread *thread, Address sp) {
    bool inside =
        thread->is_main ? thread->stack.end - sp < MAIN_STACK_GAP : range_holds(thread->stack, sp);
    return (Range){sp, inside ? thread->stack.end : sp};
}

void thread_becomes_collector(Thread *thread) {
    uint64_t mask = lock_registry();
    thread->is_collector = true;
    tally(records.alive, SIZE_MAX);
    unlock_registry(mask);
}

void registry_note_main_stack(Address start) {
    if (records.main && start < records.main->stack.end)
        records.main->stack.start = start;
}

static Thread *make_record(void) {
    uint16_t number = peek(records.made);
    size_t table_bytes = (number + 2U) * sizeof(void *);
    if (number == MOST_THREADS || !region_reach(&records.list, records.list.start + table_bytes) ||
        !region_reach(&records.by_number, records.by_number.start + table_bytes))
        return NULL;
    Thread *thread = arena_alloc(sizeof *thread);
    if (thread) {
        thread->number = thread->cache.owner = ++number;
        ((Thread **)records.by_number.start)[number] = thread;
        atomic_store(&records.made, number);
    }
    return thread;
}

int thread_id_of(uint16_t number) {
    bool known = number && number <= atomic_load(&records.made);
    return known ? peek(((Thread **)records.by_number.start)[number]->tid) : 0;
}

/* Its cache goes with the record to the next thread, with whatever late exit handlers left there.
 */
void registry_remove(size_t index) {
    Thread *thread = registry.threads[index];
    list_remove(index);
    if (thread->claimed && !thread->exiting && !thread->is_collector)
        tally(records.alive, SIZE_MAX);
    thread->next_unused = records.unused;
    records.unused = thread;
}

/* A record with the new thread's id is an earlier thread's, unless a pause has just made it. */
static void remove_departed(int new_tid) {
    for (size_t i = registry.count; i-- > 0;) {
        Thread *thread = registry.threads[i];
        int tid = peek(thread->tid);
        if (tid == new_tid ? thread->claimed || thread->inert
                           : thread->exiting && !task_exists(tid))
            registry_remove(i);
    }
}

Thread *registry_find_or_add(int tid) {
    for (size_t i = 0; i < registry.count; i++)
        if (peek(registry.threads[i]->tid) == tid)
            return registry.threads[i];
    Thread *thread = records.unused ? records.unused : make_record();
    if (!thread)
        return NULL;
    records.unused = thread->next_unused;
    uint16_t number = thread->number;
    Request *request = thread->request;
    memset(thread, 0, offsetof(Thread, cache));
    thread->number = number;
    thread->request = request;
    poke(thread->tid, tid);
    list_insert(thread);
    return thread;
}

static void on_thread_exit(void *record) {
    Thread *thread = record;
    request_thread_exits(thread);
    heap_enter(thread);
    assist_report(thread);
    cache_flush(&thread->cache);
    heap_leave(thread);
    uint64_t mask = lock_registry();
    /* Its stack will soon be unmapped or another's, so no part of it may be passed over. */
    set_stack(thread, (Range){0, 0}, 0);
    thread->exiting = true;
    if (thread->is_main)
        records.main = NULL;
    thread->is_main = false;
    bool last = !thread->is_collector && tally(records.alive, SIZE_MAX) == 1;
    unlock_registry(mask);
    /* Our thread must not keep the process alive. */
    if (last)
        background_wake();
}

void threads_init(void) {
    records.list = arena_region((MOST_THREADS + 1) * sizeof(void *));
    records.by_number = arena_region((MOST_THREADS + 1) * sizeof(void *));
    registry.threads = (Thread **)records.list.start;
    if (pthread_key_create(&records.exit_key, on_thread_exit) != 0)
        die("the program has used up the thread-specific keys");
}

static void claim(Thread *thread) {
    thread->claimed = true;
    thread->control_block = thread_pointer();
    thread->granted = local.countdown;
    thread->random = os_random() | 1;
    tally(records.alive, 1);
    /* After a fork, the main thread's id may belong to a thread on some other stack. */
    Address top = (Address)__libc_stack_end;
    if (top - (Address)__builtin_frame_address(0) < MAIN_STACK_GAP &&
        peek(thread->tid) == os_process_id()) {
        /* Where it starts is learnt from the mappings. _start pushes a few words. */
        set_stack(thread, (Range){top, top}, top - 64);
        records.main = thread;
        thread->is_main = true;
    }
}

Thread *thread_register(void) {
    int tid = os_thread_id();
    uint64_t mask = lock_registry();
    remove_departed(tid);
    Thread *thread = registry_find_or_add(tid);
    if (thread)
        claim(thread);
    local.thread = thread;
    unlock_registry(mask);
    if (thread)
        pthread_setspecific(records.exit_key, thread);
    return thread;
}

size_t threads_alive(void) {
    return peek(records.alive);
}

void threads_keep_only(Thread *survivor) {
    /* The others may have been halfway through a fast path, so their records are not reused, and
     * the slots in their caches stay out of use. */
    registry.threads[0] = survivor;
    registry.count = 1;
    poke(records.alive, !survivor->exiting);
    if (records.main != survivor)
        records.main = NULL;
    poke(survivor->tid, os_thread_id());
    poke(survivor->state, THREAD_RUNNING);
    survivor->assists = (AssistSum){0};
}
