/* The page's plots. `other`, if not NULL, is drawn beside or over the first. */
#ifndef ISOGC_UI_REPORT_PLOTS_H
#define ISOGC_UI_REPORT_PLOTS_H

#include "ui/report/analysis.h"

void plots_write(FILE *out, const Report *report, const Report *other)
    __attribute__((nonnull(1, 2)));

#endif
