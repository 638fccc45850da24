/* The functions of isogc_weak.h. */
#include <errno.h>

#include "isogc_weak.h"
#include "libisogc/collect/allocate.h"
#include "libisogc/collect/finalizers.h"
#include "libisogc/collect/links.h"

struct isogc_weak {
    void *object;
};

_Static_assert((int)ISOGC_ORDERED == ORDER_BEFORE_REFERENTS &&
                   (int)ISOGC_ORDERED_IGNORING_SELF == ORDER_IGNORING_SELF &&
                   (int)ISOGC_UNORDERED == ORDER_NONE,
               "the orders are passed on as they are");

/* Memory from malloc is kept when in doubt, and a movable object has no lasting address. */
static bool is_collected_object(void *object) {
    Address address = (Address)object;
    if (!heap_holds(address) || address % GRANULE_BYTES || peek(*state_of(address)) <= STATE_CACHED)
        return false;
    Kind kind = peek(block_at(block_index(address))->kind);
    return kind == KIND_COLLECTED || kind == KIND_BYTES;
}

EXPORT int isogc_set_finalizer(void *object, void (*function)(void *, void *), void *data,
                               enum isogc_order order) {
    bool valid = is_collected_object(object) && (unsigned)order <= ISOGC_UNORDERED;
    if (valid && finalizer_exchange(object, &(Finalizer){function, data}, (Order)order))
        return 0;
    errno = valid ? ENOMEM : EINVAL;
    return -1;
}

EXPORT size_t isogc_run_finalizers(void) {
    return finalizers_run(SIZE_MAX);
}

EXPORT isogc_weak *isogc_weak_new(void *object) {
    if (!is_collected_object(object)) {
        errno = EINVAL;
        return NULL;
    }
    isogc_weak *weak = allocate(KIND_BYTES, sizeof *weak);
    if (!weak)
        return NULL;
    weak->object = object;
    if (link_add(LINK_SHORT, &weak->object, object, true) != LINK_NO_MEMORY)
        return weak;
    errno = ENOMEM;
    return NULL;
}

EXPORT void *isogc_weak_get(const isogc_weak *weak) {
    return link_read(&weak->object);
}
