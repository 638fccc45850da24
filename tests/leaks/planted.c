/* A request handler with planted leaks, for comparing leak checkers: planted [REQUESTS].
 * Each allocation that is lost is marked LEAK; the unmarked ones are decoys that are not. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(clang-analyzer-unix.Malloc,bugprone-misplaced-pointer-*): planted on purpose
#define APART __attribute__((noinline))

/* Keeps the compiler from removing an allocation. */
static void *use(void *object) {
    __asm__ volatile("" : : "r"(object) : "memory");
    return object;
}

typedef struct Field {
    struct Field *next;
    char text[40];
} Field;

static void *volatile settings, *volatile cache[256], *volatile middle;

APART static void load_settings(void) {
    settings = calloc(1, 48); /* LEAK: once, and small */
    settings = calloc(1, 48);
    middle = (char *)malloc(1000) + 500;
}

APART static void load_table(void) {
    use(malloc(3 << 20)); /* LEAK: once, and large */
}

APART static Field *parse(unsigned request) {
    Field *fields = NULL;
    for (unsigned i = 0; i < 8; i++) {
        Field *field = malloc(sizeof *field);
        snprintf(field->text, sizeof field->text, "field-%u=%u", i, request);
        field->next = fields;
        fields = field;
    }
    return fields;
}

APART static void log_request(const Field *fields, unsigned request) {
    char *line = strdup(fields->text); /* LEAK: through libc, on an error path */
    if (request % 10 == 0) {
        use(line);
        return;
    }
    free(use(line));
}

static inline __attribute__((always_inline)) char *new_buffer(size_t size) {
    return memset(use(malloc(size)), ' ', size); /* LEAK: in an inlined function */
}

APART static void reply(unsigned request) {
    char *body = new_buffer(200);
    if (request % 3)
        free(body);
}

APART static void audit(void) {
    Field *head = use(calloc(1, sizeof *head)); /* LEAK: the head of a list */
    head->next = calloc(1, sizeof *head);       /* LEAK: indirectly, behind that head */
    use(head);
}

APART static void grow(void) {
    use(realloc(use(malloc(16)), 700)); /* LEAK: after growing */
}

APART static void remember(unsigned request) {
    free(cache[request % 256]);
    cache[request % 256] = malloc(64 + request % 900);
}

static void *work(void *unused) {
    for (int i = 0; i < 100; i++)
        use(aligned_alloc(64, 128)); /* LEAK: in a thread that has ended */
    return unused;
}

APART static unsigned serve(unsigned request) {
    unsigned sum = 0;
    Field *fields = parse(request);
    log_request(fields, request);
    reply(request);
    remember(request);
    if (request % 50 == 0)
        audit();
    if (request % 100 == 0)
        grow();
    for (Field *next; fields; fields = next) {
        for (const char *at = fields->text; *at; at++)
            sum = sum * 31 + (unsigned char)*at;
        next = fields->next;
        free(fields);
    }
    return sum;
}

int main(int argc, char **argv) {
    unsigned requests = argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : 1000, sum = 0;
    load_settings();
    load_table();
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    for (unsigned request = 0; request < requests; request++)
        sum += serve(request);
    printf("%u\n", sum);
    return 0;
}
// NOLINTEND(clang-analyzer-unix.Malloc,bugprone-misplaced-pointer-*)
