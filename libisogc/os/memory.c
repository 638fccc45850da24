/* Getting memory from the kernel and giving it back. */
#include "libisogc/os/memory.h"

#include <sys/mman.h>

#include "libisogc/os/system.h"

enum { READ_WRITE = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

bool memory_map(Range pages) {
    /* Since Linux 6.7, MAP_STACK keeps huge pages away from what a small mapping grows into. */
    long got = sys(mmap, pages.start, range_bytes(pages), READ_WRITE,
                   ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_STACK, -1, 0);
    if ((Address)got != pages.start)
        return false;
    if (range_bytes(pages) >= HUGE_PAGE_BYTES)
        sys(madvise, pages.start, range_bytes(pages), MADV_NOHUGEPAGE);
    return true;
}

bool memory_release(Range pages) {
    return range_empty(pages) || sys(madvise, pages.start, range_bytes(pages), MADV_DONTNEED) == 0;
}

void memory_populate(Range pages) {
    sys(madvise, pages.start, range_bytes(pages), MADV_POPULATE_WRITE);
}

void memory_back_huge_page(Address start) {
    /* It is a mapping of its own meanwhile, and a fault locks only that. MADV_POPULATE_WRITE and
     * MADV_COLLAPSE would lock every mapping. */
    sys(madvise, start, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    for (Address page = start; page < start + HUGE_PAGE_BYTES; page += PAGE_BYTES)
        atomic_fetch_or_explicit((_Atomic uint8_t *)page, 0, memory_order_relaxed);
    sys(madvise, start, HUGE_PAGE_BYTES, MADV_NOHUGEPAGE);
}

void memory_make_writable(Range pages) {
    sys(mprotect, pages.start, range_bytes(pages), READ_WRITE);
    sys(madvise, pages.start, range_bytes(pages), ADVICE_REMOVE_GUARD);
    sys(madvise, pages.start, range_bytes(pages), MADV_DOFORK);
    sys(madvise, pages.start, range_bytes(pages), MADV_KEEPONFORK);
}

bool region_reach(Region *region, Address end) {
    if (end <= region->mapped_end)
        return true;
    end = round_up(end, PAGE_BYTES);
    if (!memory_map((Range){region->mapped_end, end}))
        return false;
    region->mapped_end = end;
    return true;
}

/* Regions and allocations come from separate halves, so that the allocations merge into one
 * mapping. Each half starts at a random page of its first 16 GiB. */
static Address claim(_Atomic Address *next, Address base, size_t bytes) {
    Address unset = 0;
    if (!peek(*next))
        atomic_compare_exchange_strong(next, &unset,
                                       base + round_down(os_random() % (16 * GIB), PAGE_BYTES));
    return tally(*next, round_up(bytes, PAGE_BYTES));
}

Region arena_region(size_t most_bytes) {
    static _Atomic Address next;
    Address start = claim(&next, ARENA_BASE + 64 * GIB, most_bytes);
    return (Region){start, start};
}

void *arena_alloc(size_t bytes) {
    static _Atomic Address next;
    Address start = claim(&next, ARENA_BASE, bytes);
    return memory_map((Range){start, start + round_up(bytes, PAGE_BYTES)}) ? (void *)start : NULL;
}

void *memory_map_roots(size_t bytes) {
    long got = sys(mmap, NULL, bytes, READ_WRITE, ANONYMOUS, -1, 0);
    return got < 0 ? NULL : (void *)got;
}

void memory_unmap(void *start, size_t bytes) {
    sys(munmap, start, bytes);
}
