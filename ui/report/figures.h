/* The report's headline numbers: one list behind the summary, the comparison and the JSON. */
#ifndef ISOGC_UI_REPORT_FIGURES_H
#define ISOGC_UI_REPORT_FIGURES_H

#include "ui/report/analysis.h"

typedef enum { AS_COUNT, AS_DURATION, AS_BYTES, AS_SHARE, AS_RATE } Style;

typedef struct {
    const char *key, *label;
    Style style;
    double value;      /* NAN if there is none */
    bool in_own_table; /* a report on one run shows it elsewhere */
} Figure;

enum { FIGURES = 23 };

void figures_of(const Report *report, Figure figures[FIGURES]);
Formatted format_as(Style style, double value);

#endif
