/* Lists the headline numbers. */
#include "ui/report/figures.h"

#include <math.h>
#include <string.h>

static double mmu_at(const Report *report, uint64_t length_ns) {
    for (size_t i = 0; i < WINDOWS; i++)
        if (report->mmu[i].length_ns == length_ns && report->mmu[i].process)
            return report->mmu[i].utilisation;
    return NAN;
}

static double known_if(bool known, double value) {
    return known ? value : NAN;
}

#define PAUSE_FIGURE(name, label, thousandths)                                                     \
    {"pause_" #name, "pause " label, AS_DURATION,                                                  \
     known_if(report->pauses.count, (double)report->pauses.name), true},

void figures_of(const Report *report, Figure figures[FIGURES]) {
    const Account *sum = &report->sum;
    const Selection *selection = &report->selection;
    const Figure list[] = {
        {"duration_ns", "time recorded", AS_DURATION,
         (double)(selection->to_ns - selection->from_ns), true},
        {"cycles", "cycles", AS_COUNT, (double)sum->cycles, false},
        {"pauses", "pauses", AS_COUNT, (double)sum->pauses, true},
        PERCENTILES(PAUSE_FIGURE){"pause_ns", "time paused", AS_DURATION, (double)sum->pause_ns,
                                  false},
        {"assist_ns", "time in assists, all threads", AS_DURATION, (double)sum->assist_ns, false},
        {"longest_assist_ns", "longest assist", AS_DURATION,
         known_if(sum->longest_slice_ns, (double)sum->longest_slice_ns), false},
        {"collector_share", "collector's share of a thread", AS_SHARE,
         report_collector_share(report), false},
        {"mmu_1ms", "utilisation, worst 1 ms", AS_SHARE, mmu_at(report, MILLISECOND), true},
        {"mmu_10ms", "utilisation, worst 10 ms", AS_SHARE, mmu_at(report, 10 * MILLISECOND), true},
        {"mmu_100ms", "utilisation, worst 100 ms", AS_SHARE, mmu_at(report, 100 * MILLISECOND),
         true},
        {"allocated_bytes", "allocated", AS_BYTES, (double)sum->allocated_bytes, false},
        {"peak_used_bytes", "peak heap in use", AS_BYTES, (double)sum->peak_used_bytes, false},
        {"peak_committed_bytes", "peak heap committed", AS_BYTES, (double)sum->peak_committed_bytes,
         false},
        {"reclaimed_bytes", "reclaimed", AS_BYTES, (double)sum->reclaimed_bytes, false},
        {"private_share", "private share of that", AS_SHARE,
         known_if(sum->reclaimed_bytes, report_private_share(report)), false},
        {"published_bytes", "published", AS_BYTES, (double)sum->published_bytes, false},
        {"lost_bytes", "lost", AS_BYTES, (double)sum->lost_bytes, false},
        {"lost_bytes_per_second", "leak rate", AS_RATE, report_leak_rate(report), false},
    };
    _Static_assert(sizeof list == FIGURES * sizeof *list, "FIGURES counts them");
    memcpy(figures, list, sizeof list);
}

Formatted format_as(Style style, double value) {
    if (isnan(value))
        return (Formatted){"-"};
    uint64_t whole = value < 0x1p63 ? (uint64_t)(value + 0.5) : INT64_MAX;
    switch (style) {
    case AS_COUNT:
        return format_count(whole);
    case AS_DURATION:
        return format_duration(whole);
    case AS_BYTES:
        return format_bytes(whole);
    case AS_SHARE:
        return format_share(value);
    default:
        return format_rate(value);
    }
}
