/* The library's start, fork and exit. */
#include "libisogc/collect/lifecycle.h"

#include <stdlib.h>
#include <unistd.h>

#include "libisogc/collect/allocate.h"
#include "libisogc/collect/assist.h"
#include "libisogc/collect/background.h"
#include "libisogc/collect/client.h"
#include "libisogc/collect/lost.h"
#include "libisogc/collect/publications.h"
#include "libisogc/collect/report.h"
#include "libisogc/collect/request.h"
#include "libisogc/collect/schedule.h"
#include "libisogc/collect/settings.h"
#include "libisogc/collect/worker.h"
#include "libisogc/heap/blocks.h"
#include "libisogc/os/descriptors.h"
#include "libisogc/os/tasks.h"
#include "libisogc/telemetry/sites.h"
#include "libisogc/telemetry/telemetry.h"

extern void *__libc_stack_end;
/* Only glibc's archive has this. */
extern HIDDEN void __libc_setup_tls(void) __attribute__((weak));

static void announce(void) {
    GAUGE(collector, settings.collector);
    GAUGE(budget_ns, settings.pause_ns);
    lost_announce();
    report_gauges();
    telemetry_publish();
}

static void read_environment(void) {
    /* The count of the arguments is at the very end of the stack, and they follow it. */
    char **arguments = (char **)__libc_stack_end + 1, **given = environ;
    /* A program's .preinit_array may allocate before glibc has set this. */
    if (!given)
        environ = arguments + *(const int *)__libc_stack_end + 1;
    /* A setuid program sees no settings. */
    settings = settings_read(secure_getenv);
    telemetry_start(arguments, secure_getenv(SHM_SOCKET_VARIABLE));
    if (!given)
        environ = NULL;
}

void lifecycle_start(void) {
    static Lock lock;
    static _Atomic bool started;
    if (atomic_load(&started))
        return;
    if (__libc_setup_tls)
        die("glibc must be linked dynamically: link this program without -static");
    uint64_t mask = signals_block_programs();
    lock_take(&lock);
    if (!peek(started)) {
        read_environment();
        classes_init();
        colours_init(settings.mode == MODE_GUARD);
        blocks_init(settings.max_heap);
        threads_init();
        plan_init();
        worker_claim_process();
        if (settings.invalid)
            lost_stand_down(NOTICE_BAD_SETTING, 0);
        announce();
        atomic_store(&started, true);
    }
    lock_drop(&lock);
    signals_restore(mask);
}

static THREAD_LOCAL struct {
    uint64_t mask;
    bool closed;
} forking;

/* A signal handler that interrupted the allocator may fork, if only to exec. Closing the heap could
 * then wait for ever, so that child is left as a vfork child is: it never collects. */
void lifecycle_before_fork(void) {
    forking.mask = signals_block_programs();
    forking.closed = current_thread() && !local.in_allocator;
    if (forking.closed)
        heap_close();
}

void lifecycle_in_parent(void) {
    if (forking.closed)
        heap_open();
    signals_restore(forking.mask);
}

void lifecycle_in_child(void) {
    if (forking.closed) {
        descriptors_close_all();
        telemetry_restart();
        sites_restart();
        publications_forget();
        threads_keep_only(local.thread);
        world_after_fork();
        assist_after_fork();
        background_forget();
        worker_claim_process();
        cycle_drop(true);
        schedule_after_fork();
        plan_after_fork();
        announce();
        heap_open();
    }
    signals_restore(forking.mask);
}

void lifecycle_exclusively(void (*function)(void *), void *argument) {
    if (!current_thread() || !worker_is_ours() || local.in_allocator)
        return;
    uint64_t mask = signals_block_programs();
    heap_close();
    function(argument);
    heap_open();
    signals_restore(mask);
}

/* A recorder wants to hear of every leak, however small. That takes two verdicts. */
__attribute__((destructor)) static void last_cycles(void) {
    Thread *thread = local.thread;
    if (!thread || !worker_is_ours() || local.in_allocator)
        return;
    request_report(thread);
    /* By now a host may have taken apart what its callbacks use. */
    if (settings.recorded && !peek(client.host) &&
        heap_used_bytes() + (size_t)thread->cache.unreported > 0) {
        cache_report(&thread->cache, 0);
        lost_only_report();
        assist_collect(thread, TRIGGER_EXIT, true);
        if (delete_suspect_bytes())
            assist_collect(thread, TRIGGER_EXIT, false);
    }
    thread->unreported_bytes += (uint64_t)(thread->granted - local.countdown);
    assist_report(thread);
    report_gauges();
}
