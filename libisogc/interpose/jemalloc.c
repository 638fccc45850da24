/* jemalloc's own calls. A program that is linked with it takes them and malloc for one family, and
 * may give an object from either to the other. Flags for arenas and caches mean nothing here. */
#include "libisogc/collect/allocate.h"

enum { ALIGNMENT_BITS = 0x3f, ZEROED = 0x40 };

static size_t alignment_of(int flags) {
    return most((size_t)1 << (flags & ALIGNMENT_BITS), GRANULE_BYTES);
}

/* Always zeroed. */
INLINE void *allocate_flagged(size_t bytes, int flags) {
    return alignment_of(flags) == GRANULE_BYTES
               ? allocate(KIND_MALLOC, bytes)
               : allocate_slowly(demand_aligned(KIND_MALLOC, bytes, alignment_of(flags)), CALLER);
}

EXPORT void *mallocx(size_t bytes, int flags) {
    return allocate_flagged(bytes, flags);
}

EXPORT void *rallocx(void *object, size_t bytes, int flags) {
    size_t had = object_usable_bytes(object, "rallocx");
    if (alignment_of(flags) == GRANULE_BYTES && (!(flags & ZEROED) || bytes <= had))
        return object_resize(object, bytes, CALLER);
    void *moved = allocate_flagged(bytes, flags);
    if (moved) {
        memcpy(moved, object, least(had, bytes));
        release(object);
    }
    return moved;
}

/* It may resize in place, and says what size the object has afterwards. */
EXPORT size_t xallocx(void *object, size_t bytes, size_t extra, int flags) {
    (void)bytes, (void)extra, (void)flags;
    return object_usable_bytes(object, "xallocx");
}

EXPORT size_t sallocx(void *object, int flags) {
    (void)flags;
    return object_usable_bytes(object, "sallocx");
}

/* How much of such an allocation the program may use. */
EXPORT size_t nallocx(size_t bytes, int flags) {
    (void)flags;
    return bytes < ZONE_BYTES ? bytes : 0;
}

EXPORT void dallocx(void *object, int flags) {
    (void)flags;
    release(object);
}

EXPORT void sdallocx(void *object, size_t bytes, int flags) {
    (void)bytes, (void)flags;
    release(object);
}
