/* Reaching the functions that ours stand in front of. */
#ifndef ISOGC_INTERPOSE_REAL_H
#define ISOGC_INTERPOSE_REAL_H

#include <errno.h>

#include "libisogc/os/base.h"

/* Every wrapped function takes at most six integers or pointers, and returns one. */
typedef long AnyFunction(long, long, long, long, long, long);

typedef struct {
    _Alignas(32) const char *name;
    AnyFunction *_Atomic function;
    _Atomic bool is_foreign; /* it is some other library's wrapper, which may do anything */
} Real;

AnyFunction *real_resolve(Real *real);

INLINE AnyFunction *real_function(Real *real) {
    AnyFunction *function = peek(real->function);
    return likely(function) ? function : real_resolve(real);
}

/* A raw system call's result, as the C library would give it. */
INLINE long with_errno(long result) {
    if (result >= 0 || result < -4095)
        return result;
    errno = (int)-result;
    return -1;
}

/* The linker gathers these, so that they are all looked up when the library loads: dlsym must not
 * be called from a signal handler or a vfork child. */
#define DEFINE_REAL(symbol)                                                                        \
    static Real real_##symbol                                                                      \
        __attribute__((used, section("isogc_reals"), aligned(32))) = {.name = #symbol}

/* The real function, with its declared type. */
#define REAL(name) ((__typeof__(&name))(void (*)(void))real_function(&real_##name))

/* Defines the exported function `name` as taking the six registers, whatever its declared type.
 * ARGUMENTS passes them on. */
#define WRAPPER(name)                                                                              \
    DEFINE_REAL(name);                                                                             \
    EXPORT long wrap_##name(long, long, long, long, long, long) __asm__(#name);                    \
    long wrap_##name(long a, long b, long c, long d, long e, long f)
#define ARGUMENTS a, b, c, d, e, f
#define CALL_REAL(name) real_function (&real_##name)(ARGUMENTS)

#endif
