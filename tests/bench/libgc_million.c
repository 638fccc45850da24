/* What a million finalizers and links do to pauses, and to the longest allocation, while their
 * objects live and when they all die at once. Link it with -lgc, and run it on either library with
 * the number of entries. */
#include <gc/gc.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { OBJECTS = 1000000 };

static double stopped_ms, longest_pause_ms;
static long finalized;

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void hear(GC_EventType event) {
    if (event == GC_EVENT_PRE_STOP_WORLD)
        stopped_ms = now_ms();
    else if (event == GC_EVENT_POST_START_WORLD && now_ms() - stopped_ms > longest_pause_ms)
        longest_pause_ms = now_ms() - stopped_ms;
}

static void finalize(void *object, void *data) {
    (void)object, (void)data;
    finalized++;
}

/* Some of the garbage lives long enough to bring on global cycles. */
static void churn(const char *phase) {
    enum { RING = 1 << 15 };
    void **ring = GC_malloc(RING * sizeof *ring);
    double longest_ms = longest_pause_ms = 0;
    for (long i = 0; i < 1500000; i++) {
        double start = now_ms();
        ring[i % RING] = GC_malloc(400);
        double took = now_ms() - start;
        longest_ms = took > longest_ms ? took : longest_ms;
    }
    printf("%s: longest pause %.2f ms, longest allocation %.2f ms, %ld finalized\n", phase,
           longest_pause_ms, longest_ms, finalized);
}

int main(int argc, char **argv) {
    long entries = argc > 1 ? atol(argv[1]) : OBJECTS;
    GC_INIT();
    GC_set_on_collection_event(hear);
    void **objects = GC_malloc(OBJECTS * sizeof *objects);
    void **links = GC_malloc_atomic_uncollectable(OBJECTS * sizeof *links);
    for (long i = 0; i < OBJECTS; i++) {
        links[i] = objects[i] = GC_malloc(24);
        if (i < entries) {
            GC_general_register_disappearing_link(&links[i], objects[i]);
            GC_register_finalizer_no_order(objects[i], finalize, NULL, NULL, NULL);
        }
    }
    churn("alive");
    for (long i = 0; i < OBJECTS; i++)
        ((void *volatile *)objects)[i] = NULL;
    churn("dying");
    return 0;
}
