/* A program linked with jemalloc, which takes malloc and jemalloc's own calls for one family. */
#include <dlfcn.h>
#include <malloc.h>

#include "tests/programs/harness.h"

void *mallocx(size_t bytes, int flags);
void *rallocx(void *object, size_t bytes, int flags);
size_t xallocx(void *object, size_t bytes, size_t extra, int flags);
size_t sallocx(const void *object, int flags);
void dallocx(void *object, int flags);
void sdallocx(void *object, size_t bytes, int flags);

enum { ALIGNED_TO_4096 = 12, ZEROED = 0x40 };

CASE(pointers_in_its_memory) {
    static void *volatile theirs;
    void *(*their_malloc)(size_t) =
        (void *(*)(size_t))dlsym(dlopen("libjemalloc.so.2", RTLD_NOW), "malloc");
    CHECK(their_malloc != malloc);
    bury(theirs = their_malloc(TREASURES * sizeof(void *)));
    prove();
}

CASE(its_memory_given_to_free) {
    for (size_t bytes = 8; bytes < MIB; bytes *= 3) {
        char *object = memset(mallocx(bytes, 0), 7, bytes);
        CHECK(malloc_usable_size(object) >= bytes);
        object = realloc(object, 4 * bytes);
        CHECK(object[bytes - 1] == 7);
        free(object);
        sdallocx(rallocx(mallocx(bytes, 0), 2 * bytes, 0), 2 * bytes, 0);
    }
}

CASE(our_memory_given_to_it) {
    for (size_t bytes = 8; bytes < MIB; bytes *= 3) {
        char *object = memset(malloc(bytes), 7, bytes);
        CHECK(sallocx(object, 0) >= bytes && xallocx(object, bytes, bytes, 0) >= bytes);
        object = rallocx(object, 4 * bytes + 64, ALIGNED_TO_4096 | ZEROED);
        CHECK(object[bytes - 1] == 7 && !object[4 * bytes + 63] && (uintptr_t)object % PAGE == 0);
        dallocx(object, 0);
        sdallocx(malloc(bytes), bytes, 0);
    }
}

/* malloc stops clearing a size whose slots have long held no pointer. */
CASE(growing_with_zeros) {
    for (int i = 0; i < 1000000; i++)
        free(memset(malloc(200), 7, 200));
    for (int i = 0; i < 100; i++) {
        char *object = rallocx(mallocx(8, ZEROED), 200, ZEROED);
        CHECK(!memchr(object, 7, 200));
        free(memset(object, 7, 200));
    }
}
