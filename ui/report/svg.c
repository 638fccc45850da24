/* Axes with round ticks, in the units that the rest of the report uses. */
#include "ui/report/svg.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "agent/common/text.h"

enum {
    FULL_WIDTH = 940,
    HALF_WIDTH = 460,
    HEIGHT = 250,
    LEFT = 68,
    RIGHT = 26,
    TOP = 10,
    BOTTOM = 42
};

void html_write_text(FILE *out, const char *text) {
    char *safe = text_make_safe(checked(strdup(text)));
    for (const char *at = safe; *at; at++)
        if (strchr("<>&\"'", *at))
            fprintf(out, "&#%d;", *at);
        else
            fputc(*at, out);
    free(safe);
}

static int width_of(const Plot *plot) {
    return plot->half ? HALF_WIDTH : FULL_WIDTH;
}

static double fraction(const Axis *axis, double value) {
    value = fmin(fmax(value, axis->low), axis->high);
    return axis->logarithmic ? log(value / axis->low) / log(axis->high / axis->low)
                             : (value - axis->low) / (axis->high - axis->low);
}

double plot_x(const Plot *plot, double value) {
    return LEFT + fraction(&plot->x, value) * (width_of(plot) - LEFT - RIGHT);
}

double plot_y(const Plot *plot, double value) {
    return HEIGHT - BOTTOM - fraction(&plot->y, value) * (HEIGHT - TOP - BOTTOM);
}

/* The least round step that gives at most `ticks` of them. */
static double step_of(const Axis *axis, int ticks) {
    static const double CLOCK_SECONDS[] = {15,  30,   60,   120,  300,   600,
                                           900, 1800, 3600, 7200, 21600, 43200};
    double least = (axis->high - axis->low) / ticks, unit = 1;
    if (axis->style == AS_BYTES)
        return exp2(ceil(log2(fmax(least, 1))));
    if (axis->style == AS_DURATION && least > 10.0 * SECOND) {
        for (size_t i = 0; i < sizeof CLOCK_SECONDS / sizeof *CLOCK_SECONDS; i++)
            if (CLOCK_SECONDS[i] * SECOND >= least)
                return CLOCK_SECONDS[i] * SECOND;
        unit = DAY;
    }
    least = axis->style == AS_SHARE ? least : fmax(least / unit, 1);
    double decade = pow(10, floor(log10(least))), digit = least / decade;
    return unit * decade * (digit <= 1.001 ? 1 : digit <= 2.001 ? 2 : digit <= 5.001 ? 5 : 10);
}

static void fit(Axis *axis, bool vertical) {
    if (axis->logarithmic) {
        axis->low = pow(10, floor(log10(fmax(axis->low, 1)) + 1e-9));
        axis->high = pow(10, ceil(log10(fmax(axis->high, 10 * axis->low)) - 1e-9));
        return;
    }
    axis->high = fmax(axis->high, axis->low + 1);
    if (vertical)
        axis->high = step_of(axis, 5) * ceil(axis->high / step_of(axis, 5) - 1e-9);
}

static void draw_ticks(const Plot *plot, const Axis *axis) {
    bool vertical = axis == &plot->y;
    double step = axis->logarithmic ? 0 : step_of(axis, vertical || plot->half ? 5 : 10);
    for (int i = 0;; i++) {
        double value = axis->logarithmic ? axis->low * pow(10, i) : axis->low + i * step;
        if (value > axis->high * 1.0001)
            return;
        double x = vertical ? LEFT : plot_x(plot, value);
        double y = vertical ? plot_y(plot, value) : HEIGHT - BOTTOM;
        fprintf(plot->out,
                "<path class=\"grid\" d=\"M%.1f %.1f%c%d\"/>"
                "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%s</text>\n",
                x, y, vertical ? 'H' : 'V', vertical ? width_of(plot) - RIGHT : TOP,
                vertical ? x - 7 : x, vertical ? y + 4 : y + 17, vertical ? "end" : "middle",
                value ? without_zeros(format_as(axis->style, value)).text : "0");
    }
}

void plot_begin(Plot *plot) {
    FILE *out = plot->out;
    fit(&plot->x, false);
    fit(&plot->y, true);
    fprintf(out, "<figure%s><figcaption><b>%s</b> ", plot->half ? " class=\"half\"" : "",
            plot->title);
    html_write_text(out, plot->subject ? plot->subject : "");
    for (size_t i = 0; plot->keys[i]; i++) {
        fprintf(out, " <span><i class=\"c%zu\"></i>", i);
        html_write_text(out, plot->keys[i]);
        fputs("</span>", out);
    }
    fprintf(out, "</figcaption>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n",
            width_of(plot), HEIGHT, plot->title);
    draw_ticks(plot, &plot->x);
    draw_ticks(plot, &plot->y);
    fprintf(out, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
            (LEFT + width_of(plot) - RIGHT) / 2, HEIGHT - 5, plot->x.title);
}

void plot_end(const Plot *plot) {
    fputs("</svg></figure>\n", plot->out);
}

void plot_begin_path(const Plot *plot, const char *kind, size_t key) {
    fprintf(plot->out, "<path class=\"%s c%zu\" d=\"", kind, key);
}

void plot_end_path(const Plot *plot) {
    fputs("\"/>\n", plot->out);
}

void plot_point(const Plot *plot, char command, double x, double y) {
    fprintf(plot->out, "%c%.1f %.1f", command, plot_x(plot, x), plot_y(plot, y));
}
