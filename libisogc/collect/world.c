/* Stopping the program's threads, and their side of it. tests/model has this protocol in Promela.
 *
 * Accesses to a thread's state, to world.mode and to the gate are sequentially consistent: each
 * side writes its own word and then reads the other's. */
#include "libisogc/collect/world.h"
#include "libisogc/collect/client.h"

#include <errno.h>

#include "libisogc/collect/assist.h"
#include "libisogc/os/limits.h"
#include "libisogc/os/tasks.h"

enum { WORLD_RUNNING, WORLD_STOPPED, WORLD_NUDGING };

/* Waking from a sleep takes about this long, so a shorter wait is better spun. */
#define WORTH_SPINNING_NS (60 * MICROSECOND)
/* A thread that has run this long has left any few instructions behind. */
#define PROGRESS_CPU_NS (100 * MICROSECOND)

static struct {
    _Atomic uint32_t mode; /* changes under the registry's lock */
    _Atomic uint32_t answers;
    _Atomic uint32_t sleepers; /* on mode */
    _Atomic bool stopper_sleeps, spare_cpus;
    _Atomic unsigned cpus;
    _Alignas(64) _Atomic uint32_t gate_closed;
    Lock closer;
} world = {.cpus = 1};

void world_after_fork(void) {
    poke(world.sleepers, 0);
    local.stop_is_due = false;
}

void world_set_cpus(unsigned cpus) {
    poke(world.cpus, cpus);
}

unsigned world_cpus(void) {
    return peek(world.cpus);
}

bool world_is_stopped(void) {
    return atomic_load(&world.mode) == WORLD_STOPPED;
}

bool world_has_spare_cpus(void) {
    return peek(world.spare_cpus);
}

bool thread_is_parked(const Thread *thread) {
    return peek(thread->state) >= THREAD_PARKED;
}

static bool park(Thread *thread, const Context *context) {
    poke(thread->context, context);
    poke(thread->last_sp, context->sp);
    if (likely(atomic_exchange(&thread->state, THREAD_PARKED) == THREAD_RUNNING))
        return false;
    atomic_fetch_add(&world.answers, 1);
    if (atomic_load(&world.stopper_sleeps))
        word_wake(&world.answers);
    return true;
}

bool thread_park(Thread *thread, const Context *context) {
    if (thread_is_borrowed())
        return false;
    poke(thread->parkings, peek(thread->parkings) + 1);
    return park(thread, context);
}

void thread_park_for_call(Thread *thread, const Context *context) {
    /* Signals are sent only while the world is not running, so once unparked we have ours. */
    while (unlikely(thread_park(thread, context))) {
        thread_unpark(thread);
        interrupt_receive();
    }
}

static void wait_until_running(void) {
    uint64_t spin_until = world_has_spare_cpus() ? now_ns() + WORTH_SPINNING_NS : 0;
    for (uint32_t mode; (mode = atomic_load(&world.mode)) != WORLD_RUNNING;) {
        if (now_ns() < spin_until) {
            cpu_relax();
        } else {
            atomic_fetch_add(&world.sleepers, 1);
            word_wait(&world.mode, mode, NEVER);
            atomic_fetch_sub(&world.sleepers, 1);
        }
    }
}

void thread_unpark(Thread *thread) {
    uint32_t state = peek(thread->state);
    while (state >= THREAD_PARKED) {
        if (unlikely(atomic_load(&world.mode) != WORLD_RUNNING))
            wait_until_running();
        state = THREAD_PARKED;
        if (atomic_compare_exchange_strong(&thread->state, &state, THREAD_RUNNING))
            return;
    }
}

static void on_interrupt(Interruption *interruption) {
    Thread *thread = interruption->token;
    if (thread_is_parked(thread))
        return;
    /* A thread made by a bare clone may share another's thread-local storage. */
    bool registered = thread->claimed && local.thread == thread;
    if (registered && local.in_allocator) {
        local.stop_is_due = true;
        return;
    }
    if (interruption->in_system_call || interruption->fingerprint != thread->fingerprint ||
        thread_cpu_ns() - thread->resumed_cpu_ns > PROGRESS_CPU_NS)
        poke(thread->parkings, peek(thread->parkings) + 1);
    thread->fingerprint = interruption->fingerprint;
    /* It may have been about to park itself. */
    const Context *outer = peek(thread->context);
    uint64_t start = now_ns();
    poke(thread->interrupted, true);
    park(thread, &interruption->context);
    if (registered)
        assist_when_interrupted(thread);
    thread_unpark(thread);
    poke(thread->interrupted, false);
    poke(thread->context, outer);
    assist_rest(thread, start);
    thread->resumed_cpu_ns = thread_cpu_ns();
    if (registered)
        interrupt_finish_call(interruption);
}

void *thread_stop_now(void *result) {
    Thread *thread = local.thread;
    local.stop_is_due = false;
    if (thread_is_parked(thread))
        return result;
    Context context = {.arguments = {(Address)result}};
    context_capture(&context);
    uint64_t mask = signals_block_all(), start = now_ns();
    thread_park(thread, &context);
    assist_when_interrupted(thread);
    thread_unpark(thread);
    assist_rest(thread, start);
    signals_restore(mask);
    return result;
}

bool heap_try_enter_parked(Thread *thread) {
    atomic_store(&thread->in_heap, true);
    if (likely(!atomic_load(&world.gate_closed)))
        return true;
    heap_leave_parked(thread);
    return false;
}

void heap_leave_parked(Thread *thread) {
    atomic_store_explicit(&thread->in_heap, false, memory_order_release);
}

void heap_enter(Thread *thread) {
    for (allocator_enter(); unlikely(!heap_try_enter_parked(thread)); allocator_enter()) {
        heap_leave(thread);
        word_wait(&world.gate_closed, true, NEVER);
    }
}

void heap_leave(Thread *thread) {
    heap_leave_parked(thread);
    if (allocator_leave_finds_stop_due())
        thread_stop_now(NULL);
}

static bool any_other_in_heap(void) {
    for (size_t i = 0; i < registry.count; i++)
        if (registry.threads[i] != local.thread && atomic_load(&registry.threads[i]->in_heap))
            return true;
    return false;
}

void heap_close(void) {
    lock_take(&world.closer);
    atomic_store(&world.gate_closed, true);
    /* Not holding the registry while waiting, since one of them may be about to start a pause. */
    for (lock_take(&registry.lock); any_other_in_heap(); lock_take(&registry.lock)) {
        lock_drop(&registry.lock);
        os_sleep(20 * MICROSECOND);
    }
}

void heap_open(void) {
    lock_drop(&registry.lock);
    atomic_store(&world.gate_closed, false);
    word_wake(&world.gate_closed);
    lock_drop(&world.closer);
}

static bool change_state(Thread *thread, uint32_t from, uint32_t to) {
    return atomic_compare_exchange_strong(&thread->state, &from, to);
}

/* Returns false if the thread is gone. */
static bool signal_if_running(Thread *thread, Stop *stop) {
    if (peek(thread->state) != THREAD_RUNNING ||
        !change_state(thread, THREAD_RUNNING, THREAD_SIGNALLED))
        return true;
    if (stop->signalled++ == 0)
        interrupt_install(on_interrupt);
    int error = interrupt_send(peek(thread->tid), thread);
    if (error) /* If the kernel's queue of signals was full, the next pass tries again. */
        change_state(thread, THREAD_SIGNALLED, THREAD_RUNNING);
    return error != -ESRCH;
}

/* Holds the threads that have parked and signals those that run. A thread that is slow to answer
 * may have exited, or be one that never will. Returns how many are not held. */
static size_t gather(Stop *stop, bool look_closely) {
    size_t missing = 0;
    for (size_t i = registry.count; i-- > 0;) {
        Thread *thread = registry.threads[i];
        int tid = peek(thread->tid);
        if (peek(thread->state) == THREAD_HELD || change_state(thread, THREAD_PARKED, THREAD_HELD))
            continue;
        bool doubtful = look_closely && (thread->exiting || !thread->claimed);
        if (doubtful && !thread->inert)
            thread->inert = task_is_inert(tid);
        if (((thread->inert || look_closely) && !task_exists(tid)) ||
            (!thread->inert && !signal_if_running(thread, stop))) {
            registry_remove(i);
        } else if (!thread->inert) {
            stop->last_tid = tid;
            missing++;
        }
    }
    return missing;
}

static void add_found_thread(int tid) {
    registry_find_or_add(tid);
}

static void wait_for_answer(uint32_t answers, uint64_t spin_until, uint64_t deadline) {
    while (now_ns() < spin_until) {
        if (atomic_load(&world.answers) != answers)
            return;
        cpu_relax();
    }
    atomic_store(&world.stopper_sleeps, true);
    /* A thread that exits does not answer, so look again soon. */
    word_wait(&world.answers, answers, least(excess(deadline, now_ns()), 200 * MICROSECOND));
    atomic_store(&world.stopper_sleeps, false);
}

Stop world_stop(uint64_t patience_ns) {
    Stop stop = {0};
    lock_take(&registry.lock);
    /* Each thread takes some microseconds to signal and to count, even if all answer at once. */
    uint64_t deadline_ns = now_ns() + patience_ns + registry.count * 10 * MICROSECOND;
    size_t running = 1;
    for (size_t i = 0; i < registry.count; i++)
        running += !thread_is_parked(registry.threads[i]);
    poke(world.spare_cpus, running <= world_cpus());
    atomic_store(&world.mode, WORLD_STOPPED);
    uint64_t patience = now_ns() + WORTH_SPINNING_NS;
    for (;;) {
        uint32_t answers = atomic_load(&world.answers);
        if (gather(&stop, now_ns() > patience)) {
            wait_for_answer(answers, world_has_spare_cpus() ? patience : 0, deadline_ns);
        } else if (client_owns_roots()) { /* A thread that it has not told us of is not its own. */
            stop.complete = true;
        } else {
            /* Only a running thread can make another, so if the counts agree we have them all. An
             * inert thread may be on its way out, so it is looked for again after the count. */
            long count = tasks_count();
            size_t known = registry.count;
            gather(&stop, false);
            stop.complete = count == (long)known && known == registry.count;
            if (!stop.complete)
                stop.error = count < 0 ? (int)count : tasks_list(add_found_thread);
        }
        if (stop.complete || stop.error || now_ns() > deadline_ns)
            break;
    }
    return stop;
}

void world_resume(void) {
    for (size_t i = 0; i < registry.count; i++)
        if (peek(registry.threads[i]->state) == THREAD_HELD)
            atomic_store_explicit(&registry.threads[i]->state, THREAD_PARKED, memory_order_release);
    atomic_store(&world.mode, WORLD_RUNNING);
    lock_drop(&registry.lock);
    if (atomic_load(&world.sleepers))
        word_wake(&world.mode);
}

bool world_has_moved(void) {
    for (size_t i = 0; i < registry.count; i++) {
        Thread *thread = registry.threads[i];
        if (peek(thread->interrupted) && peek(thread->parkings) == thread->parkings_at_verdict)
            return false;
    }
    return true;
}

void world_note_verdict(void) {
    for (size_t i = 0; i < registry.count; i++)
        registry.threads[i]->parkings_at_verdict = peek(registry.threads[i]->parkings);
}

void world_nudge(uint64_t now) {
    /* Without the wrappers, a sleeping thread looks like a running one. */
    if (client_owns_roots() || !lock_try(&registry.lock))
        return;
    Stop stop = {0};
    for (size_t i = 0; i < registry.count; i++) {
        Thread *thread = registry.threads[i];
        if (!thread->claimed || thread->exiting || thread_is_parked(thread) ||
            now < peek(thread->rest_until_ns) || now < peek(thread->polled_ns) + MILLISECOND)
            continue;
        atomic_store(&world.mode, WORLD_NUDGING);
        signal_if_running(thread, &stop);
    }
    world_resume();
}

size_t world_count_allocating(uint64_t since_ns, bool *on_this_cpu) {
    size_t count = 0;
    unsigned cpu = os_current_cpu();
    *on_this_cpu = false;
    if (!lock_try(&registry.lock))
        return SIZE_MAX;
    for (size_t i = 0; i < registry.count; i++) {
        bool recent =
            peek(registry.threads[i]->polled_ns) > since_ns && !registry.threads[i]->is_collector;
        count += recent;
        *on_this_cpu |= recent && peek(registry.threads[i]->polled_cpu) == cpu;
    }
    lock_drop(&registry.lock);
    return count;
}
