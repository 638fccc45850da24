/* Running collector work on a stack of our own. */
#include "libisogc/collect/worker.h"

#include "libisogc/collect/world.h"
#include "libisogc/telemetry/telemetry.h"

enum { MOST_WORKERS = 16, WORKER_STACK_BYTES = 128 * KIB };

typedef struct {
    _Alignas(16) char stack[WORKER_STACK_BYTES];
    Marker marker;
} Worker;

static struct {
    Lock lock; /* whoever holds it has the worker */
    Worker *worker;
} pool[MOST_WORKERS];

static _Atomic int our_process;

void worker_claim_process(void) {
    poke(our_process, os_process_id());
}

bool worker_is_ours(void) {
    return peek(our_process) == os_process_id();
}

typedef struct {
    void (*job)(Marker *, void *);
    void *argument;
    Marker *marker;
} Call;

static void enter_job(void *argument) {
    Call *call = argument;
    if (!world_is_stopped())
        telemetry_prepare();
    call->job(call->marker, call->argument);
}

static bool run_on_free_worker(Call *call) {
    /* One more than the processors, since a worker may lose its processor in mid-slice. */
    for (size_t i = 0; i < least(MOST_WORKERS, world_cpus() + 1); i++) {
        if (!lock_try(&pool[i].lock))
            continue;
        Worker *worker = pool[i].worker ? pool[i].worker : arena_alloc(sizeof *worker);
        pool[i].worker = worker;
        if (worker) {
            call->marker = &worker->marker;
            call_on_stack(call, enter_job, worker->stack + sizeof worker->stack);
        }
        lock_drop(&pool[i].lock);
        return worker;
    }
    return false;
}

bool worker_run(Thread *thread, void (*job)(Marker *, void *), void *argument) {
    if (!worker_is_ours() || !heap_try_enter_parked(thread))
        return false;
    bool ran = run_on_free_worker(&(Call){job, argument, NULL});
    heap_leave_parked(thread);
    return ran;
}
