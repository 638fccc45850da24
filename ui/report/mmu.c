/* Slides a window over the stalls. The time lost in it is piecewise linear in its position, and
 * peaks only where it begins with a stall or ends with one, so only those positions are tried. */
#include "ui/report/mmu.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "agent/common/error.h"

/* Every length of window goes over this many pauses while they are in the processor's cache. */
enum { CACHED_STALLS = 1024, NEARBY = 16 };

int64_t mmu_window_ns(size_t index) {
    static const int64_t MS[WINDOWS] = {1,   2,   5,    10,   20,   50,   100,
                                        200, 500, 1000, 2000, 5000, 10000};
    return MS[index] * 1000000;
}

void timeline_add(Timeline *timeline, int64_t start_ns, int64_t end_ns, int64_t lost_ns) {
    Stall last = timeline->count ? timeline->stalls[timeline->count - 1] : (Stall){0};
    start_ns = start_ns > last.end_ns ? start_ns : last.end_ns;
    if (start_ns >= end_ns)
        return;
    lost_ns = lost_ns < end_ns - start_ns ? lost_ns : end_ns - start_ns;
    if (timeline->count == timeline->capacity)
        timeline->stalls =
            reserve(timeline->stalls, &timeline->capacity, timeline->count + 1, sizeof(Stall));
    timeline->stalls[timeline->count++] = (Stall){start_ns, end_ns, last.total_ns + lost_ns};
}

/* The first stall from `at` on that ends after the time. It is nearly always close by. */
static inline size_t seek(const Timeline *timeline, size_t at, int64_t time_ns) {
    const Stall *stalls = timeline->stalls;
    for (size_t step = NEARBY;
         at + step < timeline->count && stalls[at + step].end_ns <= time_ns;) {
        at += step;
        bool far = at + 2 * step < timeline->count && stalls[at + 2 * step].end_ns <= time_ns;
        step = far ? 2 * step : NEARBY;
    }
    while (at < timeline->count && stalls[at].end_ns <= time_ns)
        at++;
    return at;
}

/* All that was lost before the time. *at only moves forward. */
static inline int64_t lost_before(const Timeline *timeline, size_t *at, int64_t time_ns) {
    *at = seek(timeline, *at, time_ns);
    int64_t earlier = *at ? timeline->stalls[*at - 1].total_ns : 0;
    if (*at == timeline->count || timeline->stalls[*at].start_ns >= time_ns)
        return earlier;
    const Stall *stall = &timeline->stalls[*at];
    double density =
        (double)(stall->total_ns - earlier) / (double)(stall->end_ns - stall->start_ns);
    return earlier + (int64_t)(density * (double)(time_ns - stall->start_ns));
}

typedef struct {
    const Timeline *pauses;
    int64_t length_ns;
    Window worst;
    int64_t most_paused_ns; /* in any window */
    int64_t most_own_ns;    /* of one thread's own stalls, in any window tried so far */
} Search;

static int64_t window_start(const Stall *anchor, bool at_end, int64_t length_ns) {
    return at_end ? anchor->end_ns - length_ns : anchor->start_ns;
}

/* Tries the windows that begin, or that end, with each stall of `anchors`. */
static void slide(Search *search, const Timeline *anchors, bool at_ends, const Timeline *own) {
    size_t own_back = 0, own_front = 0, back = 0, front = 0;
    for (size_t i = 0; i < anchors->count && own_back < own->count; i++) {
        int64_t from = window_start(&anchors->stalls[i], at_ends, search->length_ns);
        int64_t to = from + search->length_ns;
        int64_t lost = lost_before(own, &own_front, to) - lost_before(own, &own_back, from);
        if (lost > search->most_own_ns)
            search->most_own_ns = lost;
        if (lost == 0 && own_back < own->count) { /* go on to the thread's next stall */
            size_t next = seek(anchors, i, own->stalls[own_back].start_ns - search->length_ns);
            i = next > i ? next - 1 : i;
        }
        if (lost + search->most_paused_ns <= search->worst.lost_ns)
            continue;
        lost += lost_before(search->pauses, &front, to) - lost_before(search->pauses, &back, from);
        if (lost > search->worst.lost_ns)
            search->worst = (Window){from, lost};
    }
}

/* The pauses whose windows could be the worst, were the most assists of any to fall in them. Most
 * cannot, which saves trying every pause for every thread. */
static Timeline promising_pauses(const Search *search, bool at_ends) {
    const Timeline *pauses = search->pauses;
    Timeline promising = {0};
    for (size_t i = 0, back = 0, front = 0; i < pauses->count; i++) {
        int64_t from = window_start(&pauses->stalls[i], at_ends, search->length_ns);
        int64_t lost = lost_before(pauses, &front, from + search->length_ns) -
                       lost_before(pauses, &back, from);
        if (lost + search->most_own_ns > search->worst.lost_ns)
            timeline_add(&promising, pauses->stalls[i].start_ns, pauses->stalls[i].end_ns, 0);
    }
    return promising;
}

static Window add_assists(Search search, const Timeline *threads, size_t thread_count) {
    for (size_t i = 0; i < 2 * thread_count && search.worst.lost_ns < search.length_ns; i++)
        slide(&search, &threads[i / 2], i % 2, &threads[i / 2]);
    for (int at_ends = 0; at_ends < 2 && thread_count; at_ends++) {
        Timeline anchors = promising_pauses(&search, at_ends);
        for (size_t i = 0; i < thread_count && search.worst.lost_ns < search.length_ns; i++)
            slide(&search, &anchors, at_ends, &threads[i]);
        free(anchors.stalls);
    }
    if (search.worst.lost_ns > search.length_ns) /* spread assists may lie over a pause */
        search.worst.lost_ns = search.length_ns;
    return search.worst;
}

/* Pauses are solid, so a window that begins with one is as bad as any. */
static void slide_over_pauses(const Timeline *pauses, size_t from, size_t to, size_t *reach,
                              int64_t length_ns, Window *worst) {
    const Stall *stalls = pauses->stalls, *last = stalls + *reach,
                *final = stalls + pauses->count - 1;
    int64_t earlier = from ? stalls[from - 1].total_ns : 0, most = worst->lost_ns;
    for (const Stall *first = stalls + from; first < stalls + to; earlier = first++->total_ns) {
        int64_t end = first->start_ns + length_ns;
        while (last < final && last[1].start_ns < end)
            last++;
        if (last->total_ns - earlier <= most)
            continue;
        int64_t lost = last->total_ns - earlier - (last->end_ns > end ? last->end_ns - end : 0);
        if (lost > most)
            *worst = (Window){first->start_ns, most = lost};
    }
    *reach = (size_t)(last - stalls);
}

void mmu_worst_windows(const Timeline *pauses, const Timeline *threads, size_t thread_count,
                       Window worst[WINDOWS]) {
    size_t reach[WINDOWS] = {0};
    memset(worst, 0, WINDOWS * sizeof *worst);
    for (size_t from = 0; from < pauses->count; from += CACHED_STALLS) {
        size_t to = pauses->count - from < CACHED_STALLS ? pauses->count : from + CACHED_STALLS;
        for (size_t i = 0; i < WINDOWS; i++)
            slide_over_pauses(pauses, from, to, &reach[i], mmu_window_ns(i), &worst[i]);
    }
    for (size_t i = 0; i < WINDOWS; i++)
        worst[i] = add_assists((Search){pauses, mmu_window_ns(i), worst[i], worst[i].lost_ns, 0},
                               threads, thread_count);
}
