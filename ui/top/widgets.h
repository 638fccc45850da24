/* What the panels are made of: tables, bars, and numbers short enough for a column. */
#ifndef ISOGC_UI_TOP_WIDGETS_H
#define ISOGC_UI_TOP_WIDGETS_H

#include "ui/top/view.h"

Formatted short_bytes(uint64_t bytes); /* "0", "512B", "1.50M" */
Formatted short_duration(uint64_t ns); /* "312us", "1.25ms" */
Formatted short_count(uint64_t count); /* "9999", "12.3k" */
Formatted short_share(uint64_t millionths);

/* "2s" for "2.00s": for round numbers on an axis. */
Formatted axis_duration(uint64_t ns);

/* The local time of day, "08:13:25.123", with 0 or 3 decimals. */
Formatted time_of_day(uint64_t unix_ns, bool milliseconds);

/* The phase as a word, or "ended"; and its colour. */
const char *entry_phase(const Entry *entry);
Style entry_phase_style(const Entry *entry);
Style phase_style(uint64_t phase);

/* `calm` within the budget, a warning past it, bad past twice. */
Style pause_style(uint64_t duration_ns, uint64_t budget_ns, Style calm);

/* From 0 to 1, and 0 if there is no whole. */
double fraction(uint64_t part, uint64_t whole);

/* Bars in eighths of a cell. A share above 0 always shows. */
void draw_rising_bar(Area area, int x, double share, Style style);
void draw_level_bar(Area area, int y, double share, Style style);

/* A dim line in the middle of a panel that has nothing to show. */
void draw_placeholder(Area area, const char *text);

typedef struct {
    const char *title;
    int width; /* negative to align left; 0 takes the rest */
    int needs; /* the column is left out of a narrower table */
} Column;

/* for (table = table_begin(...); table_next_row(&table);) table_cell(...) for each column */
typedef struct {
    Area area;
    const Column *columns;
    View *view;
    const Scroll *scroll;
    int row, first, end;
    int column, x;
    bool after_number; /* the last cell was aligned right */
    bool tight;        /* no extra gap parts such a cell from text after it */
} Table;

/* Draws the titles, which end with a column of width 0. With a scroll, the table has a cursor and
 * its rows can be clicked. */
Table table_begin(Area area, const Column *columns, size_t rows, View *view, Scroll *scroll);
bool table_next_row(Table *table);
void table_cell(Table *table, Style style, const char *text);

/* The next cell's space, to draw in by hand. It is empty if the column is left out. */
Area table_space(Table *table);

/* The style, unless the row has the cursor. */
Style table_style(const Table *table, Style style);

#endif
