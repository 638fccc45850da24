/* C++'s new and delete.
 *
 * Only the four plain forms are defined. The C++ library writes all the others in terms of these,
 * so a program that replaces some of its own still gets what the standard promises. */
#include <dlfcn.h>

#include "libisogc/collect/allocate.h"

/* The C++ library's version tries malloc again, calls the new-handler and throws. It may have been
 * loaded locally, by the caller's library. */
static void *fail_as_cxx_does(const char *name, size_t bytes, size_t alignment) {
    static const char *const libraries[] = {"libstdc++.so.6", "libc++abi.so.1"};
    void *(*real)(size_t, size_t) = NULL;
    for (size_t i = 0; i < COUNT_OF(libraries) && !real; i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        real = library ? (void *(*)(size_t, size_t))dlsym(library, name) : NULL;
    }
    if (!real)
        real = (void *(*)(size_t, size_t))dlsym(RTLD_NEXT, name);
    if (!real)
        die("operator new: out of memory for %zu bytes", bytes);
    return real(bytes, alignment);
}

EXPORT void *_Znwm(size_t bytes) {
    void *object = allocate(KIND_MALLOC, bytes);
    return likely(object) ? object : fail_as_cxx_does("_Znwm", bytes, 0);
}

EXPORT void *_ZnwmSt11align_val_t(size_t bytes, size_t alignment) {
    void *object = allocate_slowly(KIND_MALLOC, bytes, alignment, CALLER);
    return likely(object) ? object : fail_as_cxx_does("_ZnwmSt11align_val_t", bytes, alignment);
}

EXPORT void _ZdlPv(void *object) {
    release(object);
}

EXPORT void _ZdlPvSt11align_val_t(void *object, size_t alignment) {
    (void)alignment;
    release(object);
}
