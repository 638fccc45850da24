/* The work that markers share, and knowing when there is none. */
#ifndef ISOGC_COLLECT_QUEUE_H
#define ISOGC_COLLECT_QUEUE_H

#include "libisogc/os/base.h"

typedef enum {
    WORK_BYTES,     /* part of an object in which a pointer may lie at any offset */
    WORK_WORDS,     /* part of an object whose pointers are aligned */
    WORK_PAGES,     /* pages of the heap: rescan their black objects */
    WORK_ROOTS,     /* memory outside the heap */
    WORK_RESIDENT,  /* the same, but only the pages that are in memory */
    WORK_DESCRIBED, /* part of an object of KIND_DESCRIBED */
    WORK_POINTER,   /* an address, which may lead to a white object */
} WorkType;

typedef struct {
    Address start;
    uint64_t packed; /* the size, the type and the source, in one register */
} Work;

enum { WORK_SOURCE_SHIFT = 48, WORK_TYPE_SHIFT = 44 };

#define WORK_MOST_BYTES (((size_t)1 << WORK_TYPE_SHIFT) - GIB)

/* The source is the number of the thread whose stack led here, or 0 for shared memory. */
INLINE Work work_make(WorkType type, Address start, size_t bytes, uint16_t source) {
    return (Work){start, bytes | (uint64_t)type << WORK_TYPE_SHIFT |
                             (uint64_t)source << WORK_SOURCE_SHIFT};
}

INLINE size_t work_bytes(Work work) {
    return work.packed % ((uint64_t)1 << WORK_TYPE_SHIFT);
}

INLINE WorkType work_type(Work work) {
    return (WorkType)(work.packed >> WORK_TYPE_SHIFT & 0xf);
}

INLINE uint16_t work_source(Work work) {
    return (uint16_t)(work.packed >> WORK_SOURCE_SHIFT);
}

/* What is left of it after this many bytes. */
INLINE Work work_after(Work work, size_t bytes) {
    return (Work){work.start + bytes, work.packed - bytes};
}

void queue_add(const Work *work, size_t count);
void queue_add_range(WorkType type, Range range, uint16_t source);

/* Takes some work. A marker that gets any is at work until it calls queue_rest. */
size_t queue_take(Work *work, size_t capacity, bool at_work);
void queue_rest(void);

bool queue_has_work(void);
/* No work, and no marker at work. It acquires all that they did. */
bool queue_is_drained(void);

/* Records that work was lost, for lack of memory or of access. The marks then prove nothing. */
void queue_fail(int error);
int queue_error(void);
/* Drops the work and the error. No marker may be at work. */
void queue_reset(void);

#endif
