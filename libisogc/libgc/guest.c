/* The one symbol by which libgc.so.1 finds libisogc. No GC_ name is exported from libisogc, so
 * preloading it leaves a program's own libgc alone. */
#include "libisogc/libgc/interface.h"

EXPORT const Implementation *isogc_libgc_implementation(void) {
    return &implementation;
}
