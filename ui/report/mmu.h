/* Minimum mutator utilisation: over every window of a given length, the least share of it that a
 * thread had for the program's own work. A thread loses every pause, and its own assists. */
#ifndef ISOGC_UI_REPORT_MMU_H
#define ISOGC_UI_REPORT_MMU_H

#include <stddef.h>
#include <stdint.h>

/* The time lost is spread evenly from start to end. A pause loses all of it. */
typedef struct {
    int64_t start_ns, end_ns;
    int64_t total_ns; /* lost in this stall and all before it */
} Stall;

/* Stalls in order, none overlapping. Starts zeroed; free `stalls` afterwards. */
typedef struct {
    Stall *stalls;
    size_t count, capacity;
} Timeline;

/* Stalls must come in order of their end. What overlaps the one before is cut off. */
void timeline_add(Timeline *timeline, int64_t start_ns, int64_t end_ns, int64_t lost_ns);

typedef struct {
    int64_t start_ns, lost_ns;
} Window;

/* The lengths are 1, 2 and 5 times each power of ten, from 1 ms to 10 s. */
enum { WINDOWS = 13, WINDOWS_IN_DECADE = 3 };
int64_t mmu_window_ns(size_t index);

/* The window of each length that loses most to pauses, and to the assists of any one thread. */
void mmu_worst_windows(const Timeline *pauses, const Timeline *threads, size_t thread_count,
                       Window worst[WINDOWS]);

#endif
