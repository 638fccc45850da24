/* Shows what was lost, and where it was allocated. */
#ifndef ISOGC_UI_REPORT_LEAKS_H
#define ISOGC_UI_REPORT_LEAKS_H

#include <stdio.h>

#include "ui/report/ranking.h"

/* For the end of `isogc run`: a line for each of the `limit` sites at which its processes lost
 * most. Prints nothing if they lost nothing. */
void leaks_print_top(FILE *out, sqlite3 *db, uint64_t run, size_t limit);

typedef struct {
    uint64_t lost_bytes, reclaimed_bytes, kept_bytes;
    size_t unchecked; /* processes that allocated and never ran a global cycle */
} LeakTotals;

LeakTotals leaks_total(const Selection *selection);

void leaks_print_text(FILE *out, const Selection *selection, const Ranking *ranking, size_t limit);

/* The first `limit` sites, as a JSON array. */
void leaks_print_json_sites(FILE *out, const Ranking *ranking, size_t limit);

#endif
