/* The panels whose columns are slices of time: the timeline of phases and the heap graph. */
#include <stdlib.h>

#include "agent/common/error.h"
#include "ui/top/panels.h"

enum { GUTTER = 7, AXIS_TICKS = 5 };

typedef struct {
    uint64_t from_ns, step_ns;
    int columns;
} Window;

/* Columns keep their edges as time passes, so that the picture scrolls without shimmering. */
static Window window_of(const Scene *scene, Area plot) {
    uint64_t columns = (uint64_t)int_max(plot.width, 1);
    uint64_t step = (scene->span_ns + columns - 1) / columns;
    uint64_t end = (scene->entry->seen_ns / step + 1) * step;
    return (Window){u64_less(end, step * columns), step, plot.width};
}

/* Negative before the window. Later times fall in the last column. */
static int column_of(Window window, uint64_t time_ns) {
    if (time_ns < window.from_ns)
        return -1;
    return (int)u64_min((time_ns - window.from_ns) / window.step_ns, (uint64_t)window.columns - 1);
}

static void draw_axis(Area axis, const Scene *scene) {
    for (int tick = 0; tick < AXIS_TICKS && axis.width >= 9 * AXIS_TICKS; tick++)
        draw_format(
            axis, axis.width * tick / AXIS_TICKS, 0, STYLE_DIM, "-%s",
            axis_duration(scene->span_ns / AXIS_TICKS * (AXIS_TICKS - (unsigned)tick)).text);
    draw_right(axis, axis.width, 0, STYLE_DIM,
               scene->entry->state == ENTRY_RUNNING ? "now" : "end");
}

/* A lane for each phase; the pause lane holds the longest pause, and idle's lane the assists. */
enum { LANE_ASSIST = PHASE_IDLE };
typedef struct {
    double ns[PHASE_WORDS];
    uint64_t budget_ns;
} Slice;

static void spread(Slice *slices, Window window, size_t lane, uint64_t from_ns, uint64_t to_ns,
                   double weight) {
    to_ns = u64_max(to_ns, from_ns + 1);
    for (int x = int_max(column_of(window, from_ns), 0); x <= column_of(window, to_ns); x++) {
        uint64_t edge = window.from_ns + (uint64_t)x * window.step_ns;
        uint64_t overlap = u64_less(u64_min(to_ns, edge + window.step_ns), u64_max(from_ns, edge));
        slices[x].ns[lane] += (double)overlap * weight;
    }
}

static void slice_events(Slice *slices, Window window, const Scene *scene) {
    const Trace *phases = &scene->focus->traces[EVENT_PHASE];
    uint64_t until = scene->entry->seen_ns;
    for (size_t age = 0; age < trace_count(phases) && until > window.from_ns; age++) {
        const Record *record = trace_at(phases, age);
        uint64_t phase = FIELDS(record, phase)->phase;
        if (phase != PHASE_IDLE && phase != PHASE_PAUSE && phase < PHASE_WORDS)
            spread(slices, window, phase, record->time_ns, until, 1);
        until = u64_min(until, record->time_ns);
    }
    const Trace *assists = &scene->focus->traces[EVENT_ASSIST];
    for (size_t age = 0; age < trace_count(assists); age++) {
        const Record *record = trace_at(assists, age);
        const struct assist_event *assist = FIELDS(record, assist);
        uint64_t span = u64_max(assist->span_ns, 1);
        if (record->time_ns < window.from_ns)
            break;
        spread(slices, window, LANE_ASSIST, u64_less(record->time_ns, span), record->time_ns,
               fraction(assist->busy_ns, span));
    }
    const Trace *pauses = &scene->focus->traces[EVENT_PAUSE];
    for (size_t age = 0; age < trace_count(pauses); age++) {
        const Record *record = trace_at(pauses, age);
        const struct pause_event *pause = FIELDS(record, pause);
        if (record->time_ns < window.from_ns)
            break;
        int x = int_max(column_of(window, u64_less(record->time_ns, pause->duration_ns)), 0);
        for (; x <= column_of(window, record->time_ns); x++) {
            if ((double)pause->duration_ns > slices[x].ns[PHASE_PAUSE]) {
                slices[x].ns[PHASE_PAUSE] = (double)pause->duration_ns;
                slices[x].budget_ns = pause->budget_ns;
            }
        }
    }
}

static void draw_lane(Area lane, const Slice *slices, size_t which, double full_ns, int unknown) {
    const char *name = which == LANE_ASSIST ? "assist" : catalog_word(UNIT_PHASE, which)->text;
    Style style = which == LANE_ASSIST ? STYLE_ASSIST : phase_style(which);
    draw_text(area_take_left(&lane, GUTTER), 0, lane.height - 1,
              which == PHASE_PAUSE ? STYLE_STRONG : style, name);
    draw_fill(area_part(lane, 0, lane.height - 1, unknown, 1), STYLE_DIM, L'·');
    for (int x = 0; x < lane.width; x++) {
        if (which == PHASE_PAUSE)
            style = pause_style((uint64_t)slices[x].ns[which], slices[x].budget_ns, STYLE_GOOD);
        draw_rising_bar(lane, x, slices[x].ns[which] / full_ns, style);
    }
}

void panel_timeline(Area area, const Scene *scene) {
    Area plot = area_part(area, 2 + GUTTER, 0, area.width - 4 - GUTTER, 1);
    Window window = window_of(scene, plot);
    Slice *slices = checked(calloc((size_t)window.columns + 1, sizeof *slices));
    if (window.columns)
        slice_events(slices, window, scene);
    double longest = 0;
    for (int x = 0; x < window.columns; x++)
        if (slices[x].ns[PHASE_PAUSE] > longest)
            longest = slices[x].ns[PHASE_PAUSE];

    char note[64] = "no pause";
    if (longest > 0)
        snprintf(note, sizeof note, "longest pause %s", format_duration((uint64_t)longest).text);
    Area inside = draw_box(area, "Timeline", note);
    Area axis = area_take_bottom(&inside, inside.height > PHASE_WORDS);
    area_take_left(&axis, GUTTER);
    draw_axis(axis, scene);

    static const size_t lanes[] = {PHASE_MARK, PHASE_RESCUE, PHASE_PAUSE, PHASE_DELETE,
                                   LANE_ASSIST};
    int count = sizeof lanes / sizeof lanes[0];
    int rows = int_max(inside.height / (count + 1), 1);
    int pause_rows = int_max(inside.height - rows * (count - 1), 1);
    double tallest = (double)u64_max((uint64_t)longest, u64_max(scene->entry->totals.budget_ns, 1));
    int unknown = column_of(window, scene->focus->known_from_ns);
    for (const size_t *lane = lanes; lane < lanes + count; lane++) {
        bool is_pause = *lane == PHASE_PAUSE;
        draw_lane(area_take_top(&inside, is_pause ? pause_rows : rows), slices, *lane,
                  is_pause ? tallest : (double)window.step_ns, unknown);
    }
    free(slices);
}

typedef struct {
    uint64_t used, live, committed;
} Level;

static void raise_level(Level *level, Level to) {
    *level = (Level){u64_max(level->used, to.used), u64_max(level->live, to.live),
                     u64_max(level->committed, to.committed)};
}

static uint64_t grown(uint64_t from, uint64_t to, double share) {
    return from + (uint64_t)((double)u64_less(to, from) * share);
}

/* Between two samples a heap grows bit by bit, but shrinks at once. A column takes the highest
 * level that falls in it. */
static void level_between(Level *levels, Window window, Level from, uint64_t from_ns, Level to,
                          uint64_t to_ns) {
    for (int x = int_max(column_of(window, from_ns), 0); x <= column_of(window, to_ns); x++) {
        uint64_t edge_ns = window.from_ns + (uint64_t)x * window.step_ns;
        double share = fraction(u64_less(edge_ns, from_ns), u64_less(to_ns, from_ns));
        raise_level(&levels[x], (Level){grown(from.used, to.used, share), from.live,
                                        grown(from.committed, to.committed, share)});
    }
}

static void level_heap(Level *levels, Window window, const Scene *scene) {
    const Entry *entry = scene->entry;
    const Trace *trace = &scene->focus->traces[EVENT_HEAP];
    Level next = {entry->totals.used_bytes, entry->totals.live_bytes,
                  entry->totals.committed_bytes};
    uint64_t next_ns = entry->seen_ns;
    levels[window.columns - 1] = next;
    for (size_t age = 0; age < trace_count(trace) && next_ns >= window.from_ns; age++) {
        const Record *record = trace_at(trace, age);
        const struct heap_event *heap = FIELDS(record, heap);
        Level level = {heap->used_bytes, heap->live_bytes, heap->committed_bytes};
        level_between(levels, window, level, record->time_ns, next, next_ns);
        next = level;
        next_ns = u64_min(record->time_ns, next_ns);
    }
    if (scene->focus->known_from_ns)
        return;
    /* Before its first sample, a young heap grew from nothing; an old one with none lay still. */
    if (entry->started_ns >= window.from_ns)
        level_between(levels, window, (Level){0}, entry->started_ns, next, next_ns);
    else if (trace_count(trace) == 0)
        level_between(levels, window, next, window.from_ns, next, next_ns);
}

void panel_heap(Area area, const Scene *scene) {
    Area plot = draw_box(area, "Heap", "");
    Area legend = area_part(area, area.width - 33, 0, area.width > 42 ? 31 : 0, 1);
    int x = draw_text(legend, 0, 0, STYLE_GOOD, " █ live ");
    x = draw_text(legend, x, 0, STYLE_MARK, area.canvas->coloured ? " █ used " : " ▒ used ");
    draw_text(legend, x, 0, STYLE_DIM, " ┄ committed ");
    Area gutter = area_take_left(&plot, GUTTER);
    if (plot.width == 0 || plot.height == 0)
        return;
    Window window = window_of(scene, plot);
    Level *levels = checked(calloc((size_t)window.columns, sizeof *levels)), peak = {0};
    level_heap(levels, window, scene);
    for (x = 0; x < window.columns; x++)
        raise_level(&peak, levels[x]);
    uint64_t top = u64_max(peak.used, peak.committed);
    draw_right(gutter, GUTTER - 1, gutter.height - 1, STYLE_DIM, "0");
    if (gutter.height > 4)
        draw_right(
            gutter, GUTTER - 1, gutter.height / 2, STYLE_DIM,
            short_bytes(top - top / (unsigned)gutter.height * (unsigned)(gutter.height / 2)).text);
    draw_right(gutter, GUTTER - 1, 0, STYLE_DIM, short_bytes(top).text);

    for (x = 0; x < window.columns; x++) {
        const Level *level = &levels[x];
        if (level->committed)
            draw_glyph(plot, x, (int)((1 - fraction(level->committed, top)) * (plot.height - 0.01)),
                       STYLE_DIM, L'┄');
        double used = fraction(level->used, top) * plot.height;
        double live = fraction(u64_min(level->live, level->used), top) * plot.height;
        draw_rising_bar(plot, x, used / plot.height, STYLE_MARK);
        /* A cell has one colour, so it takes that of the larger part. */
        for (int row = 0; row < used; row++) {
            double height = used - row < 1 ? used - row : 1;
            Area cell = area_part(plot, x, plot.height - 1 - row, 1, 1);
            if (live - row > height / 2)
                draw_rising_bar(cell, 0, height, STYLE_GOOD);
            else if (height == 1 && !area.canvas->coloured)
                draw_fill(cell, STYLE_MARK, L'▒');
        }
    }
    free(levels);
}
