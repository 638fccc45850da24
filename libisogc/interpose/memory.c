/* Calls on the address space that the collector must know of, or get out of the way of. */
#include <errno.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "libisogc/collect/cycle.h"
#include "libisogc/collect/lifecycle.h"
#include "libisogc/collect/request.h"
#include "libisogc/collect/roots.h"
#include "libisogc/collect/route.h"
#include "libisogc/heap/layout.h"
#include "libisogc/interpose/process.h"
#include "libisogc/os/descriptors.h"
#include "libisogc/os/tracking.h"

static bool withholds(int advice) {
    return advice == MADV_DONTFORK || advice == MADV_WIPEONFORK;
}

bool memory_may_escape_snapshots(long number, const long *argument) {
    return number == SYS_shmat || number == SYS_mremap ||
           (number == SYS_mmap && argument[3] & MAP_SHARED) ||
           (number == SYS_madvise && withholds((int)argument[2]));
}

static long call_mapping(long number, const long *given, Real *real) {
    bool escapes = memory_may_escape_snapshots(number, given);
    if (escapes)
        roots_change_begins();
    long result = real_function(real)(given[0], given[1], given[2], given[3], given[4], given[5]);
    if (escapes)
        roots_change_ends();
    return result;
}

#define CALL_MAPPING(name, number) call_mapping(number, (long[]){ARGUMENTS}, &real_##name)

WRAPPER(shmat) {
    return CALL_MAPPING(shmat, SYS_shmat);
}

/* Some runtimes ask for random addresses, and would sooner or later land in our way. */
static long without_our_hint(long address, long flags) {
    bool ours = range_holds((Range){HEAP_BASE - 64 * GIB, OWN_END}, (Address)address);
    return ours && !(flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) ? 0 : address;
}

void memory_before_mapping(Address start, size_t bytes, long flags) {
    if (flags & MAP_FIXED)
        memory_before_protecting(start, bytes, PROT_NONE);
}

#define MAPS(name)                                                                                 \
    WRAPPER(name) {                                                                                \
        a = without_our_hint(a, d);                                                                \
        memory_before_mapping((Address)a, (size_t)b, d);                                           \
        return CALL_MAPPING(name, SYS_mmap);                                                       \
    }

MAPS(mmap);
MAPS(mmap64);

static void guard_spans(void *argument) {
    const Range *pages = argument;
    mark_expect_guarded_spans();
    for (Address at = pages->start; at < pages->end && heap_holds(at); at += PAGE_BYTES)
        poke(span_at(span_of(at))->guarded, true);
}

/* Coroutine libraries put guard pages in stacks from malloc, and JITs make it executable. */
void memory_before_protecting(Address start, size_t bytes, int protection) {
    if (!heap_holds(start) || protection == (PROT_READ | PROT_WRITE))
        return;
    /* A local collection reads its objects with no such care. */
    if (local.in_request && request_holds(start))
        request_publish_everything(local.thread);
    Range pages = {start, start + least(bytes, ZONE_BYTES)};
    bool known =
        peek(span_at(span_of(start))->guarded) && pages.end <= span_range(span_of(start)).end;
    if (!known)
        lifecycle_exclusively(guard_spans, &pages);
}

WRAPPER(mprotect) {
    memory_before_protecting((Address)a, (size_t)b, (int)c);
    return CALL_REAL(mprotect);
}

WRAPPER(pkey_mprotect) {
    memory_before_protecting((Address)a, (size_t)b, PROT_NONE);
    return CALL_REAL(pkey_mprotect);
}

/* A snapshot would show no pointers in memory that a child does not inherit. */
void memory_before_advising(Address start, size_t bytes, int advice) {
    if (withholds(advice) && heap_holds(start))
        process_forgo_snapshots();
    if (withholds(advice) || advice == ADVICE_INSTALL_GUARD)
        memory_before_protecting(start, bytes, PROT_NONE);
}

WRAPPER(madvise) {
    memory_before_advising((Address)a, (size_t)b, (int)c);
    return CALL_MAPPING(madvise, SYS_madvise);
}

typedef struct {
    AnyFunction *function;
    long arguments[5], result;
    int error;
} Remap;

static void remap_untracked(void *argument) {
    Remap *remap = argument;
    const long *given = remap->arguments;
    tracking_remove(
        (Range){(Address)given[0], round_up((Address)(given[0] + given[1]), PAGE_BYTES)});
    remap->result = remap->function(given[0], given[1], given[2], given[3], given[4], 0);
    remap->error = errno;
}

/* Mappings that would have merged do not if only one of them is tracked, and mremap wants one. */
WRAPPER(mremap) {
    int saved_errno = errno;
    long result = CALL_MAPPING(mremap, SYS_mremap);
    if (result != -1 || errno != EFAULT || descriptor(FD_USERFAULT) < 0)
        return result;
    Remap remap = {real_function(&real_mremap), {a, b, c, d, e}, -1, EFAULT};
    lifecycle_exclusively(remap_untracked, &remap);
    errno = remap.result == -1 ? remap.error : saved_errno;
    return remap.result;
}

static void give_way(void *unused) {
    (void)unused;
    cycle_drop(false);
    route_give_up_tracking(-EBUSY);
}

/* A mapping can have only one userfaultfd, and its dirty bits only one reader. */
void memory_before_userfault(void) {
    static _Atomic bool given;
    if (!peek(given))
        lifecycle_exclusively(give_way, NULL);
    poke(given, true);
}

WRAPPER(ioctl) {
    if ((unsigned)b == UFFDIO_REGISTER)
        memory_before_userfault();
    return CALL_REAL(ioctl);
}
