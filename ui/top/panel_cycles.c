/* Inside a cycle: the dirty pages of each round, and what became of the candidates. */
#include <inttypes.h>
#include <math.h>

#include "ui/top/panels.h"

enum { GUTTER = 7, CYCLE_ROWS = 200 };

static double logarithmic(uint64_t pages, uint64_t most) {
    return most ? log1p((double)pages) / log1p((double)most) : 0;
}

/* Rounds run from right to left, with a gap between cycles. Returns the next round's column. */
static int next_round_column(const Trace *trace, size_t age, int x) {
    bool same_cycle =
        age + 1 < trace_count(trace) && FIELDS(trace_at(trace, age), dirty)->cycle ==
                                            FIELDS(trace_at(trace, age + 1), dirty)->cycle;
    return x - (same_cycle ? 1 : 2);
}

void panel_dirty(Area area, const Scene *scene) {
    const Trace *trace = &scene->focus->traces[EVENT_DIRTY];
    char note[96] = "";
    if (trace_count(trace))
        snprintf(note, sizeof note, "last %s, limit %s",
                 short_count(FIELDS(trace_at(trace, 0), dirty)->pages).text,
                 short_count(FIELDS(trace_at(trace, 0), dirty)->limit_pages).text);
    Area plot = draw_box(area, "Dirty pages", note);
    if (!trace_count(trace)) {
        draw_placeholder(plot, "No round has read dirty pages.");
        return;
    }
    Area gutter = area_take_left(&plot, GUTTER), axis = area_take_bottom(&plot, 1);
    uint64_t most = 0;
    size_t rounds = 0;
    for (int x = plot.width - 1; x >= 0 && rounds < trace_count(trace); rounds++) {
        const struct dirty_event *dirty = FIELDS(trace_at(trace, rounds), dirty);
        most = u64_max(most, u64_max(dirty->pages, dirty->limit_pages));
        x = next_round_column(trace, rounds, x);
    }
    draw_right(gutter, GUTTER - 1, plot.height - 1, STYLE_DIM, "(log)");
    draw_right(gutter, GUTTER - 1, 0, STYLE_DIM, short_count(most).text);
    draw_right(gutter, GUTTER - 1, plot.height, STYLE_DIM, "round");
    int x = plot.width - 1;
    for (size_t age = 0; age < rounds; age++) {
        const struct dirty_event *dirty = FIELDS(trace_at(trace, age), dirty);
        int next = next_round_column(trace, age, x);
        int limit_y = (int)((1 - logarithmic(dirty->limit_pages, most)) * (plot.height - 0.01));
        bool final = dirty->stage == STAGE_FINAL;
        draw_fill(area_part(plot, next + 1, limit_y, x - next, 1), STYLE_PLAIN, L'┄');
        draw_rising_bar(plot, x, logarithmic(dirty->pages, most),
                        dirty->pages <= dirty->limit_pages ? STYLE_GOOD
                        : final                            ? STYLE_BAD
                                                           : STYLE_WARNING);
        draw_glyph(axis, x, 0, final ? STYLE_STRONG : STYLE_DIM,
                   final ? L'P' : L"0123456789+"[u64_min(dirty->round, 10)]);
        x = next;
    }
}

/* What the rescue events of one cycle add up to. */
typedef struct {
    uint64_t first_bytes, final_bytes;
} Rescued;

static Rescued rescued_in(const Focus *focus, const Record *ending) {
    const struct cycle_event *cycle = FIELDS(ending, cycle);
    const Trace *trace = &focus->traces[EVENT_RESCUE];
    Rescued rescued = {0};
    for (size_t age = 0; age < trace_count(trace); age++) {
        const Record *record = trace_at(trace, age);
        const struct rescue_event *rescue = FIELDS(record, rescue);
        if (record->time_ns < u64_less(ending->time_ns, cycle->duration_ns + SECOND / 100))
            break;
        if (rescue->cycle == cycle->cycle && rescue->stage == STAGE_FIRST)
            rescued.first_bytes += rescue->bytes;
        if (rescue->cycle == cycle->cycle && rescue->stage == STAGE_FINAL)
            rescued.final_bytes += rescue->bytes;
    }
    return rescued;
}

void panel_funnel(Area area, const Scene *scene) {
    const Trace *trace = &scene->focus->traces[EVENT_CYCLE];
    if (!trace_count(trace)) {
        draw_placeholder(draw_box(area, "Candidates", ""), "No cycle has ended.");
        return;
    }
    size_t age = scene->scroll ? (size_t)scene->scroll->cursor : 0;
    const Record *record = trace_at(trace, u64_min(age, trace_count(trace) - 1));
    const struct cycle_event *cycle = FIELDS(record, cycle);
    char note[64];
    snprintf(note, sizeof note, "%s cycle %" PRIu64, catalog_word(UNIT_SCOPE, cycle->scope)->text,
             cycle->cycle);
    Area bars = draw_box(area, "Candidates", note), labels = area_take_left(&bars, 20);
    Rescued rescued = rescued_in(scene->focus, record);
    const struct {
        const char *name;
        uint64_t bytes;
        Style style;
    } steps[] = {{"candidates", cycle->candidate_bytes, STYLE_MARK},
                 {"first rescue", rescued.first_bytes, STYLE_RESCUE},
                 {"final rescue", rescued.final_bytes, STYLE_BAD},
                 {"found lost", cycle->lost_bytes, STYLE_ASSIST},
                 {"deleted", cycle->reclaimed_bytes, STYLE_DELETE}};
    int count = sizeof steps / sizeof steps[0], pitch = bars.height >= 2 * count - 1 ? 2 : 1;
    uint64_t most = 0;
    for (int i = 0; i < count; i++)
        most = u64_max(most, steps[i].bytes);
    for (int i = 0; i < count; i++) {
        draw_text(labels, 0, i * pitch, STYLE_PLAIN, steps[i].name);
        draw_right(labels, labels.width - 1, i * pitch, STYLE_STRONG,
                   short_bytes(steps[i].bytes).text);
        draw_level_bar(bars, i * pitch, fraction(steps[i].bytes, most), steps[i].style);
    }
}

void panel_cycles(Area area, const Scene *scene) {
    static const Column columns[] = {
        {"CYCLE", 5, 0},   {"ENDED", -12, 90}, {"SCOPE", -7, 0}, {"TOOK", 6, 0},  {"ROUNDS", 6, 0},
        {"PAUSES", 6, 96}, {"MARKED", 6, 0},   {"CANDS", 6, 0},  {"FIRST", 6, 0}, {"FINAL", 6, 0},
        {"LOST", 6, 103},  {"DELETED", 7, 0},  {"TRIGGER", 0, 0}};
    const Trace *trace = &scene->focus->traces[EVENT_CYCLE];
    Area inside = draw_box(area, "Cycles", "newest first");
    if (!trace_count(trace)) {
        draw_placeholder(inside, "No cycle has ended.");
        return;
    }
    Table table = table_begin(inside, columns, u64_min(trace_count(trace), CYCLE_ROWS), scene->view,
                              scene->scroll);
    while (table_next_row(&table)) {
        const Record *record = trace_at(trace, (size_t)table.row);
        const struct cycle_event *cycle = FIELDS(record, cycle);
        Rescued rescued = rescued_in(scene->focus, record);
        table_cell(&table, STYLE_STRONG, cycle->cycle ? short_count(cycle->cycle).text : "-");
        table_cell(&table, STYLE_DIM, time_of_day(record->time_ns, true).text);
        table_cell(&table, STYLE_PLAIN, catalog_word(UNIT_SCOPE, cycle->scope)->text);
        table_cell(&table, STYLE_PLAIN, short_duration(cycle->duration_ns).text);
        table_cell(&table, STYLE_PLAIN, short_count(cycle->rounds).text);
        table_cell(&table, STYLE_PLAIN, short_count(cycle->pauses).text);
        const uint64_t sizes[] = {cycle->marked_bytes, cycle->candidate_bytes,
                                  rescued.first_bytes, rescued.final_bytes,
                                  cycle->lost_bytes,   cycle->reclaimed_bytes};
        for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++)
            table_cell(&table, sizes[i] ? STYLE_PLAIN : STYLE_DIM, short_bytes(sizes[i]).text);
        table_cell(&table, STYLE_PLAIN, catalog_word(UNIT_TRIGGER, cycle->cause)->text);
    }
}
