/* Which pages of a mapping hold data, and reading pages that may be protected or may vanish. */
#include <errno.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>

#include "libisogc/os/descriptors.h"
#include "libisogc/os/mappings.h"
#include "libisogc/os/system.h"
#include "libisogc/os/tracking.h"

enum { PAGES_PER_CALL = 1024 };
/* Of a word in the pagemap file. */
enum { PRESENT_BIT = 63, SWAPPED_BIT = 62, FILE_BIT = 61, GUARD_BIT = 58 };

static Range first_batch(Range pages) {
    return (Range){pages.start, least(pages.end, pages.start + PAGES_PER_CALL * PAGE_BYTES)};
}

/* Bit 0 of each flag says whether its page is wanted. */
static void visit_flagged(Range batch, const uint8_t *flags, RangeVisitor *visit, void *context) {
    size_t count = range_bytes(batch) / PAGE_BYTES;
    for (size_t first = 0; first < count; first++) {
        size_t end = first;
        while (end < count && flags[end] & 1)
            end++;
        if (end > first)
            visit((Range){batch.start + first * PAGE_BYTES, batch.start + end * PAGE_BYTES},
                  context);
        first = end;
    }
}

void pages_resident(Range pages, RangeVisitor *visit, void *context) {
    while (!range_empty(pages)) {
        Range batch = first_batch(pages);
        uint8_t flags[PAGES_PER_CALL] = {0};
        if (sys(mincore, batch.start, range_bytes(batch), flags) == 0)
            visit_flagged(batch, flags, visit, context);
        else /* Part of it has been unmapped, and the rest may hold anything. */
            visit(batch, context);
        pages.start = batch.end;
    }
}

bool pages_residence_is_known(void) {
    return sys(mincore, 0, 0, NULL) == 0;
}

bool swap_in_use(void) {
    struct sysinfo system = {0};
    return sys(sysinfo, &system) != 0 || system.freeswap < system.totalswap;
}

/* For kernels before 6.7: the pagemap file has a word for each page. */
static bool visit_by_pagemap(Range batch, RangeVisitor *visit, void *context) {
    uint64_t words[PAGES_PER_CALL] = {0};
    uint8_t flags[PAGES_PER_CALL] = {0};
    size_t count = range_bytes(batch) / PAGE_BYTES;
    if (sys(pread64, descriptor(FD_PAGEMAP), words, count * sizeof *words,
            batch.start / PAGE_BYTES * sizeof *words) != (long)(count * sizeof *words))
        return false;
    for (size_t i = 0; i < count; i++)
        flags[i] = (words[i] >> PRESENT_BIT | words[i] >> SWAPPED_BIT) & ~words[i] >> FILE_BIT & 1;
    visit_flagged(batch, flags, visit, context);
    return true;
}

void pages_with_own_data(Range pages, RangeVisitor *visit, void *context) {
    while (!range_empty(pages) &&
           pages_find(&pages, (PageScan){.query = FIND_OWN_DATA}, visit, context) == 0)
        continue;
    while (!range_empty(pages) && visit_by_pagemap(first_batch(pages), visit, context))
        pages.start = first_batch(pages).end;
    if (range_empty(pages))
        return;
    /* A process that is not dumpable may not open its own pagemap. */
    if (swap_in_use())
        visit(pages, context);
    else
        pages_resident(pages, visit, context);
}

static long read_own_memory(void *to, Range from) {
    struct iovec local = {to, range_bytes(from)}, remote = {(void *)from.start, range_bytes(from)};
    /* By thread, since the process's id stops working when the main thread exits. */
    return sys(process_vm_readv, os_thread_id(), &local, 1, &remote, 1, 0);
}

static long read_memory_file(void *to, Range from) {
    return sys(pread64, descriptor(FD_MEMORY), to, range_bytes(from), from.start);
}

size_t memory_peek(void *to, Range from) {
    long got = read_own_memory(to, from);
    if (got == -EPERM || got == -ENOSYS)
        got = read_memory_file(to, from);
    return got < 0 ? 0 : (size_t)got;
}

/* A page that cannot be read is harmless only if it holds nothing: it is unmapped, a guard page,
 * or past the end of its file. */
static bool holds_nothing(Address address) {
    uint8_t flag = 0;
    long error = sys(mincore, round_down(address, PAGE_BYTES), PAGE_BYTES, &flag);
    if (error != -EPERM && error != -ENOSYS)
        return error == -ENOMEM || (error == 0 && !(flag & 1));
    /* Where mincore is denied. A guard region counts as swapped. */
    uint64_t word = 0;
    return sys(pread64, descriptor(FD_PAGEMAP), &word, sizeof word,
               address / PAGE_BYTES * sizeof word) == sizeof word &&
           (word >> GUARD_BIT & 1 || !((word >> PRESENT_BIT | word >> SWAPPED_BIT) & 1));
}

int memory_copy(void *to, Range from) {
    char *next = to;
    while (!range_empty(from)) {
        long got = read_own_memory(next, from);
        if (got <= 0)
            got = read_memory_file(next, from);
        if (got <= 0) {
            Range page = {from.start, least(from.end, round_up(from.start + 1, PAGE_BYTES))};
            /* It may have been mapped anew since the first try. */
            if (holds_nothing(page.start))
                memset(next, 0, range_bytes(page));
            else if (read_memory_file(next, page) <= 0 && read_own_memory(next, page) <= 0 &&
                     !holds_nothing(page.start))
                return got ? (int)got : -EIO;
            got = (long)range_bytes(page);
        }
        next += got;
        from.start += (Address)got;
    }
    return 0;
}
