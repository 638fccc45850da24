/* The library's part of the address space, and getting memory there and giving it back.
 *
 * The heap lies in the one TiB whose addresses have HEAP_TOP_BYTE as their sixth byte, and all our
 * own data in the next. Neither is reserved: both are mapped as they grow, so RLIMIT_AS, mlockall
 * and core dumps see only what is in use. The kernel places other mappings from the top down and
 * does not come near. Where in its TiB each part starts is random. */
#ifndef ISOGC_OS_MEMORY_H
#define ISOGC_OS_MEMORY_H

#include "libisogc/os/cpu.h"

/* A control character, so that text holds few false pointers. Sanitizer builds choose another. */
#ifndef HEAP_TOP_BYTE
#define HEAP_TOP_BYTE 0x1d
#endif

#define TIB ((size_t)1 << 40)
#define HEAP_BASE ((Address)HEAP_TOP_BYTE * TIB)
#define OWN_BASE (HEAP_BASE + TIB)
#define OWN_END (OWN_BASE + 256 * GIB)
/* Below this in our own TiB lie the heap's tables, at fixed offsets; from it on, the arena. */
#define ARENA_BASE (OWN_BASE + 72 * GIB)

/* Whether the word may point into the heap, under any tag. */
INLINE bool may_be_pointer(Address word) {
    return (uint8_t)(word / TIB) == HEAP_TOP_BYTE;
}

/* Maps zeroed pages at exactly this place, if it is vacant. A fault there is never huge. */
bool memory_map(Range pages);
/* Gives the pages back to the kernel; they read as zero afterwards. Fails for locked pages. */
bool memory_release(Range pages);
/* Backs the pages now, so that writing them later does not fault. */
void memory_populate(Range pages);
/* The same for one aligned huge page, or as many small ones. Others may be using it. */
void memory_back_huge_page(Address start);
void memory_make_writable(Range pages);
/* Linux 6.13's, which Debian 12's headers lack. */
enum { ADVICE_INSTALL_GUARD = 102, ADVICE_REMOVE_GUARD = 103 };

/* A range of addresses whose front is mapped. The caller serialises growth. */
typedef struct {
    Address start, mapped_end;
} Region;

/* Maps whatever is missing below the address. */
bool region_reach(Region *region, Address end);

/* Sets addresses aside for a Region of at most this size. The collector never scans them. */
Region arena_region(size_t most_bytes);
/* Zeroed pages that are never freed or scanned, or NULL. */
void *arena_alloc(size_t bytes);

/* Zeroed pages anywhere, or NULL. Like any other mapping, they are roots. */
void *memory_map_roots(size_t bytes);
void memory_unmap(void *start, size_t bytes);

#endif
