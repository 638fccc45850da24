/* The functions of isogc.h. */
#include "isogc.h"
#include "libisogc/collect/allocate.h"
#include "libisogc/collect/assist.h"
#include "libisogc/collect/request.h"

EXPORT void *isogc_alloc(size_t bytes) {
    return allocate(KIND_COLLECTED, bytes);
}

EXPORT void *isogc_alloc_bytes(size_t bytes) {
    return allocate(KIND_BYTES, bytes);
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
    if ((uint8_t)(value / TIB) == HEAP_TOP_BYTE && !request_holds((Address)slot))
        request_publish(value);
}

EXPORT void *isogc_copy(void *to, const void *from, size_t bytes) {
    if (local.in_request && !request_holds((Address)to)) {
        /* The words that will be aligned once they have been copied. */
        for (size_t at = -(Address)to % sizeof(Address); at + sizeof(Address) <= bytes;
             at += sizeof(Address)) {
            Address word;
            memcpy(&word, (const char *)from + at, sizeof word);
            if ((uint8_t)(word / TIB) == HEAP_TOP_BYTE)
                request_publish(word);
        }
    }
    return memmove(to, from, bytes);
}
