/* The figures and warnings above the panels. */
#include "ui/top/panels.h"

/* Draws "name value" if all of it fits. Returns the column after it. */
static int draw_figure(Area area, int x, const char *name, Style style, const char *value) {
    if (x + text_columns(name) + 1 + text_columns(value) > area.width)
        return area.width;
    x = draw_text(area, x, 0, STYLE_DIM, name);
    return draw_text(area, x + (*name != '\0'), 0, style, value) + 2;
}

static void draw_identity(Area line, const Entry *entry) {
    const Totals *totals = &entry->totals;
    char settings[96];
    snprintf(settings, sizeof settings, "%s  %s  %s", catalog_word(UNIT_MODE, totals->mode)->text,
             catalog_word(UNIT_COLLECTOR, totals->collector)->text,
             format_duration(u64_less(entry->seen_ns, entry->started_ns)).text);
    Area right = area_take_right(&line, text_columns(settings) + 9);
    draw_right(right, 7, 0, entry_phase_style(entry), entry_phase(entry));
    draw_text(right, 9, 0, STYLE_DIM, settings);
    draw_format(line, 0, 0, STYLE_STRONG, "%d %s", entry->pid, entry->command);
}

static void draw_memory(Area line, const Entry *entry) {
    const Totals *totals = &entry->totals;
    char rate[40];
    snprintf(rate, sizeof rate, "%s/s", short_bytes(entry->allocation_rate).text);
    int x = draw_figure(line, 0, "heap", STYLE_STRONG, short_bytes(totals->used_bytes).text);
    x = draw_figure(line, x, "live", STYLE_STRONG, short_bytes(totals->live_bytes).text);
    x = draw_figure(line, x, "alloc", STYLE_STRONG, rate);
    x = draw_figure(line, x, "lost", totals->lost_bytes ? STYLE_WARNING : STYLE_STRONG,
                    short_bytes(totals->lost_bytes).text);
    x = draw_figure(line, x, "reclaimed", STYLE_STRONG, short_bytes(totals->reclaimed_bytes).text);
    x = draw_figure(line, x, "kept", STYLE_STRONG, short_bytes(totals->kept_bytes).text);
    x = draw_figure(line, x, "committed", STYLE_STRONG, short_bytes(totals->committed_bytes).text);
    draw_figure(line, x, "goal", STYLE_STRONG, short_bytes(totals->goal_bytes).text);
}

static int draw_share(Area line, int x, const char *name, uint64_t millionths) {
    char share[40];
    snprintf(share, sizeof share, "%s%%", short_share(millionths).text);
    return draw_figure(line, x, name, STYLE_STRONG, share);
}

static void draw_latency(Area line, const Entry *entry) {
    const Totals *totals = &entry->totals;
    const char *names[] = {"pause p50", "p99", "max", "budget"};
    const uint64_t values[] = {entry->p50_ns, entry->p99_ns, totals->longest_pause_ns,
                               totals->budget_ns};
    int x = 0;
    for (size_t i = 0; i < sizeof values / sizeof values[0]; i++)
        x = draw_figure(line, x, names[i], pause_style(values[i], totals->budget_ns, STYLE_STRONG),
                        values[i] ? short_duration(values[i]).text : "-");
    x = draw_share(line, x, "GC", entry->taken_share);
    x = draw_figure(line, x, "cycles", STYLE_STRONG, short_count(entry->cycles).text);
    if (entry->background_share)
        x = draw_share(line, x, "collector thread", entry->background_share);
    draw_figure(line, x, "route", STYLE_STRONG, catalog_word(UNIT_ROUTE, totals->route)->text);
}

/* Private cycles turning off and on is routine, and stays in the log. */
static const struct notice_event *latest_warning(const Focus *focus) {
    const Trace *trace = &focus->traces[EVENT_NOTICE];
    for (size_t age = 0; age < trace_count(trace); age++) {
        const struct notice_event *notice = FIELDS(trace_at(trace, age), notice);
        if (notice->notice != NOTICE_PRIVATE_OFF && notice->notice != NOTICE_PRIVATE_ON)
            return notice;
    }
    return NULL;
}

void draw_summary(Area *area, const Scene *scene) {
    const Totals *totals = &scene->entry->totals;
    Area lines = area_part(*area, 1, 0, area->width - 2, area->height);
    draw_identity(area_take_top(&lines, 1), scene->entry);
    draw_memory(area_take_top(&lines, 1), scene->entry);
    draw_latency(area_take_top(&lines, 1), scene->entry);

    const struct notice_event *notice = latest_warning(scene->focus);
    if (totals->stood_down)
        draw_text(area_take_top(&lines, 1), 0, 0, STYLE_BAD,
                  notice_summary(totals->stood_down, NULL).text);
    else if (notice)
        draw_text(area_take_top(&lines, 1), 0, 0, STYLE_WARNING,
                  notice_summary(notice->notice, &notice->value).text);
    const Worst *worst = &scene->focus->worst;
    if (totals->overlong_pauses) {
        Area line = area_take_top(&lines, 1);
        int x = draw_format(line, 0, 0, STYLE_WARNING, "%s over twice the budget",
                            format_count(totals->overlong_pauses).text);
        char cause[96];
        const struct pause_event *pause = FIELDS(&worst->pauses[0], pause);
        /* The ring may have lost the worst pause before the dashboard started. */
        if (worst->count && pause->duration_ns == totals->longest_pause_ns) {
            describe_pause(pause, cause, sizeof cause);
            draw_format(line, x, 0, STYLE_PLAIN, "; the worst: %s", cause);
        }
    }
    area_take_top(area, area->height - lines.height);
}
