/* Finalizers and weak references, for memory from isogc_alloc and isogc_alloc_bytes. isogc.h
 * includes this, and docs/finalizers.md is the guide. */
#ifndef ISOGC_WEAK_H
#define ISOGC_WEAK_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What happens when one object with a finalizer reaches another, and both are unreachable. */
enum isogc_order {
    /* The other waits for a later cycle. Objects in a loop are never finalized. */
    ISOGC_ORDERED,
    /* The same, but this object's pointers into itself are no loop. */
    ISOGC_ORDERED_IGNORING_SELF,
    /* The other does not wait, so it may have been finalized already. Its memory is still there. */
    ISOGC_UNORDERED,
};

/* Once the object is unreachable, function(object, data) becomes due. `data` is a root until then,
 * so it must not lead to the object. This replaces any earlier finalizer; a NULL function removes
 * it, as you must before you pass the object to free or realloc. Returns 0, or -1 with errno set:
 * EINVAL for anything but the start of such an object, or ENOMEM. */
int isogc_set_finalizer(void *object, void (*function)(void *object, void *data), void *data,
                        enum isogc_order order);

/* Calls the finalizers that are due, on this thread, and returns how many. */
size_t isogc_run_finalizers(void);

/* A reference that does not keep its object. It is collected memory itself. */
typedef struct isogc_weak isogc_weak;

/* Fails with NULL, and errno as above. */
isogc_weak *isogc_weak_new(void *object);
/* The object, or NULL once it has been found unreachable. That is before its finalizer is due. */
void *isogc_weak_get(const isogc_weak *weak);

#ifdef __cplusplus
}
#endif

#endif
