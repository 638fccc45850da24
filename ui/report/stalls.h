/* The part of the analysis that reads pauses and assists. */
#ifndef ISOGC_UI_REPORT_STALLS_H
#define ISOGC_UI_REPORT_STALLS_H

#include "ui/report/analysis.h"

/* The cycles must have been read. */
bool stalls_analyse(Report *report, Error *error);

/* Which of PLOT_COLUMNS a time falls in. */
static inline size_t plot_column(uint64_t from_ns, uint64_t to_ns, uint64_t time_ns) {
    if (time_ns <= from_ns || time_ns >= to_ns)
        return time_ns <= from_ns ? 0 : PLOT_COLUMNS - 1;
    return (time_ns - from_ns) / ((to_ns - from_ns) / PLOT_COLUMNS + 1);
}

#endif
