/* The malloc family, with glibc's results at the edges. */
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "libisogc/collect/allocate.h"
#include "libisogc/collect/lost.h"
#include "libisogc/heap/blocks.h"

EXPORT void *malloc(size_t bytes) {
    return allocate_uninitialized(bytes, 0);
}

EXPORT void free(void *object) {
    release(object);
}

static size_t product(size_t count, size_t bytes) {
    size_t total;
    return __builtin_mul_overflow(count, bytes, &total) ? SIZE_MAX : total;
}

EXPORT void *calloc(size_t count, size_t bytes) {
    return allocate(KIND_MALLOC, product(count, bytes));
}

INLINE void *resize(void *object, size_t bytes) {
    if (!object)
        return allocate_uninitialized(bytes, 0);
    if (bytes)
        return object_resize(object, bytes, CALLER);
    release(object);
    return NULL;
}

EXPORT void *realloc(void *object, size_t bytes) {
    return resize(object, bytes);
}

EXPORT void *reallocarray(void *object, size_t count, size_t bytes) {
    return resize(object, product(count, bytes));
}

/* glibc rounds an alignment up to a power of two. */
INLINE void *allocate_aligned(size_t alignment, size_t bytes) {
    if (alignment <= GRANULE_BYTES)
        return allocate_uninitialized(bytes, 0);
    if (alignment > SIZE_MAX / 2 + 1) {
        errno = EINVAL;
        return NULL;
    }
    return allocate_slowly(demand_aligned(KIND_MALLOC, bytes, alignment), CALLER);
}

EXPORT void *memalign(size_t alignment, size_t bytes) {
    return allocate_aligned(alignment, bytes);
}

EXPORT void *aligned_alloc(size_t alignment, size_t bytes) {
    return allocate_aligned(alignment, bytes);
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t bytes) {
    if (alignment < sizeof(void *) || alignment & (alignment - 1))
        return EINVAL;
    void *object = allocate_aligned(alignment, bytes);
    if (!object)
        return ENOMEM;
    *result = object;
    return 0;
}

EXPORT void *valloc(size_t bytes) {
    return allocate_aligned(PAGE_BYTES, bytes);
}

EXPORT void *pvalloc(size_t bytes) {
    return allocate_aligned(PAGE_BYTES, round_up(least(bytes, SIZE_MAX / 2), PAGE_BYTES));
}

EXPORT size_t malloc_usable_size(void *object) {
    return object ? object_usable_bytes(object, "malloc_usable_size") : 0;
}

EXPORT int malloc_trim(size_t keep_bytes) {
    Thread *thread = current_thread();
    size_t released = 0;
    for (size_t last = 1; thread && last; released += last) {
        heap_enter(thread);
        if (!released)
            cache_flush(&thread->cache);
        last = blocks_trim(keep_bytes);
        heap_leave(thread);
    }
    return released > 0;
}

/* Slots in other threads' caches count as in use, as they do in glibc. */
EXPORT struct mallinfo2 mallinfo2(void) {
    Thread *thread = current_thread();
    if (thread) {
        heap_enter(thread);
        cache_flush(&thread->cache);
        heap_leave(thread);
    }
    size_t held = blocks_taken_bytes() + blocks_idle_bytes(), used = least(heap_used_bytes(), held);
    return (struct mallinfo2){
        .arena = held, .uordblks = used, .fordblks = held - used, .keepcost = blocks_idle_bytes()};
}

EXPORT struct mallinfo mallinfo(void) {
    struct mallinfo2 wide = mallinfo2();
    return (struct mallinfo){.arena = (int)wide.arena,
                             .uordblks = (int)wide.uordblks,
                             .fordblks = (int)wide.fordblks,
                             .keepcost = (int)wide.keepcost};
}

EXPORT void malloc_stats(void) {
    struct mallinfo2 info = mallinfo2();
    warn("%zu bytes from the system, %zu in use, of which %zu are lost and kept", info.arena,
         info.uordblks, lost_kept_bytes());
}

EXPORT int malloc_info(int options, FILE *stream) {
    if (options) {
        errno = EINVAL;
        return -1;
    }
    struct mallinfo2 info = mallinfo2();
    fprintf(stream,
            "<malloc version=\"1\">\n<total type=\"rest\" count=\"0\" size=\"%zu\"/>\n"
            "<system type=\"current\" size=\"%zu\"/>\n</malloc>\n",
            info.fordblks, info.arena);
    return 0;
}

/* glibc's tuning means nothing here. */
EXPORT int mallopt(int parameter, int value) {
    (void)parameter, (void)value;
    return 1;
}

/* Programs that wrap malloc reach the allocator by these names. */
#define ALIAS(name, target)                                                                        \
    __asm__(".globl " #name "\n.type " #name ", @function\n.set " #name ", " #target)
ALIAS(__libc_malloc, malloc);
ALIAS(__libc_calloc, calloc);
ALIAS(__libc_realloc, realloc);
ALIAS(__libc_free, free);
ALIAS(__libc_memalign, memalign);
ALIAS(__libc_valloc, valloc);
ALIAS(__libc_pvalloc, pvalloc);
ALIAS(cfree, free);
