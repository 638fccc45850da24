/* The report's tables, as cells of safe text that the terminal and the page both lay out. */
#ifndef ISOGC_UI_REPORT_TABLES_H
#define ISOGC_UI_REPORT_TABLES_H

#include "ui/report/analysis.h"

enum { MOST_TABLES = 10 };

typedef struct {
    const char *title;
    const char *alignment; /* 'l' or 'r' for each column */
    bool headed;           /* the first row names the columns */
    bool leading;          /* on the page, it comes before the plots */
    char **cells;          /* row after row */
    size_t count, capacity;
} Table;

typedef struct {
    Table tables[MOST_TABLES];
    size_t count;
} Tables;

/* With `other`, the tables set the two side by side. Tables with no rows are left out. */
Tables tables_for(const Report *report, const Report *other);
void tables_free(Tables *tables);

#endif
