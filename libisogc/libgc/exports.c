/* What libgc.so.1 exports. Each function is a jump through a table: to libisogc's copy of it if
 * that library is loaded, so that there is one collector, and otherwise to our own. */
#include "libisogc/collect/allocate.h"
#include "libisogc/libgc/interface.h"

#define EXPORTED_VARIABLE(type, name, initial) EXPORT type GC_##name = initial;
#define ACCESSORS_OF(name, variable)                                                               \
    EXPORT void GC_set_##name(__typeof__(variable) value) {                                        \
        variable = value;                                                                          \
    }                                                                                              \
    EXPORT __typeof__(variable) GC_get_##name(void) {                                              \
        return variable;                                                                           \
    }
#define ACCESSORS(name) ACCESSORS_OF(name, GC_##name)
#define SETTING(type, name, initial)                                                               \
    static type GC_##name = initial;                                                               \
    ACCESSORS(name)

LIBGC_VARIABLES(EXPORTED_VARIABLE)
LIBGC_SETTINGS(SETTING)
LIBGC_ACCESSORS(ACCESSORS)
ACCESSORS_OF(warn_proc, GC_current_warn_proc)

EXPORT size_t GC_get_gc_no(void) {
    return GC_gc_no;
}

EXPORT int GC_get_parallel(void) {
    return GC_parallel;
}

/* The loader goes by its caller to expand $ORIGIN and to search, so this must stay a jump. */
__asm__(
    ".text\n.globl GC_dlopen\n.type GC_dlopen, @function\nGC_dlopen: jmp *dlopen@GOTPCREL(%rip)");

#define TARGET(name) static Callback *target_##name __attribute__((used));
#define JUMP(name, other)                                                                          \
    __asm__(".text\n.p2align 3\n.globl GC_" #name "\n.type GC_" #name ", @function\nGC_" #name     \
            ": jmp *target_" #other "(%rip)");
#define OWN_JUMP(name) JUMP(name, name)

LIBGC_FUNCTIONS(TARGET, LIBGC_SKIP)
LIBGC_OTHER_FUNCTIONS(OWN_JUMP, JUMP)

/* The two commonest try our own fast path before they jump. It fails if libisogc is loaded, since
 * our own collector then never starts. The core counts a spare byte of its own. */

INLINE void *jump_to_malloc(Demand demand, Address caller) {
    (void)caller;
    Callback *target = demand.kind == KIND_BYTES ? target_malloc_atomic : target_malloc;
    return ((void *(*)(size_t))target)(demand.bytes + !GC_all_interior_pointers);
}

INLINE void *take_or_jump(Kind kind, size_t bytes) {
    if (likely(GC_all_interior_pointers))
        return allocate_or(jump_to_malloc, (Demand){.bytes = bytes, .kind = kind}, false, 0);
    return allocate_or(jump_to_malloc, (Demand){.bytes = bytes - 1, .kind = kind}, false, 0);
}

EXPORT void *GC_malloc(size_t bytes) {
    return take_or_jump(KIND_COLLECTED, bytes);
}

EXPORT void *GC_malloc_atomic(size_t bytes) {
    return take_or_jump(KIND_BYTES, bytes);
}

const Implementation *isogc_libgc_implementation(void) __attribute__((weak, visibility("default")));

/* The loader runs this before the constructors of whatever links libgc. */
__attribute__((constructor)) static void choose_implementation(void) {
    const Implementation *chosen =
        isogc_libgc_implementation ? isogc_libgc_implementation() : &implementation;
    if (chosen->bytes != implementation.bytes ||
        strcmp(chosen->version, implementation.version) != 0)
        die("libgc.so.1 (%s) and libisogc.so (%s) come from different builds",
            implementation.version, chosen->version);
#define AIM(name) target_##name = chosen->functions[FUNCTION_##name];
    LIBGC_FUNCTIONS(AIM, LIBGC_SKIP)
#define LOCATE(type, name, initial) &GC_##name,
    chosen->attach(&(Variables){LIBGC_VARIABLES(LOCATE) LIBGC_SETTINGS(LOCATE)},
                   chosen == &implementation);
}
