/* The table of this library's functions. Their true types are known only where they are defined. */
#include "libisogc/libgc/interface.h"

#define DECLARE(name) HIDDEN Callback gc_##name;
#define ADDRESS(name) gc_##name,

LIBGC_FUNCTIONS(DECLARE, LIBGC_SKIP)

const Implementation implementation = {
    ISOGC_VERSION, sizeof implementation, gc_attach, {LIBGC_FUNCTIONS(ADDRESS, LIBGC_SKIP)}};
