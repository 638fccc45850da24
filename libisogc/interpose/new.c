/* C++'s new and delete.
 *
 * Every form is defined, or a second allocator's would be paired with ours. All but the four plain
 * ones are written in terms of those, as the standard says, so a program may replace just some. */
#include <dlfcn.h>

#include "libisogc/collect/allocate.h"

#define REPLACEABLE EXPORT __attribute__((weak))

typedef void *Operator(size_t bytes, size_t alignment);

/* The C++ library's version calls the new-handler, throws and catches. It may have been loaded
 * locally, by the caller's library. */
static Operator *of_cxx_library(const char *name, Operator *_Atomic *cache) {
    static const char *const libraries[] = {"libstdc++.so.6", "libc++abi.so.1"};
    Operator *found = peek(*cache);
    for (size_t i = 0; i < COUNT_OF(libraries) && !found; i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        found = library ? (Operator *)dlsym(library, name) : NULL;
    }
    if (!found)
        found = (Operator *)dlsym(RTLD_NEXT, name);
    poke(*cache, found);
    return found;
}

static void *fail_as_cxx_does(const char *name, size_t bytes, size_t alignment) {
    Operator *_Atomic uncached = NULL;
    Operator *real = of_cxx_library(name, &uncached);
    if (!real)
        die("operator new: out of memory for %zu bytes", bytes);
    return real(bytes, alignment);
}

static void *new_object(size_t bytes) {
    void *object = allocate_uninitialized(bytes, 0);
    return likely(object) ? object : fail_as_cxx_does("_Znwm", bytes, 0);
}

static void *new_aligned(size_t bytes, size_t alignment) {
    void *object = allocate_slowly(demand_aligned(KIND_MALLOC, bytes, alignment), CALLER);
    return likely(object) ? object : fail_as_cxx_does("_ZnwmSt11align_val_t", bytes, alignment);
}

REPLACEABLE void *_Znwm(size_t) __attribute__((alias("new_object")));
REPLACEABLE void *_ZnwmSt11align_val_t(size_t, size_t) __attribute__((alias("new_aligned")));

static void *new_array(size_t bytes) {
    return _Znwm(bytes);
}

REPLACEABLE void *_Znam(size_t) __attribute__((alias("new_array")));

REPLACEABLE void _ZdlPv(void *object) {
    release(object);
}

REPLACEABLE void _ZdlPvSt11align_val_t(void *object, size_t alignment) {
    (void)alignment;
    release(object);
}

REPLACEABLE void *_ZnamSt11align_val_t(size_t bytes, size_t alignment) {
    return _ZnwmSt11align_val_t(bytes, alignment);
}

/* Only C++ can catch what the plain form throws, so this goes to the C++ library unless the plain
 * form is ours and has memory. A std::nothrow_t is never looked at. */
#define NEW_WITHOUT_THROWING(name, is_plain, alignment)                                            \
    REPLACEABLE void *name(size_t bytes, size_t second) {                                          \
        static Operator *_Atomic cache;                                                            \
        void *object = is_plain ? allocate_uninitialized(bytes, 0) : NULL;                         \
        Operator *real = object ? NULL : of_cxx_library(#name, &cache);                            \
        return object ? object                                                                     \
               : real ? real(bytes, second)                                                        \
                      : allocate_slowly(demand_aligned(KIND_MALLOC, bytes, alignment), CALLER);    \
    }

NEW_WITHOUT_THROWING(_ZnwmRKSt9nothrow_t, _Znwm == new_object, GRANULE_BYTES);
NEW_WITHOUT_THROWING(_ZnamRKSt9nothrow_t, _Znwm == new_object && _Znam == new_array, GRANULE_BYTES);
NEW_WITHOUT_THROWING(_ZnwmSt11align_val_tRKSt9nothrow_t, false, second);
NEW_WITHOUT_THROWING(_ZnamSt11align_val_tRKSt9nothrow_t, false, second);

#define DELETE(name, call)                                                                         \
    REPLACEABLE void name(void *object, size_t second, size_t third) {                             \
        (void)second, (void)third;                                                                 \
        call;                                                                                      \
    }

DELETE(_ZdaPv, _ZdlPv(object));
DELETE(_ZdlPvm, _ZdlPv(object));
DELETE(_ZdaPvm, _ZdaPv(object, 0, 0));
DELETE(_ZdlPvRKSt9nothrow_t, _ZdlPv(object));
DELETE(_ZdaPvRKSt9nothrow_t, _ZdaPv(object, 0, 0));
DELETE(_ZdaPvSt11align_val_t, _ZdlPvSt11align_val_t(object, second));
DELETE(_ZdlPvmSt11align_val_t, _ZdlPvSt11align_val_t(object, third));
DELETE(_ZdaPvmSt11align_val_t, _ZdaPvSt11align_val_t(object, third, 0));
DELETE(_ZdlPvSt11align_val_tRKSt9nothrow_t, _ZdlPvSt11align_val_t(object, second));
DELETE(_ZdaPvSt11align_val_tRKSt9nothrow_t, _ZdaPvSt11align_val_t(object, second, 0));
