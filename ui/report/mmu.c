/* Slides a window over the stalls. The time lost in it is piecewise linear in its position, and
 * peaks only where it begins with a stall or ends with one, so only those positions are tried. */
#include "ui/report/mmu.h"

#include <stdbool.h>

#include "ui/common/error.h"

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
    size_t step = 1;
    while (at < timeline->count && timeline->stalls[at].end_ns <= time_ns) {
        bool leap = at + step < timeline->count && timeline->stalls[at + step].end_ns <= time_ns;
        at += leap ? step : 1;
        step = leap ? 2 * step : step / 2 + 1;
    }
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

/* Tries the windows that begin, or that end, with each stall of `anchors`, and that touch a stall
 * of `own`. The others lose only to pauses, and have been tried. */
static void slide(const Timeline *anchors, bool at_ends, const Timeline *own,
                  const Timeline *shared, int64_t length_ns, Window *worst) {
    size_t own_from = 0, own_to = 0, shared_from = 0, shared_to = 0;
    for (size_t i = 0; i < anchors->count; i++) {
        const Stall *anchor = &anchors->stalls[i];
        int64_t from = at_ends ? anchor->end_ns - length_ns : anchor->start_ns,
                to = from + length_ns;
        int64_t lost = -lost_before(own, &own_from, from);
        if (own_from == own->count)
            return;
        if (own->stalls[own_from].start_ns > to) {
            size_t next = seek(anchors, i, own->stalls[own_from].start_ns - length_ns);
            i = next > i ? next - 1 : i;
            continue;
        }
        lost += lost_before(own, &own_to, to) + lost_before(shared, &shared_to, to) -
                lost_before(shared, &shared_from, from);
        if (lost > worst->lost_ns)
            *worst = (Window){from, lost};
    }
}

/* Pauses are solid, so a window that begins with one is as bad as any. */
static Window worst_of_pauses(const Timeline *pauses, int64_t length_ns) {
    Window worst = {0};
    const Stall *end = pauses->stalls + pauses->count, *last = pauses->stalls;
    int64_t earlier = 0;
    for (const Stall *first = pauses->stalls; first < end; earlier = first++->total_ns) {
        int64_t to = first->start_ns + length_ns;
        while (last + 1 < end && last[1].start_ns < to)
            last++;
        int64_t lost = last->total_ns - earlier - (last->end_ns > to ? last->end_ns - to : 0);
        if (lost > worst.lost_ns)
            worst = (Window){first->start_ns, lost};
    }
    return worst;
}

Window mmu_worst_window(const Timeline *pauses, const Timeline *threads, size_t thread_count,
                        int64_t length_ns) {
    Window paused = pauses->count ? worst_of_pauses(pauses, length_ns) : (Window){0};
    Window worst = paused;
    for (size_t i = 0; i < thread_count && worst.lost_ns < length_ns; i++) {
        const Timeline *own = &threads[i];
        if (own->count == 0 ||
            own->stalls[own->count - 1].total_ns + paused.lost_ns <= worst.lost_ns)
            continue;
        for (int at_ends = 0; at_ends < 2; at_ends++) {
            slide(own, at_ends, own, pauses, length_ns, &worst);
            slide(pauses, at_ends, own, pauses, length_ns, &worst);
        }
    }
    worst.lost_ns = worst.lost_ns < length_ns ? worst.lost_ns : length_ns;
    return worst;
}
