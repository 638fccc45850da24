/* Is the collector hurting latency, and why: the histogram of pauses, and the worst of them. */
#include <inttypes.h>
#include <math.h>

#include "ui/top/panels.h"

enum { GUTTER = 7, DOUBLING = 1 << HISTOGRAM_STEP_BITS };

/* The buckets shown, and how many share a bar. */
typedef struct {
    int first, count, group;
} Buckets;

static Buckets choose_buckets(const Totals *totals, int width) {
    int low = (int)histogram_bucket(totals->budget_ns), high = low;
    for (int bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        if (totals->pause_histogram[bucket]) {
            low = int_min(low, bucket);
            high = int_max(high, bucket);
        }
    }
    low = int_max(low - DOUBLING / 2, 0);
    int count = int_min(high + DOUBLING, HISTOGRAM_BUCKETS) - low;
    return (Buckets){low, count, (count + width - 1) / width};
}

static int bucket_column(Buckets buckets, int bucket, int width) {
    return (bucket - buckets.first) * width / buckets.count;
}

static uint64_t bar_count(const Totals *totals, Buckets buckets, int bucket) {
    uint64_t count = 0;
    for (int i = bucket; i < int_min(bucket + buckets.group, HISTOGRAM_BUCKETS); i++)
        count = u64_min(count + totals->pause_histogram[i], INT64_MAX);
    return count;
}

static void draw_durations(Area axis, Buckets buckets) {
    static const uint64_t steps[] = {1, 2, 5};
    int free_from = 0;
    for (uint64_t decade = 1000; decade <= 10 * SECOND; decade *= 10) {
        for (size_t i = 0; i < (axis.width >= buckets.count ? 3U : 1U); i++) {
            Formatted label = axis_duration(decade * steps[i]);
            int bucket = (int)histogram_bucket(decade * steps[i]);
            int width = text_columns(label.text);
            int x = bucket_column(buckets, bucket, axis.width) - width / 2;
            if (x >= free_from && x + width <= axis.width)
                free_from = draw_text(axis, x, 0, STYLE_DIM, label.text) + 1;
        }
    }
}

void panel_histogram(Area area, const Scene *scene) {
    const Totals *totals = &scene->entry->totals;
    char note[96];
    snprintf(note, sizeof note, "%s pauses, %s retried", format_count(totals->pauses).text,
             format_count(totals->abandoned_pauses).text);
    Area plot = draw_box(area, "Pause histogram", note);
    if (totals->pauses == 0 || plot.width <= GUTTER) {
        draw_placeholder(plot, "The program has not been paused.");
        return;
    }
    Area gutter = area_take_left(&plot, GUTTER), axis = area_take_bottom(&plot, 1);
    Buckets buckets = choose_buckets(totals, plot.width);
    int end = buckets.first + buckets.count;
    uint64_t most = 0;
    for (int bucket = buckets.first; bucket < end; bucket += buckets.group)
        most = u64_max(most, bar_count(totals, buckets, bucket));
    draw_right(gutter, GUTTER - 1, 0, STYLE_DIM, short_count(most).text);
    draw_durations(axis, buckets);

    int budget_x = bucket_column(buckets, (int)histogram_bucket(totals->budget_ns) + 1, plot.width);
    draw_fill(area_part(plot, budget_x, 0, 1, plot.height), STYLE_DIM, L'│');
    draw_text(plot, budget_x + (budget_x + 7 > plot.width ? -6 : 1), 0, STYLE_DIM, "budget");
    for (int bucket = buckets.first; bucket < end; bucket += buckets.group) {
        /* The square root keeps the rare long pauses, which matter most, in sight. */
        double share = sqrt(fraction(bar_count(totals, buckets, bucket), most));
        uint64_t from_ns = bucket ? histogram_limit_ns((unsigned)bucket - 1) : 0;
        for (int x = bucket_column(buckets, bucket, plot.width);
             x < bucket_column(buckets, bucket + buckets.group, plot.width); x++)
            draw_rising_bar(plot, x, share, pause_style(from_ns, totals->budget_ns, STYLE_GOOD));
    }
}

void describe_pause(const struct pause_event *pause, char *text, size_t size) {
    uint64_t most =
        u64_max(u64_max(pause->stop_ns, pause->scan_ns), u64_max(pause->roots_ns, pause->mark_ns));
    uint64_t rest = u64_less(u64_less(pause->duration_ns, pause->stop_ns + pause->scan_ns),
                             pause->roots_ns + pause->mark_ns);
    if (pause->outcome == OUTCOME_NO_ANSWER)
        snprintf(text, size, "thread %" PRIu64 " did not stop in time", pause->last_thread);
    else if (pause->kind == PAUSE_KIND_MOVE)
        snprintf(text, size, "moving objects");
    else if (rest > most)
        snprintf(text, size, "resuming threads, or waiting for a core");
    else if (most == pause->stop_ns)
        snprintf(text, size, "waiting for thread %" PRIu64 " to stop", pause->last_thread);
    else if (most == pause->scan_ns)
        snprintf(text, size,
                 pause->kind == PAUSE_KIND_SNAPSHOT ? "the kernel taking a snapshot"
                                                    : "the kernel finding dirty pages");
    else if (most == pause->roots_ns)
        snprintf(text, size, "scanning stacks and untracked roots");
    else if (pause->kind == PAUSE_KIND_FULL)
        snprintf(text, size, "marking the whole heap");
    else
        snprintf(text, size, "marking from %s dirty pages", format_count(pause->dirty_pages).text);
}

void panel_worst(Area area, const Scene *scene) {
    static const Column columns[] = {{"PAUSE", 6, 0},   {"WHEN", -12, 0},     {"CYCLE", 6, 100},
                                     {"KIND", -8, 110}, {"OUTCOME", -11, 66}, {"BUDGET", 6, 120},
                                     {"STOP", 6, 96},   {"KERNEL", 6, 96},    {"ROOTS", 6, 96},
                                     {"MARK", 6, 96},   {"MAIN CAUSE", 0, 0}};
    const Worst *worst = &scene->focus->worst;
    Area inside = draw_box(area, "Worst pauses", "");
    if (worst->count == 0) {
        draw_placeholder(inside, "None has been seen.");
        return;
    }
    Table table = table_begin(inside, columns, worst->count, scene->view, scene->scroll);
    while (table_next_row(&table)) {
        const Record *record = &worst->pauses[table.row];
        const struct pause_event *pause = FIELDS(record, pause);
        table_cell(&table, pause_style(pause->duration_ns, pause->budget_ns, STYLE_GOOD),
                   short_duration(pause->duration_ns).text);
        table_cell(&table, STYLE_DIM, time_of_day(record->time_ns, true).text);
        table_cell(&table, STYLE_PLAIN, short_count(pause->cycle).text);
        table_cell(&table, STYLE_PLAIN, catalog_word(UNIT_PAUSE_KIND, pause->kind)->text);
        table_cell(&table, pause->outcome == OUTCOME_FINISHED ? STYLE_PLAIN : STYLE_WARNING,
                   catalog_word(UNIT_OUTCOME, pause->outcome)->text);
        const uint64_t parts[] = {pause->budget_ns, pause->stop_ns, pause->scan_ns, pause->roots_ns,
                                  pause->mark_ns};
        for (size_t i = 0; i < sizeof parts / sizeof parts[0]; i++)
            table_cell(&table, STYLE_PLAIN, parts[i] ? short_duration(parts[i]).text : "-");
        char cause[96];
        describe_pause(pause, cause, sizeof cause);
        table_cell(&table, STYLE_PLAIN, cause);
    }
}
