/* Preloaded into one of libgc's clients: times each stop of the world by the events that either
 * library gives, and prints the longest in milliseconds at exit. */
#include <gc/gc.h>
#include <stdio.h>
#include <time.h>

static double stopped_ms, longest_ms;

static void hear(GC_EventType event) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double now_ms = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
    if (event == GC_EVENT_PRE_STOP_WORLD)
        stopped_ms = now_ms;
    else if (event == GC_EVENT_POST_START_WORLD && now_ms - stopped_ms > longest_ms)
        longest_ms = now_ms - stopped_ms;
}

__attribute__((constructor)) static void listen(void) {
    GC_set_on_collection_event(hear);
}

__attribute__((destructor)) static void report(void) {
    if (longest_ms > 0)
        fprintf(stderr, "longest pause %f\n", longest_ms);
}
