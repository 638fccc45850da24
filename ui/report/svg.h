/* Draws a plot's frame, axes and legend as inline SVG, and places points in it. */
#ifndef ISOGC_UI_REPORT_SVG_H
#define ISOGC_UI_REPORT_SVG_H

#include "ui/report/figures.h"

typedef struct {
    Style style;
    double low, high; /* a logarithmic axis is widened to whole decades */
    bool logarithmic;
    const char *title;
} Axis;

/* A key's colour is its position, as the classes c0, c1 and so on of the page's style. */
typedef struct {
    FILE *out;
    const char *title, *subject; /* the subject is untrusted text, or NULL */
    Axis x, y;
    const char *keys[6]; /* untrusted text; ends with NULL */
    bool half;           /* of the page's width */
} Plot;

void plot_begin(Plot *plot);
void plot_end(const Plot *plot);

/* Where a value is drawn; values beyond the axis are drawn at its end. */
double plot_x(const Plot *plot, double value);
double plot_y(const Plot *plot, double value);

/* Between these, write a path's data. `kind` is "line", "area", "bars" or "dots". */
void plot_begin_path(const Plot *plot, const char *kind, size_t key);
void plot_end_path(const Plot *plot);
void plot_point(const Plot *plot, char command, double x, double y);

void html_write_text(FILE *out, const char *text);

#endif
