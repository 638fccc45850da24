/* Prints what the malloc family does at its edges, to be compared with what glibc's does. With an
 * argument, misuses it instead. */
#include <errno.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// NOLINTBEGIN(clang-analyzer-unix.Malloc,clang-analyzer-optin.portability.UnixAPI)

/* Volatile, so that the compiler does not object to them. */
static volatile size_t sizes[] = {
    0,     1,     15,    16,    17,      255,      256,      4095,        4096,         32767,
    32768, 65535, 65536, 65537, 1 << 20, 40 << 20, 1L << 50, PTRDIFF_MAX, SIZE_MAX - 1, SIZE_MAX};
static volatile size_t alignments[] = {0,  1,    4,       8,       16,       24,        32,
                                       64, 4096, 1 << 16, 1 << 21, 1L << 50, 1UL << 63, SIZE_MAX};

#define FOR_EACH(name, array)                                                                      \
    for (size_t at_##name = 0, name;                                                               \
         at_##name < sizeof array / sizeof *array && (name = array[at_##name], true); at_##name++)

static void describe(const char *call, size_t first, size_t bytes, size_t alignment, void *object) {
    printf("%s %zu %zu: ", call, first, bytes);
    if (!object) {
        printf("NULL, errno %d\n", errno);
    } else {
        size_t usable = malloc_usable_size(object);
        printf("aligned %d, roomy %d\n", (uintptr_t)object % alignment == 0, usable >= bytes);
        memset(object, 0xab, usable < 1 << 21 ? usable : 1 << 21);
    }
    errno = EDOM;
    free(object);
    if (errno != EDOM)
        puts("free changed errno");
}

static bool all_are(const char *bytes, size_t count, char value) {
    return !count || (bytes[0] == value && !memcmp(bytes, bytes + 1, count - 1));
}

static void plain_forms(size_t bytes) {
    describe("malloc", 0, bytes, 16, malloc(bytes));
    char *zeroed = calloc(1, bytes);
    printf("zeroed %d\n", zeroed && all_are(zeroed, bytes, 0));
    describe("calloc", 1, bytes, 16, zeroed);
    describe("realloc of NULL", 0, bytes, 16, realloc(NULL, bytes));
    describe("calloc", 1L << 62, bytes, 16, calloc(1L << 62, bytes));
    describe("reallocarray", SIZE_MAX / 2, bytes, 16, reallocarray(NULL, SIZE_MAX / 2, bytes));
    describe("valloc", 0, bytes, 4096, valloc(bytes));
    describe("pvalloc", 0, (bytes + 4095) / 4096 * 4096, 4096, pvalloc(bytes));
}

static void resizing(size_t from, size_t to) {
    char *object = from <= 1 << 20 ? malloc(from) : NULL;
    if (!object)
        return;
    memset(object, 7, from);
    errno = 0;
    char *resized = realloc(object, to);
    if (to)
        printf("kept %d\n", all_are(resized ? resized : object, from < to ? from : to, 7));
    describe("realloc", from, to, 16, resized);
    if (!resized && to)
        free(object);
}

static void aligned_forms(size_t alignment, size_t bytes) {
    size_t power = 16;
    while (power < alignment && power < 1L << 62)
        power *= 2;
    describe("memalign", alignment, bytes, power, memalign(alignment, bytes));
    /* What aligned_alloc does with the others changed in glibc 2.38. */
    if (alignment && !(alignment & (alignment - 1)))
        describe("aligned_alloc", alignment, bytes, power, aligned_alloc(alignment, bytes));
    void *object = &object;
    int error = posix_memalign(&object, alignment, bytes);
    printf("error %d, untouched %d\n", error, object == &object);
    if (!error)
        describe("posix_memalign", alignment, bytes, power, object);
}

static void statistics(void) {
    static void *objects[20000];
    size_t before = mallinfo2().uordblks;
    for (size_t i = 0; i < 20000; i++)
        objects[i] = memset(malloc(1000), 1, 1000);
    struct mallinfo2 full = mallinfo2();
    printf("in use grew %d, adds up %d\n", (full.uordblks - before) / 2000000 == 10,
           full.arena == full.uordblks + full.fordblks);
    /* The last stays, or glibc would trim unasked. */
    for (size_t i = 0; i < 20000 - 1; i++)
        free(objects[i]);
    printf("in use fell %d\n", mallinfo2().uordblks < before + 100000);
    printf("trimmed %d\n", malloc_trim(0));
    printf("usable size of NULL %zu\n", malloc_usable_size(NULL));
    printf("empty objects differ %d\n", malloc(0) != malloc(0));
}

static void misuse(const char *how, size_t bytes) {
    static _Alignas(16) char data[64];
    _Alignas(16) char stack[64] = {0};
    char *volatile object = calloc(1, bytes), *volatile other = malloc(bytes);
    if (!strcmp(how, "interior"))
        object += 16;
    else if (!strcmp(how, "unaligned"))
        object += 1;
    else if (!strcmp(how, "stack"))
        object = stack + 16;
    else if (!strcmp(how, "static"))
        object = data + 16;
    else if (!strcmp(how, "mapped"))
        object = (char *)mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 16;
    else
        free(object);
    if (!strcmp(how, "twice-apart"))
        free(other);
    if (!strcmp(how, "twice-after-trim"))
        malloc_trim(0);
    if (!strcmp(how, "realloc"))
        object = realloc(object, 2 * bytes);
    else
        free(object);
}

int main(int argc, char **argv) {
    if (argc == 3) {
        misuse(argv[1], strtoul(argv[2], NULL, 10));
        return 0;
    }
    statistics();
    FOR_EACH(bytes, sizes) {
        plain_forms(bytes);
        FOR_EACH(to, sizes) {
            resizing(bytes, to);
        }
        FOR_EACH(alignment, alignments) {
            aligned_forms(alignment, bytes);
        }
    }
    return 0;
}

// NOLINTEND(clang-analyzer-unix.Malloc,clang-analyzer-optin.portability.UnixAPI)
