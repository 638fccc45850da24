/* Draws from the report's fixed grids, so the page's size does not grow with the history. */
#include "ui/report/plots.h"

#include <math.h>

#include "ui/report/svg.h"

static Axis time_axis(uint64_t from_ns, uint64_t to_ns) {
    return (Axis){AS_DURATION, 0, (double)(to_ns - from_ns), false, "time from the start"};
}

static double column_time(const Plot *plot, double column) {
    return plot->x.high * column / PLOT_COLUMNS;
}

static double bucket_floor(unsigned bucket) {
    return bucket ? (double)histogram_limit_ns(bucket - 1) : 1000;
}

/* Covers the pauses of both runs, so that their plots can be compared by eye. */
static Axis pause_axis(const Report *report, const Report *other) {
    Axis axis = {AS_DURATION, INFINITY, 0, true, "length of the pause"};
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        if (report->pause_histogram[i] || (other && other->pause_histogram[i])) {
            axis.low = fmin(axis.low, bucket_floor(i));
            axis.high = (double)histogram_limit_ns(i);
        }
    return axis;
}

static void plot_budget(const Plot *plot, const Report *report) {
    double budget = 0;
    plot_begin_path(plot, "line", 2);
    for (size_t column = 0; column < PLOT_COLUMNS; column++) {
        double next = (double)report->budget_ns[column], time = column_time(plot, (double)column);
        if (next == 0 || next == budget)
            continue;
        plot_point(plot, budget ? 'L' : 'M', time, budget ? budget : next);
        plot_point(plot, 'L', time, budget = next);
    }
    if (budget)
        plot_point(plot, 'L', plot->x.high, budget);
    plot_end_path(plot);
}

static void plot_pauses(FILE *out, const Report *report, Axis lengths, const char *subject) {
    if (!report->pauses.count)
        return;
    for (size_t column = 0; column < PLOT_COLUMNS; column++)
        lengths.high = fmax(lengths.high, (double)report->budget_ns[column]);
    Plot plot = {out,     "Pauses over time",
                 subject, time_axis(report->selection.from_ns, report->selection.to_ns),
                 lengths, .keys = {"finished", "abandoned", "budget"}};
    plot_begin(&plot);
    for (size_t key = 0; key < 2; key++) {
        plot_begin_path(&plot, "dots", key);
        for (size_t column = 0; column < PLOT_COLUMNS; column++)
            for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
                if (report->pause_dots[column][i] & (key ? DOT_ABANDONED : DOT_FINISHED)) {
                    plot_point(&plot, 'M', column_time(&plot, (double)column + 0.5),
                               (bucket_floor(i) + (double)histogram_limit_ns(i)) / 2);
                    fputs("h0", out);
                }
        plot_end_path(&plot);
    }
    plot_budget(&plot, report);
    plot_end(&plot);
}

static void name_runs(Plot *plot, const Report *const runs[2]) {
    for (size_t i = 0; i < 2 && runs[i] && runs[1]; i++)
        plot->keys[i] = runs[i]->name;
}

static void plot_distribution(FILE *out, const Report *const runs[2], Axis lengths) {
    Plot plot = {out, "Distribution of pauses", NULL, lengths, {AS_COUNT, .low = 0}, .half = true};
    for (size_t run = 0; run < 2 && runs[run]; run++)
        for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
            plot.y.high = fmax(plot.y.high, (double)runs[run]->pause_histogram[i]);
    if (plot.y.high == 0)
        return;
    name_runs(&plot, runs);
    plot_begin(&plot);
    for (size_t run = 0; run < 2 && runs[run]; run++) {
        plot_begin_path(&plot, "bars", run);
        for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
            if (!runs[run]->pause_histogram[i])
                continue;
            /* One long pause among a million must still show. */
            double height = fmax((double)runs[run]->pause_histogram[i], plot.y.high / 100);
            plot_point(&plot, 'M', bucket_floor(i), 0);
            plot_point(&plot, 'L', bucket_floor(i), height);
            plot_point(&plot, 'L', (double)histogram_limit_ns(i), height);
            plot_point(&plot, 'L', (double)histogram_limit_ns(i), 0);
        }
        plot_end_path(&plot);
    }
    plot_end(&plot);
}

static void plot_mmu(FILE *out, const Report *const runs[2]) {
    const Utilisation *windows = runs[0]->mmu;
    Plot plot = {out,
                 "Minimum mutator utilisation",
                 NULL,
                 {AS_DURATION, (double)windows[0].length_ns, (double)windows[WINDOWS - 1].length_ns,
                  true, "length of the window"},
                 {AS_SHARE, .high = 1},
                 .half = true};
    name_runs(&plot, runs);
    plot_begin(&plot);
    for (size_t run = 0; run < 2 && runs[run]; run++) {
        plot_begin_path(&plot, "line", run);
        for (size_t i = 0; i < WINDOWS && runs[run]->mmu[i].process; i++)
            plot_point(&plot, i ? 'L' : 'M', (double)windows[i].length_ns,
                       runs[run]->mmu[i].utilisation);
        plot_end_path(&plot);
    }
    plot_end(&plot);
}

static void plot_heap(FILE *out, const Series *series, const char *subject) {
    const uint64_t *const lines[] = {series->used_bytes, series->committed_bytes,
                                     series->live_bytes};
    Plot plot = {out,
                 "Heap",
                 subject,
                 time_axis(series->process->from_ns, series->process->to_ns),
                 {AS_BYTES, .low = 0},
                 .keys = {"in use", "committed", "reachable"}};
    for (size_t key = 0; key < 3; key++)
        for (size_t column = 0; column < PLOT_COLUMNS; column++)
            plot.y.high = fmax(plot.y.high, (double)lines[key][column]);
    plot_begin(&plot);
    for (size_t key = 0; key < 3; key++) {
        char command = 'M';
        plot_begin_path(&plot, "line", key);
        for (size_t column = 0; column < PLOT_COLUMNS; column++) {
            if (!series->sampled[column])
                continue;
            plot_point(&plot, command, column_time(&plot, (double)column + 0.5),
                       (double)lines[key][column]);
            fputs(command == 'M' ? "h0" : "", out); /* a lone sample is a dot */
            command = 'L';
            if (key == 0) /* the fall at a cycle */
                plot_point(&plot, command, column_time(&plot, (double)column + 0.5),
                           (double)series->least_used_bytes[column]);
        }
        plot_end_path(&plot);
    }
    plot_end(&plot);
}

static void plot_phases(FILE *out, const Series *series, const char *subject) {
    static const size_t STACKED[] = {PHASE_MARK, PHASE_PAUSE, PHASE_RESCUE, PHASE_DELETE};
    enum { LAYERS = sizeof STACKED / sizeof *STACKED };
    Plot plot = {out, "Phases, as a share of the time", subject,
                 time_axis(series->process->from_ns, series->process->to_ns),
                 .y = {AS_SHARE, .high = 1}};
    for (size_t key = 0; key < LAYERS; key++)
        plot.keys[key] = catalog_word(UNIT_PHASE, STACKED[key])->text;
    plot_begin(&plot);
    for (size_t key = LAYERS; key-- > 0;) { /* each layer is painted over those above it */
        plot_begin_path(&plot, "area", key);
        plot_point(&plot, 'M', 0, 0);
        for (size_t column = 0; column < PLOT_COLUMNS; column++) {
            double share = 0;
            for (size_t below = 0; below <= key; below++)
                share += series->phase_share[column][STACKED[below]];
            fprintf(out, "V%.1fH%.1f", plot_y(&plot, share),
                    plot_x(&plot, column_time(&plot, (double)column + 1)));
        }
        plot_point(&plot, 'L', plot.x.high, 0);
        plot_end_path(&plot);
    }
    plot_end(&plot);
}

void plots_write(FILE *out, const Report *report, const Report *other) {
    const Report *const runs[2] = {report, other};
    Axis lengths = pause_axis(report, other);
    for (size_t run = 0; run < 2 && runs[run]; run++)
        plot_pauses(out, runs[run], lengths, other ? runs[run]->name : NULL);
    plot_distribution(out, runs, lengths);
    plot_mmu(out, runs);
    for (size_t run = 0; run < 2 && runs[run]; run++)
        for (size_t i = 0; i < (other ? 1 : PLOTTED_PROCESSES) && runs[run]->series[i].process;
             i++) {
            const Series *series = &runs[run]->series[i];
            FrameText process = process_summary(series->process);
            plot_heap(out, series, other ? runs[run]->name : process.text);
            plot_phases(out, series, other ? runs[run]->name : process.text);
        }
}
