/* The functions of isogc.h. */
#include <errno.h>

#include "isogc.h"
#include "libisogc/collect/allocate.h"
#include "libisogc/collect/assist.h"
#include "libisogc/collect/movable.h"
#include "libisogc/collect/request.h"

EXPORT void *isogc_alloc(size_t bytes) {
    return allocate(KIND_COLLECTED, bytes);
}

EXPORT void *isogc_alloc_bytes(size_t bytes) {
    return allocate(KIND_BYTES, bytes);
}

EXPORT const isogc_layout *isogc_declare_layout(size_t bytes, const size_t *offsets, size_t count) {
    Thread *thread = current_thread();
    if (!thread)
        die("isogc_declare_layout: out of memory");
    return movable_declare(thread, bytes, offsets, count);
}

INLINE void *allocate_movable(const Layout *layout, size_t count) {
    if (unlikely(!layout))
        die("isogc_alloc_movable: the layout is NULL");
    size_t bytes;
    if (unlikely(__builtin_mul_overflow(layout->bytes, count, &bytes) || bytes >= ZONE_BYTES)) {
        errno = ENOMEM;
        return NULL;
    }
    /* The spare byte that every slot has is part of the trailer. */
    void *object = allocate(KIND_MOVABLE, bytes + sizeof(Trailer) - 1);
    if (likely(object))
        poke(trailer_of((Address)object, slot_bytes(span_of((Address)object)))->layout, layout->id);
    return object;
}

EXPORT void *isogc_alloc_movable(const isogc_layout *layout) {
    return allocate_movable(layout, 1);
}

EXPORT void *isogc_alloc_movable_array(const isogc_layout *layout, size_t count) {
    return allocate_movable(layout, count);
}

EXPORT void isogc_pin(const void *object) {
    movable_pin((Address)object);
}

EXPORT void isogc_unpin(const void *object) {
    movable_unpin((Address)object);
}

EXPORT void isogc_collect(void) {
    Thread *thread = current_thread();
    if (thread)
        assist_collect(thread, TRIGGER_EXPLICIT, true);
}

EXPORT void isogc_request_begin(void) {
    Thread *thread = current_thread();
    if (!thread)
        die("isogc_request_begin: out of memory");
    request_begin(thread);
}

EXPORT void isogc_request_end(void) {
    request_end();
}

EXPORT void isogc_publish(void *object) {
    if (local.in_request)
        request_publish((Address)object);
}

EXPORT void isogc_barrier_slowly(const volatile void *slot, uintptr_t value) {
    request_barrier((Address)slot, value);
}

EXPORT void *isogc_copy(void *to, const void *from, size_t bytes) {
    if (local.in_request && !request_holds((Address)to)) {
        /* The words that will be aligned once they have been copied. */
        for (size_t at = -(Address)to % sizeof(Address); at + sizeof(Address) <= bytes;
             at += sizeof(Address)) {
            Address word;
            memcpy(&word, (const char *)from + at, sizeof word);
            if (may_be_pointer(word))
                request_publish(word);
        }
    }
    return memmove(to, from, bytes);
}
